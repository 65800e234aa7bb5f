package console_test

import (
	"bytes"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/internal/meshtest"
)

// join adds a node that has no console. It names itself in its sessions, as a runtime in a cluster does.
func join(nodes *meshtest.Cluster, name string, r *Rig) *meshtest.Node {
	node := nodes.Join(r.T, name, r.Runtime)
	nobody := func(*http.Request) (api.Identity, error) { return api.Identity{}, api.ErrUnauthenticated }
	handler := Must(server.New(server.Config{Runtime: r.Runtime, Authenticate: nobody, Mesh: node}))
	r.T.Cleanup(handler.Close)
	node.Peers.Store(new(http.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/events") {
			handler.Peers().ServeHTTP(w, r)
			return
		}
		answer := httptest.NewRecorder()
		handler.Peers().ServeHTTP(answer, r)
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(bytes.ReplaceAll(answer.Body.Bytes(), []byte(`"spec":`), []byte(`"node":"`+name+`","spec":`)))
	}))))
	return node
}

func cluster(t *testing.T, b tab) {
	var nodes meshtest.Cluster
	b.api.Load().Close()
	b.mesh = nodes.Join(t, "entry", b.Runtime)
	b.serve()
	far, other := newSite(t), newSite(t)
	east, west := join(&nodes, "east", far.Rig), join(&nodes, "west", other.Rig)
	session, _ := far.begin(agent.Spec{Name: "mover"}, "run touch one", "say Before.")
	Must(other.Create(b.Ctx, agent.Spec{Name: "sleeper"}))

	b.signIn(api.Operator)
	b.see("td", "east")
	b.see("td", "west")
	west.Lose()
	Must(far.Create(b.Ctx, agent.Spec{Name: "newcomer"})) // or the page looks again only after a while
	b.see(".banner[role=alert]", "Node west is missing")
	b.miss("td", "sleeper")
	b.checkLayout()
	west.Return()

	b.visit("sessions/" + session.ID())
	b.click("button", "Allow")
	b.see(".note", "Turn 1 completed")
	b.miss("[role=alert]", "missing")
	join(&nodes, "north", far.Rig)
	east.Yield()
	Must(session.Prompt(b.Ctx, "Go."+agenttest.Script("say After.")))
	b.see(".note", "Turn 2 completed")
	assert.Equal(t, []string{"Before.", "After."}, b.texts(".markdown"))
	b.click("button", "Details")
	b.see("dd", "north")
	assert.Empty(t, b.texts("[role=alert]"))
}
