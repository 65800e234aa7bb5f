package cluster

import (
	"cmp"
	"errors"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/server/tokens"
)

// reconcile begins a term. Afterwards each session in the node's store is its own,
// so for the rest of the term it need not ask.
func (n *node) reconcile(t *term, lost bool) error {
	if err := n.announce(t.ctx, t); err != nil {
		return err
	}
	var joined bool
	n.self.look(func(m *membership) { joined = m.Joined })
	_ = n.applyDeletions(t, joined) // a tenant that it fails on runs nothing, and is tried again
	for _, stored := range n.system.Store().Tenants() {
		tenant, err := n.tenant(t.ctx, stored.Name)
		if err != nil {
			if stored.Exists() {
				t.skipped[stored.Name] = true
			}
			continue // it runs nothing, and is looked at once it is loaded
		}
		if tenant.Err() != nil {
			continue
		}
		if !joined {
			err = n.bringItems(t, tenant)
		}
		if err == nil {
			_ = n.applyItems(tenant) // its requests fail until that works
			err = n.reconcileTenant(t, tenant, lost && joined)
		}
		if err != nil {
			return err
		}
	}
	if err := n.publishUsage(t.ctx, t, !joined); err != nil {
		return err
	}
	if lost && len(t.skipped) == 0 {
		if _, err := n.write(t.ctx, t, clientv3.OpDelete(n.etcd.key(lostKeys, n.self.id))); err != nil {
			return err
		}
	}
	if joined {
		return nil
	}
	if err := tokens.InDir(n.config.Runtime.Dir).MoveTo(t.ctx, n.config.Server.Tokens); err != nil {
		return err
	}
	return n.self.change(func(m *membership) { m.Joined = true })
}

// reconcileTenant drops a session that etcd lacks only if others have had this node's
// sessions, and so could have deleted it. Otherwise it is the only copy.
func (n *node) reconcileTenant(t *term, tenant *actors.Tenant, lost bool) error {
	ids, err := tenant.Store.IDs()
	var names []sessionName
	for _, id := range ids {
		names = append(names, sessionName{tenant.Store.Name, id})
	}
	records, readErr := n.ownerships(t.ctx, names...)
	if err := cmp.Or(err, readErr); err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(4 * transfers)
	for i, o := range records {
		key := sessionKey{tenant, ids[i]}
		group.Go(func() error { return n.reconcileSession(t, key, o, lost) })
	}
	return group.Wait()
}

func (n *node) reconcileSession(t *term, key sessionKey, o ownership, lost bool) error {
	local, err := key.tenant.Store.Load(key.id)
	switch {
	case errors.Is(err, agent.ErrNotFound):
		n.reopen(key)
		return nil
	case o.damaged():
		n.log.Error("a session is held back, since its record in etcd is damaged", "key", n.etcd.sessionKey(key.name()))
		return key.tenant.Seal(t.ctx, key.id)
	case o.revision == 0 && lost, o.revision != 0 && (o.Node != n.self.id || err != nil || local.Seq < o.Mark.Seq):
		return n.drop(t, key) // if it is still this node's, it is restored from the bucket
	case o.revision == 0:
		return n.bring(t, key)
	case o.Released || n.isShut(key): // a move was cut short
		if err := key.tenant.Seal(t.ctx, key.id); err != nil {
			return err
		}
		return n.locked(t.ctx, key, func(r *replica) error {
			r.known = false
			kept, err := n.reclaim(t, r)
			if err != nil {
				return err
			}
			return n.settle(t, r, kept)
		})
	}
	if unsent, _ := key.tenant.Store.Unsent(key.id); unsent > 0 {
		n.Changed(key.tenant, key.id)
	}
	return nil
}

// settle ends a move, one way or the other.
func (n *node) settle(t *term, r *replica, kept bool) error {
	if !kept {
		return n.dropLocked(t, r)
	}
	r.tenant.Resume(r.id)
	n.reopen(r.sessionKey)
	n.Changed(r.tenant, r.id)
	return nil
}

// drop removes this node's copy of a session.
func (n *node) drop(t *term, key sessionKey) error {
	// First, since an actor that is deleting the session may be waiting for the lock.
	if err := key.tenant.Seal(t.ctx, key.id); err != nil {
		return err
	}
	return n.locked(t.ctx, key, func(r *replica) error { return n.dropLocked(t, r) })
}

func (n *node) dropLocked(t *term, r *replica) error {
	if err := r.tenant.Forget(t.ctx, r.id); err != nil {
		return err
	}
	n.end(r, errLeft)
	n.reopen(r.sessionKey)
	return nil
}

// bring gives the cluster a session that it does not know of.
func (n *node) bring(t *term, key sessionKey) error {
	return n.locked(t.ctx, key, func(r *replica) error {
		r.known = false
		err := n.checkpoint(t, r, false)
		if _, refused := errors.AsType[refusal](err); refused {
			return n.dropLocked(t, r)
		}
		if err != nil && !errors.Is(err, agent.ErrUnavailable) { // one session must not keep the node out
			n.log.Error("a session is on this node only, and does no work until that is cured", "tenant", key.tenant.Store.Name, "session", key.id, "error", err)
			return nil
		}
		return err
	})
}
