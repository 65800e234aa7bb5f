package cluster

import (
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/portable"
	"github.com/drover-runtime/drover/store"
)

// refusal is why the cluster does not take a new session.
type refusal struct{ error }

var errStale = unavailable("the session's record in etcd has changed, so this node's write was refused")

// checkpoint uploads what has changed in a session as one more layer, and then
// names it in etcd. With release, it is the last that this node makes.
func (n *node) checkpoint(t *term, r *replica, release bool) error {
	life := n.self.life(r.tenant.Store.Name) // first, so that a session that is read next is of this life
	info, err := r.tenant.Store.Session(r.id)
	if err != nil {
		return err
	}
	if err := n.recall(t, r); err != nil {
		return err
	}
	c := change{session: r.name(), from: r.record, to: r.record}
	if unsent, err := r.tenant.Store.Unsent(r.id); err != nil {
		return err
	} else if c.from.revision != 0 && unsent <= c.from.Mark.Change && !release {
		n.noteSent(r)
		return nil
	}
	if c.from.revision == 0 {
		if line := newName(16); r.objects == "" {
			r.objects = tenantObjects(c.session.tenant, life) + "sessions/" + line[:2] + "/" + line + "."
		}
		c.to.Node, c.to.Objects = n.self.id, r.objects
		c.conditions = []clientv3.Cmp{unchanged(n.etcd.key(lifeKeys, c.session.tenant), life)}
	}
	uploads := n.account(r.tenant).uploads
	if err := uploads.take(t.ctx); err != nil {
		return err
	}
	out, notes, err := n.upload(t, r, &c, release || info.PID == 0 && info.State != agent.StateStarting)
	if uploads.release(); err != nil {
		return err
	}
	var incomplete error
	if len(notes) > 0 && release {
		release, incomplete = false, agent.Errorf(agent.ErrConflict, "not all of it can be moved: %s", strings.Join(notes, "; "))
	} else if len(notes) > 0 && !slices.Equal(notes, r.notes) {
		n.log.Warn("a checkpoint is not complete", "tenant", c.session.tenant, "session", r.id, "notes", notes)
	}
	r.notes = notes
	c.to.Mark, c.to.Released, c.to.Awake = out.Mark, release, !info.State.Dormant()
	if c.also, err = n.grantWrites(t, c.session.tenant, out.Grants); err != nil {
		return err
	}
	shares := release || len(out.Grants) > 0
	if release || r.arrived {
		c.also = append(c.also, n.newEra(c.session.tenant))
	}
	if err := n.publish(t, r, c, info.Spec.Key); err != nil {
		return err
	}
	r.files.Commit()
	r.arrived = false
	if shares && n.shared.await(t.ctx, r.record.revision) == nil {
		_ = n.applyItems(r.tenant) // it is tried again at each request
	}
	n.noteSent(r)
	n.tidy(t, r, c.from)
	return incomplete
}

// recall makes sure that the replica has the session's record, and that it is this node's.
func (n *node) recall(t *term, r *replica) (err error) {
	n.mu.Lock()
	enlisting := r.enlisting
	n.mu.Unlock()
	if !r.known {
		if r.record, err = n.ownership(t.ctx, r.name()); err != nil {
			return err
		}
	}
	if r.known = r.record.revision == 0 || r.record.Node == n.self.id && !r.record.Released; r.known {
		return nil
	}
	if enlisting {
		return refusal{errTaken(r.id)}
	}
	t.end(errStale) // the next term begins with a look at every session
	return errStale
}

// upload stores the layer, and puts it in the change.
func (n *node) upload(t *term, r *replica, c *change, resting bool) (out store.Exported, notes []string, err error) {
	source, err := r.tenant.Files(r.id)
	if err != nil {
		return out, nil, err
	}
	if n.config.SharedRoots {
		source.InPlace = ""
	}
	if c.from.revision != 0 && r.files == nil {
		r.files = portable.LoadTracker(source, c.from.head())
	}
	if r.files == nil {
		r.files, r.blank = portable.NewTracker(source), true
	}
	since := &c.from.Mark
	if r.blank || c.from.revision == 0 || outgrown(c.from.Layers, resting) {
		since, c.to.Layers = nil, nil
	}
	added := layer{Name: newName(8)}
	added.Size, err = n.bucket.put(t.ctx, c.to.Objects+added.Name, func(w io.Writer) (err error) {
		out, notes, err = r.tenant.Pack(t.ctx, r.id, w, since, r.files, portable.Options{Thorough: resting})
		return err
	})
	if errors.Is(err, agent.ErrCursorExpired) { // retention has been quicker
		r.blank = true
	}
	c.to.Layers = append(slices.Clip(c.to.Layers), added)
	return out, notes, err
}

// outgrown reports that the later layers are worth a new whole one. That costs no
// more than they did, and is best made while nobody waits.
func outgrown(layers []layer, resting bool) bool {
	limit := max(layers[0].Size, 1<<20)
	if !resting {
		limit *= 4
	}
	return sizeOf(layers[1:]) > limit
}

// publish commits a checkpoint's change, and if it is refused, removes its layer.
func (n *node) publish(t *term, r *replica, c change, key string) error {
	var now ownership
	var made bool
	var err error
	if c.from.revision == 0 {
		now, made, err = n.register(t, r, c, key)
	} else {
		now, made, err = n.commit(t, c)
	}
	if r.record, r.known = now, made; made {
		r.blank = false
		return nil
	}
	// Either the layer counts or it does not, and the index of files is sure to fit only one case.
	r.blank = true
	if _, refused := errors.AsType[refusal](err); refused {
		_ = n.bucket.empty(t.ctx, c.to.Objects) // nothing else would ever name them
	} else if err == nil {
		n.bucket.remove(t.ctx, c.to.Objects+c.to.Layers[len(c.to.Layers)-1].Name)
	}
	if err == nil {
		err = errStale
	}
	return err
}

// register makes a session's first record, if the tenant's quota and the session's
// idempotency key allow.
func (n *node) register(t *term, r *replica, c change, key string) (now ownership, made bool, err error) {
	tenant, limit := c.session.tenant, r.tenant.Settings().Quota.Sessions
	n.mu.Lock()
	enlisting := r.enlisting
	n.mu.Unlock()
	keyKey, countKey := n.createKey(tenant, key), n.etcd.key(countKeys, tenant)
	c.also = append(c.also, clientv3.OpPut(n.ownedKey(n.self.id, c.session), ""))
	if key != "" {
		c.also = append(c.also, clientv3.OpTxn([]clientv3.Cmp{absent(keyKey)}, []clientv3.Op{clientv3.OpPut(keyKey, r.id)}, nil))
	}
	if !enlisting || key == "" && limit == 0 {
		return n.commit(t, c)
	}
	for range batchSize {
		reads, try := []clientv3.Op{clientv3.OpGet(keyKey)}, c
		if limit > 0 {
			reads = append(reads, clientv3.OpGet(countKey), clientv3.OpGet(n.etcd.key(sessionKeys, tenant, ""), clientv3.WithPrefix(), clientv3.WithCountOnly()))
		}
		seen, err := n.etcd.do(t.ctx, reads...)
		if err != nil {
			return now, false, err
		}
		if len(found(seen, 0)) > 0 {
			return now, false, refusal{unavailable("another node has just used that idempotency key; repeat the request")}
		}
		if try.conditions = append(slices.Clip(c.conditions), absent(keyKey)); limit > 0 {
			if seen.Responses[2].GetResponseRange().Count >= int64(limit) {
				return now, false, refusal{agent.OverQuota(time.Minute, "the tenant already has %d sessions; delete one", limit)}
			}
			try.conditions = append(try.conditions, clientv3.Compare(clientv3.ModRevision(countKey), "<", seen.Header.Revision+1))
			try.also = append(slices.Clip(c.also), clientv3.OpPut(countKey, ""))
		}
		if now, made, err = n.commit(t, try); made || err != nil || now.revision != 0 {
			return now, made, err
		}
	}
	return now, false, nil
}

func (n *node) noteSent(r *replica) {
	r.tenant.Store.Sent(r.id, r.record.Mark.Change)
	n.account(r.tenant).used.Store(true)
	n.mu.Lock()
	r.sent, r.enlisting = max(r.sent, r.record.Mark.Change), false
	n.mu.Unlock()
	r.progress.notify()
}
