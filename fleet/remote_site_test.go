package fleet_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/internal/codec"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
	"github.com/drover-runtime/drover/server/tokens"
)

// fault stands between a run and its server. The route is the method and the
// path's last part, and nth counts the requests with it from 1.
type fault func(w http.ResponseWriter, r *http.Request, route string, nth int, server http.Handler)

// site is a rig behind a real HTTP server.
type site struct {
	*Rig
	web       *httptest.Server
	keyring   *tokens.Keyring
	simulated bool
	handler   atomic.Pointer[server.Server]

	mu    sync.Mutex
	seen  map[string]int
	fault fault
}

func asTenant(config runtime.TenantConfig) Option {
	return func(c *runtime.Config) {
		c.Tenants = func(context.Context, string) (runtime.TenantConfig, error) { return config, nil }
	}
}

var mayExec = asTenant(runtime.TenantConfig{RemoteExec: true})

func serve(r *Rig, simulated bool) *site {
	s := &site{Rig: r, keyring: tokens.InDir(r.Config.Dir), simulated: simulated, seen: map[string]int{}}
	s.attach()
	s.web = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		route := r.Method + " " + path.Base(r.URL.Path)
		if r.URL.Query().Has("follow") {
			route = "GET journal"
		} else if r.Method == http.MethodDelete {
			route = r.Method
		}
		s.mu.Lock()
		s.seen[route]++
		nth, fault := s.seen[route], s.fault
		s.mu.Unlock()
		if fault == nil {
			s.handler.Load().ServeHTTP(w, r)
		} else {
			fault(w, r, route, nth, s.handler.Load())
		}
	}))
	s.web.Client().Transport.(*http.Transport).ExpectContinueTimeout = time.Minute
	r.T.Cleanup(func() {
		s.handler.Load().Close()
		s.web.Close()
	})
	return s
}

// simulatedSite runs the simulator by itself, as serve --simulate does.
func simulatedSite(t *testing.T, options ...Option) *site {
	t.Parallel()
	alone := func(c *runtime.Config) { c.CLI = agenttest.Simulator() }
	return serve(Simulated(t, append([]Option{alone, mayExec}, options...)...), true)
}

func (s *site) attach() {
	s.handler.Store(Must(server.New(server.Config{Runtime: s.Runtime, Tokens: s.keyring, Simulated: s.simulated})))
}

func (s *site) restart() {
	s.handler.Load().Close()
	s.Reopen()
	s.attach()
}

func (s *site) suffer(fault fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

func (s *site) as(role api.Role) *fleet.Server {
	token := Must(s.keyring.Create(s.Ctx, runtime.DefaultTenant, api.NewToken{Role: role}))
	return &fleet.Server{Client: Must(client.New(client.Config{URL: s.web.URL, Token: token.Secret, HTTP: s.web.Client(), Reconnect: 50 * time.Millisecond}))}
}

func (s *site) options() fleet.Options {
	o := options(s.T)
	o.Server = s.as(api.Admin)
	return o
}

func (s *site) sessions() []agent.SessionInfo {
	return Must(s.List(s.Ctx, agent.SessionFilter{})).Items
}

func refuse(w http.ResponseWriter, status int, code agent.Code) {
	w.WriteHeader(status)
	_, _ = w.Write(codec.MustMarshal(api.Problem{Status: status, Code: code, Detail: code.Error()}))
}

// dropAnswer lets a request take effect, and cuts the connection.
func dropAnswer(r *http.Request, server http.Handler) {
	server.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}
