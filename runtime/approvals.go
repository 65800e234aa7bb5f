package runtime

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/custody"
	"github.com/drover-runtime/drover/internal/session"
)

// Approvals is a tenant's inbox of tool calls, folders and change batches.
type Approvals struct{ tenant *Tenant }

// Approvals returns the tenant's inbox.
func (t *Tenant) Approvals() Approvals { return Approvals{t} }

// List returns a page of approvals, oldest first. By default they are the pending ones.
func (a Approvals) List(_ context.Context, filter agent.ApprovalFilter) (agent.Page[agent.Approval], error) {
	return a.tenant.store.Approvals(filter)
}

// Get returns an approval, pending or not.
func (a Approvals) Get(_ context.Context, id string) (agent.Approval, error) {
	return a.tenant.store.Approval(id)
}

// Decide records a decision, which is then delivered to the agent. Repeating it
// does nothing. A different one, or one on a withdrawn approval, is ErrConflict;
// allowing what policy denies is ErrDenied.
func (a Approvals) Decide(ctx context.Context, id string, decision agent.Decision) (agent.Approval, error) {
	approval, err := a.Get(ctx, id)
	if err != nil {
		return approval, err
	}
	if err := decision.Validate(approval); err != nil {
		return approval, err
	}
	wide := decision.Remembered() && decision.Remember != agent.ScopeSession && approval.Status == agent.ApprovalPending
	if cluster := a.tenant.runtime.config.Custodian; cluster != nil && wide {
		if err := cluster.CheckGrants(a.tenant.actors); err != nil {
			return approval, err
		}
	}
	decision.By, decision.Selected = cmp.Or(decision.By, caller(ctx)), slices.Clone(decision.Selected)
	outcome := a.tenant.actors.Do(ctx, approval.Session, session.Decide{ID: id, Decision: decision})
	if outcome != nil && !errors.Is(outcome, session.ErrNotPending) {
		return approval, outcome
	}
	secrets := a.tenant.actors.Secrets()
	decision.Advice, decision.RunInstead = secrets.Text(decision.Advice), secrets.Text(decision.RunInstead)
	switch approval, err = a.Get(ctx, id); {
	case err != nil || outcome == nil:
		return approval, err
	case approval.Decision == nil:
		return approval, agent.Errorf(agent.ErrConflict, "approval %s was withdrawn, because its turn ended", id)
	case !approval.Decision.Same(decision):
		return approval, agent.Errorf(agent.ErrConflict, "approval %s was already decided otherwise: %s, by %s", id, approval.Decision.Action, approval.Decision.By)
	}
	return approval, nil
}

// Grants returns a page of the remembered decisions.
func (a Approvals) Grants(_ context.Context, paging agent.Paging) (agent.Page[agent.Grant], error) {
	return a.tenant.store.Grants(paging)
}

// Revoke forgets a remembered decision.
func (a Approvals) Revoke(ctx context.Context, grantID string) error {
	grant, err := a.tenant.store.Grant(grantID)
	if err != nil {
		return err
	}
	record := agent.AuditRecord{
		Time: time.Now().UTC(), Kind: agent.AuditPolicy, Tenant: a.tenant.store.Name,
		By: caller(ctx), Rule: "grant: " + grantID, Reason: "revoked: " + grant.Subject,
	}
	cluster, inner := a.tenant.runtime.config.Custodian, a.tenant.actors
	if cluster == nil {
		return a.tenant.store.Revoke(grant, record)
	}
	if err = cluster.KeepAudit(ctx, inner, record); err == nil && grant.Scope != agent.ScopeSession {
		err = cluster.Share(ctx, inner, custody.Grant, grantID, nil)
	}
	if err == nil {
		err = a.tenant.store.Revoke(grant, record)
	}
	if err == nil && grant.Scope == agent.ScopeSession {
		err = inner.SaveFiles(ctx, grant.Owner)
	}
	return err
}
