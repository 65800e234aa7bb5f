// Package custody is what a runtime asks of a cluster, so that it can be one of
// its nodes without linking etcd.
package custody

import (
	"context"
	"path/filepath"
	"time"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
)

// Dir is where a data directory keeps its membership of a cluster.
func Dir(data string) string { return filepath.Join(data, "cluster") }

// Kind is a kind of thing that a tenant has on every node.
type Kind string

// The kinds.
const (
	Grant Kind = "grants" // of a project or the tenant, by ID, as JSON
	Skill Kind = "skills" // of the library, by name, as its text
)

// Handoffs is where a tenant's open handoffs are kept, as autohand.Handoffs describes.
type Handoffs interface {
	Offer(savedID, workspace string) (agent.Handoff, error)
	Find(token string) (savedID string, spend func() error, err error)
}

// Custodian is package cluster's side.
type Custodian interface {
	actors.Custodian
	// Bind is called once the data directory is locked, before any tenant is loaded.
	Bind(*actors.System)
	// Loaded gives a tenant what it has on every node.
	Loaded(t *actors.Tenant) error
	// Import is Enlist for a session with a given ID, which admit stores.
	Import(ctx context.Context, t *actors.Tenant, id string, admit func() error) error
	// CheckGrants refuses one more that holds beyond its session, if the tenant has too many.
	CheckGrants(t *actors.Tenant) error
	// Handoffs returns those that every node sees.
	Handoffs(ctx context.Context, t *actors.Tenant) Handoffs
	// Summon moves the session that holds a saved conversation here, if another node
	// has it. Without consent, it must not be using that conversation.
	Summon(ctx context.Context, t *actors.Tenant, savedID string, consent bool) error
	// Share sets an item on every node, or with no value, removes it. It is in force
	// here on return.
	Share(ctx context.Context, t *actors.Tenant, kind Kind, id string, value []byte) error
	// KeepAudit stores a record that belongs to no session off the node.
	KeepAudit(ctx context.Context, t *actors.Tenant, record agent.AuditRecord) error
	// Usage sums up that of all nodes.
	Usage(ctx context.Context, t *actors.Tenant, since time.Time) ([]agent.Usage, error)
}
