// Package mesh is what the HTTP API asks of a cluster, so that package server can
// forward requests without knowing of etcd.
package mesh

import (
	"context"
	"errors"
	"net/http"

	"github.com/drover-runtime/drover/server/api"
)

// ErrElsewhere means that a request was not begun, because it is another node's.
var ErrElsewhere = errors.New("the session is on another node")

// Member is a node of the cluster.
type Member struct {
	api.Node
	Local bool
	// URL reaches its handler for peers, through the Mesh's Transport.
	URL string
	// Gone ends once it is no longer a member, which a frozen node never says itself.
	Gone context.Context
}

// Mesh is one node's view of its cluster. An error that wraps
// agent.ErrUnavailable may pass within the lease time.
type Mesh interface {
	// Members includes this node, and those that are missing. It makes no request.
	Members() []Member
	// Owner returns the node that has a session or is to take it over, or
	// agent.ErrNotFound. The answer may be a remembered one, unless fresh is set.
	Owner(ctx context.Context, tenant, session string, fresh bool) (Member, error)
	// Place returns the node for a new session, or for an idempotency key that has
	// been used, its session's owner.
	Place(ctx context.Context, tenant, key string) (Member, error)
	// Serve lets this node answer a request from its own runtime, until done is
	// called. It takes the session over if that is due, and otherwise fails with
	// ErrElsewhere. With no session, it only checks that the node holds its lease.
	//
	// The context ends with agent.ErrUnavailable if the lease lapses or the session
	// leaves: at once for a request that only reads, and for another after a wait.
	Serve(ctx context.Context, tenant, session string, reads bool) (_ context.Context, done func(), err error)
	// Era grows whenever one of a tenant's sessions changes nodes, which also ends the
	// context. A node that gains or loses the session does both before its store changes.
	Era(tenant string) (int64, context.Context)
	// Transport authenticates both ends.
	Transport() http.RoundTripper
	// Err is why this node should be sent no requests, if there is a reason.
	Err() error
	// DeleteTenant is the runtime's, on every node.
	DeleteTenant(ctx context.Context, tenant string) error
}
