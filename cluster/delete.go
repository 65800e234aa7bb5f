package cluster

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/custody"
	"github.com/drover-runtime/drover/runtime"
)

// Delete keeps the session's audit in the bucket, since that must outlive the node too.
func (n *node) Delete(_ context.Context, tenant *actors.Tenant, id string, local func() error) error {
	t, err := n.current()
	if err != nil {
		return err
	}
	return n.locked(t.ctx, sessionKey{tenant, id}, func(r *replica) error {
		info, err := tenant.Store.Session(id)
		if err == nil {
			err = n.recall(t, r)
		}
		if err == nil {
			err = n.keepAuditOf(t.ctx, r.sessionKey)
		}
		if err != nil {
			return err
		}
		// The local copy goes first. One that is left would be taken for the only one, and come back.
		if err := local(); err != nil {
			return err
		}
		defer n.end(r, errLeft)
		if r.record.revision != 0 {
			err = n.deregister(t, r, info.Spec.Key)
		}
		if err != nil {
			t.strays.Store(true)
		}
		return err
	})
}

func (n *node) deregister(t *term, r *replica, key string) error {
	objects := r.record.Objects
	c := change{session: r.name(), from: r.record, also: []clientv3.Op{
		clientv3.OpDelete(n.ownedKey(n.self.id, r.name())), clientv3.OpPut(n.etcd.key(trashKeys, objects), ""),
	}}
	if key != "" {
		key = n.createKey(c.session.tenant, key)
		its := clientv3.Compare(clientv3.Value(key), "=", r.id)
		c.also = append(c.also, clientv3.OpTxn([]clientv3.Cmp{its}, []clientv3.Op{clientv3.OpDelete(key)}, nil))
	}
	r.known = false
	if _, made, err := n.commit(t, c); !made {
		return cmp.Or(err, errStale)
	}
	n.background(func() { n.emptyTrash(t, objects) })
	return nil
}

func (n *node) auditObject(t *actors.Tenant, name string) string {
	return tenantObjects(t.Store.Name, n.self.life(t.Store.Name)) + "audit/" + name + ".jsonl"
}

func (n *node) keepAuditOf(ctx context.Context, key sessionKey) error {
	tenant, err := n.rt.For(ctx, key.tenant.Store.Name)
	if err == nil {
		_, err = n.bucket.put(ctx, n.auditObject(key.tenant, key.id), func(w io.Writer) error {
			return tenant.Audit().Export(ctx, w, agent.AuditFilter{Session: key.id})
		})
	}
	return err
}

func (n *node) KeepAudit(ctx context.Context, t *actors.Tenant, record agent.AuditRecord) error {
	_, err := n.bucket.put(ctx, n.auditObject(t, actors.NewID("aud_")), func(w io.Writer) error {
		_, err := w.Write(append(codec.MustMarshal(record), '\n'))
		return err
	})
	return err
}

// emptyTrash deletes objects, and then the note that they are to be. If it fails,
// tendHouse finds the note.
func (n *node) emptyTrash(t *term, prefix string) {
	if err := n.bucket.empty(t.ctx, prefix); err == nil {
		_, _ = n.etcd.do(t.ctx, clientv3.OpDelete(n.etcd.key(trashKeys, prefix)))
	} else if t.ctx.Err() == nil {
		n.log.Warn("deleted data is still in the bucket", "prefix", prefix, "error", err)
	}
}

// tendHouse does what is in no hurry. One node is enough for the trash.
func (n *node) tendHouse(t *term) {
	for pause(t.ctx, restTime/2) {
		n.retire(restTime)
		if keeper := n.members.Load().heir(sessionName{}); keeper != nil && keeper.Local {
			notes, _, _ := n.etcd.list(t.ctx, n.etcd.key(trashKeys), "")
			for _, note := range notes {
				n.emptyTrash(t, strings.TrimPrefix(string(note.Key), n.etcd.key(trashKeys)))
			}
		}
	}
}

// DeleteTenant removes the tenant from etcd in one step. Each node then removes its
// own part, at once or when it comes back.
func (n *node) DeleteTenant(ctx context.Context, name string) error {
	t, err := n.current()
	if name == runtime.DefaultTenant {
		err = agent.Errorf(agent.ErrInvalid, "the default tenant cannot be deleted")
	}
	if err := cmp.Or(runtime.CheckTenantName(name), err); err != nil {
		return err
	}
	all := func(start string, parts ...string) clientv3.Op {
		return clientv3.OpDelete(n.etcd.key(start, append(parts, "")...), clientv3.WithPrefix())
	}
	life, _ := n.shared.get(lifeKeys, name)
	objects, lifeKey := tenantObjects(name, life.revision), n.etcd.key(lifeKeys, name)
	ops := []clientv3.Op{
		clientv3.OpPut(lifeKey, ""), clientv3.OpPut(n.etcd.key(trashKeys, objects), ""), clientv3.OpDelete(n.etcd.key(countKeys, name)),
		all(sessionKeys, name), all(createKeys, name), all(usageKeys, name), all(spentKeys, name), all(loadKeys, name), all(handoffKeys, name),
		all(itemKeys(custody.Grant, name)), all(itemKeys(custody.Skill, name)),
	}
	// Entries of the index that do not fit are dropped when they are next met.
	for _, s := range n.members.Load().seats {
		ops = append(ops, all(ownedKeys, s.ID, name))
	}
	response, err := n.etcd.txn(ctx, []clientv3.Cmp{unchanged(lifeKey, life.revision)}, ops[:min(len(ops), batchSize)])
	if err == nil && !response.Succeeded {
		err = unavailable("tenant %s is being deleted already", name)
	}
	if err == nil {
		err = n.shared.await(ctx, response.Header.Revision)
	}
	if err != nil {
		return err
	}
	n.background(func() { n.emptyTrash(t, objects) })
	return n.applyDeletions(t, true)
}

// applyDeletions removes the tenants that the cluster has deleted. A node that is
// only now joining has nothing that those deletions meant.
func (n *node) applyDeletions(t *term, joined bool) (failures error) {
	n.deleting.Lock()
	defer n.deleting.Unlock()
	for name, life := range n.shared.list(lifeKeys) {
		if n.self.life(name) >= life.revision {
			continue
		}
		var err error
		if joined {
			err = n.rt.DeleteTenant(t.ctx, name)
		}
		if err == nil {
			err = n.self.change(func(m *membership) { m.Lives[name] = life.revision })
		}
		failures = errors.Join(failures, err)
	}
	return failures
}
