// Package meshtest joins runtimes of one process into a cluster, for tests of the
// HTTP API. A session belongs to the first node whose runtime has it.
package meshtest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/mesh"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
)

// Cluster stands in for etcd. Its zero value has no nodes.
type Cluster struct {
	// Place names the node for a new session. The default is the first.
	Place func(key string) *Node

	mu    sync.Mutex
	nodes []*Node
}

// Node is a mesh.Mesh.
type Node struct {
	// Peers answers the other nodes.
	Peers atomic.Pointer[http.Handler]
	// Lookups counts the calls of Owner.
	Lookups atomic.Int64

	cluster *Cluster
	runtime *runtime.Runtime
	web     *httptest.Server

	// The cluster's mutex guards the rest.
	member  mesh.Member
	leave   context.CancelFunc
	era     int64
	lasts   context.Context
	endEra  context.CancelFunc
	serving map[*context.CancelCauseFunc]bool
}

var errLease = agent.Errorf(agent.ErrUnavailable, "the lease has lapsed")

// Join adds a node.
func (c *Cluster) Join(t *testing.T, name string, rt *runtime.Runtime) *Node {
	n := &Node{cluster: c, runtime: rt, serving: map[*context.CancelCauseFunc]bool{}}
	n.web = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		peers := n.Peers.Load()
		if peers == nil {
			panic(http.ErrAbortHandler)
		}
		(*peers).ServeHTTP(w, r)
	}))
	n.web.EnableHTTP2 = name != "c" // so that both protocols are tested
	n.web.Config.ErrorLog = log.New(io.Discard, "", 0)
	n.web.StartTLS()
	t.Cleanup(n.Unplug)
	n.member = mesh.Member{Node: api.Node{ID: "node_" + name, Name: name}, URL: n.web.URL}
	n.lasts, n.endEra = context.WithCancel(context.Background())
	n.Return()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nodes != nil {
		n.era = c.nodes[0].era
	}
	c.nodes = append(c.nodes, n)
	return n
}

// Unplug closes the node's connections and its port. It stays a member.
func (n *Node) Unplug() {
	_ = n.web.Listener.Close()
	n.web.CloseClientConnections()
	n.web.Close()
}

func (n *Node) lock() (unlock func()) {
	n.cluster.mu.Lock()
	return n.cluster.mu.Unlock
}

// Lose makes the node missing.
func (n *Node) Lose() {
	defer n.lock()()
	n.member.State = api.NodeMissing
	n.leave()
	n.stopServing()
}

func (n *Node) stopServing() {
	for end := range n.serving {
		(*end)(errLease)
	}
}

// Return makes the node ready.
func (n *Node) Return() {
	defer n.lock()()
	n.member.State = api.NodeReady
	n.member.Gone, n.leave = context.WithCancel(context.Background())
}

// Yield puts the node last, so that its sessions pass to one that joined with the same runtime.
func (n *Node) Yield() {
	defer n.lock()()
	c := n.cluster
	c.nodes = append(slices.DeleteFunc(c.nodes, func(other *Node) bool { return other == n }), n)
	for _, each := range c.nodes {
		each.nextEra()
	}
	n.stopServing()
}

// NextEra tells only this node of a move.
func (n *Node) NextEra() {
	defer n.lock()()
	n.nextEra()
}

func (n *Node) nextEra() {
	n.era++
	n.endEra()
	n.lasts, n.endEra = context.WithCancel(context.Background())
}

func (n *Node) sees(other *Node) mesh.Member {
	member := other.member
	member.Local = other == n
	return member
}

// Members implements mesh.Mesh.
func (n *Node) Members() (members []mesh.Member) {
	defer n.lock()()
	for _, other := range n.cluster.nodes {
		members = append(members, n.sees(other))
	}
	return members
}

func (c *Cluster) owner(ctx context.Context, tenant, session string) (*Node, error) {
	for _, n := range c.nodes {
		for _, t := range n.runtime.Tenants() {
			if _, err := t.Get(ctx, session); err == nil && t.Name() == tenant {
				return n, nil
			}
		}
	}
	return nil, agent.Errorf(agent.ErrNotFound, "there is no session %q", session)
}

// Owner implements mesh.Mesh.
func (n *Node) Owner(ctx context.Context, tenant, session string, _ bool) (mesh.Member, error) {
	defer n.lock()()
	n.Lookups.Add(1)
	owner, err := n.cluster.owner(ctx, tenant, session)
	if err != nil {
		return mesh.Member{}, err
	}
	return n.sees(owner), nil
}

// Place implements mesh.Mesh.
func (n *Node) Place(_ context.Context, _, key string) (mesh.Member, error) {
	var chosen *Node
	if n.cluster.Place != nil {
		chosen = n.cluster.Place(key)
	}
	defer n.lock()()
	return n.sees(cmp.Or(chosen, n.cluster.nodes[0])), nil
}

// Serve implements mesh.Mesh.
func (n *Node) Serve(ctx context.Context, tenant, session string, _ bool) (context.Context, func(), error) {
	defer n.lock()()
	if n.member.State == api.NodeMissing {
		return nil, nil, errLease
	}
	if session != "" {
		if owner, _ := n.cluster.owner(ctx, tenant, session); owner != n {
			return nil, nil, mesh.ErrElsewhere
		}
	}
	ctx, end := context.WithCancelCause(ctx)
	n.serving[&end] = true
	return ctx, func() {
		defer n.lock()()
		end(nil)
		delete(n.serving, &end)
	}, nil
}

// Serving counts the requests that the node is answering.
func (n *Node) Serving() int {
	defer n.lock()()
	return len(n.serving)
}

// Era implements mesh.Mesh, with one era for all tenants.
func (n *Node) Era(string) (int64, context.Context) {
	defer n.lock()()
	return n.era, n.lasts
}

// Transport implements mesh.Mesh, and authenticates only the server.
func (n *Node) Transport() http.RoundTripper { return n.web.Client().Transport }

// Err implements mesh.Mesh.
func (n *Node) Err() error {
	defer n.lock()()
	if n.member.State == api.NodeMissing {
		return errLease
	}
	return nil
}

// DeleteTenant implements mesh.Mesh.
func (n *Node) DeleteTenant(ctx context.Context, tenant string) (err error) {
	unlock := n.lock()
	nodes := slices.Clone(n.cluster.nodes)
	unlock()
	for _, each := range nodes {
		err = errors.Join(err, each.runtime.DeleteTenant(ctx, tenant))
	}
	return err
}
