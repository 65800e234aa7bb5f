package cluster

import (
	"errors"
	"maps"
	"time"

	"github.com/drover-runtime/drover/actors"
)

const tendInterval = 250 * time.Millisecond

// tendTenants keeps the node's tenants and the cluster's view of them in step.
func (n *node) tendTenants(t *term) {
	for round := 0; pause(t.ctx, tendInterval); round++ {
		err := n.applyDeletions(t, true)
		for _, tenant := range n.system.Tenants() {
			if tenant.Err() == nil {
				err = errors.Join(err, n.checkTenant(t, tenant), n.reportLoad(t, tenant))
			}
		}
		if round%int(time.Second/tendInterval) == 0 {
			n.reportRoom(t)
			err = errors.Join(err, n.publishUsage(t.ctx, t, false))
			n.mu.Lock()
			maps.DeleteFunc(n.accounts, func(tenant *actors.Tenant, _ *account) bool { return tenant.Err() != nil })
			n.mu.Unlock()
		}
		if err != nil && t.ctx.Err() == nil {
			n.log.Warn("the tenants are not in step with the cluster", "error", err)
		}
	}
}

func (n *node) Loaded(tenant *actors.Tenant) error {
	if t, _ := n.current(); t != nil && !t.skipped[tenant.Store.Name] {
		return n.applyItems(tenant)
	}
	return nil // a term begins with that
}

// checkTenant comes before all that the node does for a tenant. One that has sessions
// here, but could not be loaded when the term began, may have lost them.
func (n *node) checkTenant(t *term, tenant *actors.Tenant) error {
	if t.skipped[tenant.Store.Name] {
		err := unavailable("the sessions of tenant %s are being checked", tenant.Store.Name)
		t.end(err)
		return err
	}
	return n.applyItems(tenant)
}
