package runtime

import (
	"bufio"
	"context"
	"io"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

// Audit is a tenant's record of decisions and tool runs.
type Audit struct{ tenant *Tenant }

// Audit returns the tenant's audit log.
func (t *Tenant) Audit() Audit { return Audit{t} }

// List returns a page of records, oldest first.
func (a Audit) List(_ context.Context, filter agent.AuditFilter) (agent.Page[agent.AuditRecord], error) {
	return a.tenant.store.Audit(filter)
}

// Export writes all matching records as JSON Lines.
func (a Audit) Export(ctx context.Context, w io.Writer, filter agent.AuditFilter) error {
	out := bufio.NewWriter(w)
	for filter.Limit = 1000; ctx.Err() == nil; {
		page, err := a.List(ctx, filter)
		if err != nil {
			return err
		}
		for _, record := range page.Items {
			if _, err := out.Write(append(codec.MustMarshal(record), '\n')); err != nil {
				return err
			}
		}
		if filter.After = page.Next; page.Next == "" {
			return out.Flush()
		}
	}
	return context.Cause(ctx)
}
