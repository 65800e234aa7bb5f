package console_test

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/internal/mesh"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/console"
	"github.com/drover-runtime/drover/server/tokens"
	"github.com/drover-runtime/drover/supervisor"
)

func TestMain(m *testing.M) { Main(m) }

// site is a console on the simulator. It is mounted under a prefix, to show
// that no path in the page is absolute.
type site struct {
	*Rig
	url     string
	console *console.Console
	keyring *tokens.Keyring
	mesh    mesh.Mesh
	api     atomic.Pointer[server.Server]
}

func newSite(t *testing.T) *site {
	s := &site{Rig: Simulated(t, func(c *runtime.Config) {
		c.Confinement.Off = supervisor.CanConfine() != nil
		c.Profiles = map[string]agent.CLI{"careful": c.CLI}
	})}
	s.keyring = tokens.InDir(s.Config.Dir)
	s.serve()
	s.console = console.New(console.Config{
		Tokens: s.keyring, API: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.api.Load().ServeHTTP(w, r) }),
	})
	web := httptest.NewServer(http.StripPrefix("/agents", s.console))
	t.Cleanup(func() {
		s.api.Load().Close()
		web.Close()
	})
	s.url = web.URL + "/agents"
	return s
}

func (s *site) serve() {
	s.api.Store(Must(server.New(server.Config{Runtime: s.Runtime, Tokens: s.keyring, Simulated: true, Mesh: s.mesh})))
}

func (s *site) link(role api.Role) string { return s.console.Link(s.url, runtime.DefaultTenant, role) }

// begin makes a session, and has it follow a script.
func (s *site) begin(spec agent.Spec, steps ...string) (*runtime.Session, *runtime.Turn) {
	session := Must(s.Create(s.Ctx, spec))
	return session, Must(session.Prompt(s.Ctx, "Go on."+agenttest.Script(steps...)))
}

// asked waits until so many approvals are pending, and returns the newest.
func (s *site) asked(count int) agent.Approval {
	var pending []agent.Approval
	s.Until("an approval is pending", func() bool {
		pending = Must(s.Approvals().List(s.Ctx, agent.ApprovalFilter{})).Items
		return len(pending) == count
	})
	return pending[count-1]
}
