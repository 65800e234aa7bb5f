package server_test

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
	"github.com/drover-runtime/drover/server/tokens"
	"github.com/drover-runtime/drover/supervisor"
)

func TestMain(m *testing.M) { Main(m) }

// site is a rig behind a real HTTP server.
type site struct {
	*Rig
	web     *httptest.Server
	keyring *tokens.Keyring
	config  server.Config
	handler atomic.Pointer[server.Server]
}

func serve(r *Rig, config server.Config) *site {
	s := &site{Rig: r, keyring: cmp.Or(config.Tokens, tokens.InDir(r.Config.Dir)), config: config}
	s.attach()
	s.web = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.handler.Load().ServeHTTP(w, r) }))
	r.T.Cleanup(func() {
		s.handler.Load().Close()
		s.web.Close()
	})
	return s
}

func anywhere(c *runtime.Config) { c.Confinement.Off = supervisor.CanConfine() != nil }

func simulated(t *testing.T, options ...Option) *site {
	t.Parallel()
	return serve(Simulated(t, append(options, anywhere)...), server.Config{})
}

func (s *site) attach() {
	s.config.Runtime, s.config.Tokens = s.Runtime, s.keyring
	s.handler.Store(Must(server.New(s.config)))
}

// restart replaces the server and the runtime, at the same address.
func (s *site) restart() {
	s.handler.Load().Close()
	s.Reopen()
	s.attach()
}

// caller holds a token.
type caller struct {
	*client.Client
	site  *site
	token api.IssuedToken
}

func (s *site) as(tenant string, role api.Role) caller {
	token := Must(s.keyring.Create(s.Ctx, tenant, api.NewToken{Role: role, Name: tenant + "-" + string(role)}))
	return caller{token: token}.through(s)
}

func (c caller) through(s *site) caller {
	return caller{Must(client.New(client.Config{URL: s.web.URL, Token: c.token.Secret, HTTP: s.web.Client()})), s, c.token}
}

func (s *site) nobody() caller { return caller{site: s} }

type answer struct {
	status int
	header http.Header
	body   string
}

// open makes a request such as "GET /healthz", with pairs of a header and its value.
func (c caller) open(line, body string, headers ...string) *http.Response {
	method, path, _ := strings.Cut(line, " ")
	request := Must(http.NewRequestWithContext(c.site.Ctx, method, c.site.web.URL+path, strings.NewReader(body)))
	if c.token.Secret != "" {
		request.Header.Set("Authorization", "Bearer "+c.token.Secret)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := c.site.web.Client().Do(request)
	require.NoError(c.site.T, err, line)
	return response
}

func (c caller) do(line, body string, headers ...string) answer {
	response := c.open(line, body, headers...)
	defer response.Body.Close()
	return answer{response.StatusCode, response.Header, string(Must(io.ReadAll(response.Body)))}
}

func (c caller) start(policy agent.Policy) agent.SessionInfo {
	return Must(c.Start(c.site.Ctx, api.NewSession{Policy: policy}))
}

func (c caller) begin(id string, steps ...string) client.Turn {
	return c.Session(id).Turn(Must(c.Session(id).Send(c.site.Ctx, agent.Prompt{Text: "Go on." + agenttest.Script(steps...)})).ID)
}

func (c caller) run(id string, steps ...string) string {
	return Must(c.begin(id, steps...).Wait(c.site.Ctx)).Output
}

// first waits for a turn's first event of one type.
func first[P agent.Payload](s *site, turn client.Turn) (payload P) {
	for event, err := range turn.Events(s.Ctx, client.Stream{Kinds: []string{string(payload.Kind())}}) {
		return Must(event, err).Payload().(P)
	}
	require.Fail(s.T, "the turn ended without "+string(payload.Kind()))
	return payload
}

func collect(events client.Events) (all []agent.Event, err error) {
	for event, err := range events {
		if err != nil {
			return all, err
		}
		all = append(all, event)
	}
	return all, nil
}
