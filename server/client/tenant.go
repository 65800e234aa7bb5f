package client

import (
	"context"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/server/api"
)

// Me returns who the server takes the caller for.
func (c *Client) Me(ctx context.Context) (api.Identity, error) {
	return call[api.Identity](ctx, c, http.MethodGet, "/v1/me", nil)
}

// Tenant sums up the caller's tenant.
func (c *Client) Tenant(ctx context.Context) (api.Tenant, error) {
	return call[api.Tenant](ctx, c, http.MethodGet, "/v1/tenant", nil)
}

// Nodes lists the nodes of a cluster, and none for a server that runs alone.
func (c *Client) Nodes(ctx context.Context) ([]api.Node, error) {
	page, err := call[agent.Page[api.Node]](ctx, c, http.MethodGet, "/v1/nodes", nil)
	return page.Items, err
}

// Start makes a session and, unless it is Hibernated, waits until its CLI is ready.
func (c *Client) Start(ctx context.Context, wanted api.NewSession) (agent.SessionInfo, error) {
	return call[agent.SessionInfo](ctx, c, http.MethodPost, "/v1/sessions", wanted)
}

// List returns a page of sessions.
func (c *Client) List(ctx context.Context, f agent.SessionFilter) (agent.Page[agent.SessionInfo], error) {
	query := params{"state": string(f.State), "search": f.Search, "newest": flag(f.Newest)}.paged(f.Paging)
	return call[agent.Page[agent.SessionInfo]](ctx, c, http.MethodGet, "/v1/sessions"+query.String(), nil)
}

// Approvals returns a page of approvals, by default the pending ones.
func (c *Client) Approvals(ctx context.Context, f agent.ApprovalFilter) (agent.Page[agent.Approval], error) {
	query := params{"session": f.Session, "all": flag(f.All)}.paged(f.Paging)
	return call[agent.Page[agent.Approval]](ctx, c, http.MethodGet, "/v1/approvals"+query.String(), nil)
}

// Approval returns an approval, pending or not.
func (c *Client) Approval(ctx context.Context, id string) (agent.Approval, error) {
	return call[agent.Approval](ctx, c, http.MethodGet, "/v1/approvals"+segment(id), nil)
}

// Decide answers an approval. Repeating the answer does nothing.
func (c *Client) Decide(ctx context.Context, id string, answer api.Answer) (agent.Approval, error) {
	return call[agent.Approval](ctx, c, http.MethodPost, "/v1/approvals"+segment(id)+"/decision", answer)
}

// Audit returns a page of audit records.
func (c *Client) Audit(ctx context.Context, f agent.AuditFilter) (agent.Page[agent.AuditRecord], error) {
	query := params{"session": f.Session, "tool": f.Tool, "since": moment(f.Since), "until": moment(f.Until)}.paged(f.Paging)
	return call[agent.Page[agent.AuditRecord]](ctx, c, http.MethodGet, "/v1/audit"+query.String(), nil)
}

// Incomplete is the error of a list that lacks the items of some nodes of a cluster.
// It wraps agent.ErrUnavailable.
type Incomplete struct{ Missing []string }

func (e *Incomplete) Error() string {
	return "the list is incomplete: no answer from node " + strings.Join(e.Missing, ", node ")
}

func (*Incomplete) Unwrap() error { return agent.ErrUnavailable }

// All yields the items of every page of a list. One that fails yields one error,
// last. If nodes were missing, that is an *Incomplete, after the others' items.
func All[T any](page func(agent.Paging) (agent.Page[T], error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var missing []string
		for paging := (agent.Paging{Limit: 1000}); ; {
			found, err := page(paging)
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range found.Items {
				if !yield(item, nil) {
					return
				}
			}
			missing = slices.Compact(slices.Sorted(slices.Values(append(missing, found.Missing...))))
			if paging.After = found.Next; found.Next == "" {
				break
			}
		}
		if len(missing) > 0 {
			yield(*new(T), &Incomplete{missing})
		}
	}
}
