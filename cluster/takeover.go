package cluster

import (
	"context"
	"errors"
	"math"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/mesh"
	"github.com/drover-runtime/drover/internal/session"
)

// unrestorable is a failure to read a checkpoint.
type unrestorable struct{ error }

func (e unrestorable) Unwrap() error { return e.error }

// takeOver restores a session that was released, or whose node is gone. It reads the
// checkpoint first and claims it last, so a session is never owned by a node that
// cannot restore it, and a checkpoint that came meanwhile spoils the claim.
func (n *node) takeOver(ctx context.Context, t *term, key sessionKey) error {
	return n.locked(ctx, key, func(r *replica) error {
		if key.tenant.Store.Has(key.id) {
			return nil
		}
		o, err := n.ownership(ctx, key.name())
		if err != nil {
			return err
		}
		c, arrive, err := n.claim(t, key.name(), o)
		if err != nil {
			return err
		}
		layers := n.bucket.read(ctx, o.names(o.Layers))
		defer layers.close()
		parcel, err := key.tenant.Unpack(ctx, layers, math.MaxInt64/2, math.MaxInt64)
		if err == nil {
			defer parcel.Close()
			err = parcel.Check(key.id, o.Mark.Seq)
		}
		if err != nil {
			return unrestorable{agent.Errorf(agent.ErrUnavailable, "the checkpoint of session %s cannot be restored on node %s: %v", key.id, n.config.Name, err)}
		}
		now, made, err := n.commit(t, c)
		if !made {
			return errors.Join(err, mesh.ErrElsewhere)
		}
		if err = n.shared.await(t.ctx, now.revision); err == nil {
			err = parcel.Admit(arrive, n.config.SharedRoots)
		}
		if err != nil {
			t.strays.Store(true)
			return err
		}
		r.forgetFiles()
		r.record, r.known, r.blank, r.arrived = now, true, false, true
		r.files, parcel.Files = parcel.Files, nil // its workspace borrows from no repository now
		key.tenant.Resume(key.id)
		n.Changed(key.tenant, key.id)
		n.log.Info("a session has moved here", "tenant", key.tenant.Store.Name, "session", key.id, "from", arrive.From, "cause", arrive.Cause)
		return nil
	})
}

// claim returns the change that makes a session this node's, if one is allowed.
func (n *node) claim(t *term, name sessionName, o ownership) (c change, arrive session.Arrive, err error) {
	c = change{session: name, from: o, to: o, also: []clientv3.Op{n.newEra(name.tenant)}}
	c.to.Node, c.to.Released, c.to.Mark.Change = n.self.id, false, 0 // changes are numbered by each node
	last, arrive := n.members.Load().find(o.Node), session.Arrive{Cause: agent.MoveNodeLost, By: "cluster"}
	if last != nil {
		arrive.From = last.Name
	}
	switch {
	case o.revision == 0:
		return c, arrive, errNoSession(name.id)
	case o.Released:
		arrive.Cause = agent.MoveDrained
	case o.Node == n.self.id:
	case last == nil || last.alive:
		return c, arrive, mesh.ErrElsewhere
	case time.Since(t.began) < n.config.Lease:
		// When all come back from an outage, each has more of its own sessions than the bucket has.
		return c, arrive, last.missing()
	default:
		c.conditions = []clientv3.Cmp{absent(n.etcd.key(nodeKeys, o.Node))}
	}
	if o.Node != n.self.id {
		c.also = append(c.also, clientv3.OpDelete(n.ownedKey(o.Node, name)), clientv3.OpPut(n.ownedKey(n.self.id, name), ""),
			clientv3.OpPut(n.etcd.key(lostKeys, o.Node), ""))
	}
	return c, arrive, nil
}

// tendOrphans takes over this node's share of the sessions that have none.
func (n *node) tendOrphans(t *term) {
	t.strays.Store(true)
	for delay := time.Second; t.ctx.Err() == nil; {
		changed, members, failures := n.rollChanged.next(), n.members.Load(), error(nil)
		if t.strays.Swap(false) {
			failures = n.inherit(t, n.self.id, func(sessionName) bool { return true })
			t.strays.CompareAndSwap(false, failures != nil)
		}
		patience := n.config.Lease - time.Since(t.began)
		for _, s := range members.seats {
			if !s.alive && !s.Local && patience <= 0 {
				failures = errors.Join(failures, n.inherit(t, s.ID, func(name sessionName) bool {
					heir := members.heir(name)
					return heir != nil && heir.Local
				}))
			}
		}
		if delay = min(2*delay, time.Minute); failures == nil || t.ctx.Err() != nil {
			delay = time.Second
		} else {
			n.log.Error("sessions could not be taken over, and are tried again", "error", failures)
		}
		if patience > 0 {
			delay = min(delay, patience)
		}
		select {
		case <-changed:
		case <-time.After(delay):
		case <-t.ctx.Done():
		}
	}
}

// inherit takes the chosen sessions of a node, those with work first. A node that is
// gone and has none is taken off the roster.
func (n *node) inherit(t *term, from string, chosen func(sessionName) bool) error {
	prefix := n.etcd.key(ownedKeys, from, "")
	owned, _, err := n.etcd.list(t.ctx, prefix, "")
	if err != nil {
		return err
	}
	var names []sessionName
	for _, kv := range owned {
		tenant, id, _ := strings.Cut(strings.TrimPrefix(string(kv.Key), prefix), "/")
		if loaded := n.system.Loaded(tenant); chosen(sessionName{tenant, id}) && (loaded == nil || !loaded.Store.Has(id)) {
			names = append(names, sessionName{tenant, id})
		}
	}
	records, err := n.ownerships(t.ctx, names...)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(transfers)
	for _, awake := range []bool{true, false} {
		for i, name := range names {
			if records[i].Awake == awake {
				group.Go(func() error { return n.inheritOne(t, from, name) })
			}
		}
	}
	if err := group.Wait(); err != nil || from == n.self.id {
		return err
	}
	gone := []clientv3.Cmp{absent(n.etcd.key(nodeKeys, from)), absent(prefix).WithPrefix()}
	_, err = n.etcd.txn(t.ctx, gone, []clientv3.Op{clientv3.OpDelete(n.etcd.key(rosterKeys, from))})
	return err
}

func (n *node) inheritOne(t *term, from string, name sessionName) error {
	tenant, err := n.tenant(t.ctx, name.tenant)
	if err != nil {
		return err
	}
	switch err = n.takeOver(t.ctx, t, sessionKey{tenant, name.id}); {
	case errors.Is(err, agent.ErrNotFound): // its tenant was deleted
		_, err = n.etcd.txn(t.ctx, []clientv3.Cmp{absent(n.etcd.sessionKey(name))}, []clientv3.Op{clientv3.OpDelete(n.ownedKey(from, name))})
	case errors.Is(err, mesh.ErrElsewhere):
		return nil
	}
	return err
}
