package server_test

import (
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/drover-runtime/drover/agent"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/internal/meshtest"
	"github.com/drover-runtime/drover/server/tokens"
)

type node struct {
	*site
	mesh *meshtest.Node
}

// cluster has its new sessions made on a, unless placed says otherwise.
type cluster struct {
	meshtest.Cluster
	config  server.Config
	placed  atomic.Pointer[meshtest.Node]
	a, b, c node
}

func threeNodes(t *testing.T, config server.Config, options ...Option) *cluster {
	t.Parallel()
	config.Tokens = tokens.InDir(t.TempDir())
	f := &cluster{config: config}
	f.Place = func(string) *meshtest.Node { return f.placed.Load() }
	options = append(options, anywhere)
	f.a, f.b, f.c = f.join("a", Simulated(t, options...)), f.join("b", Simulated(t, options...)), f.join("c", Simulated(t, options...))
	return f
}

func (f *cluster) join(name string, r *Rig) node {
	n, config := node{mesh: f.Join(r.T, name, r.Runtime)}, f.config
	config.Mesh = n.mesh
	n.site = serve(r, config)
	n.thaw()
	return n
}

func (n node) thaw() { n.mesh.Peers.Store(new(n.handler.Load().Peers())) }

// intercept stands between a node and the others.
func (n node) intercept(between func(w http.ResponseWriter, r *http.Request, peers http.Handler)) {
	peers := n.handler.Load().Peers()
	n.mesh.Peers.Store(new(http.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { between(w, r, peers) }))))
}

// freeze has a node take requests and answer none. It returns their count.
func (n node) freeze() *atomic.Int32 {
	var taken atomic.Int32
	n.intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		taken.Add(1)
		<-r.Context().Done()
	})
	return &taken
}

// on makes a hibernated session on a node.
func (f *cluster) on(n node, c caller, policy agent.Policy) string {
	f.placed.Store(n.mesh)
	return Must(c.Start(n.Ctx, api.NewSession{Hibernated: true, Policy: policy})).ID
}

func later[T any](work func() T) func() T {
	result := make(chan T, 1)
	go func() { result <- work() }()
	return func() T { return <-result }
}
