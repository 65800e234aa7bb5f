package cluster

import (
	"cmp"
	"context"
	"path"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

// load is what one node has of a tenant's quota. It may always be lowered. It is
// raised by a transaction on all nodes' loads, so their sum never passes the quota.
type load struct {
	Live    int `json:"live,omitzero"`
	Waiting int `json:"waiting,omitzero"`
	Working int `json:"working,omitzero"`
	Queued  int `json:"queued,omitzero"`
}

func (l load) plus(o load) load {
	return load{l.Live + o.Live, l.Waiting + o.Waiting, l.Working + o.Working, l.Queued + o.Queued}
}

// account is a tenant's affairs on this node.
type account struct {
	live, waiting, reserved atomic.Int64
	// lock is held while its load is written.
	lock lock
	// uploads bounds its checkpoints that are under way.
	uploads lock
	// used means that its usage may have grown.
	used atomic.Bool

	applying       sync.Mutex
	grants, skills int64 // the versions that are in force

	// reported is the last usage that was published.
	reported agent.Usage
}

func (n *node) account(t *actors.Tenant) *account {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.accounts[t] == nil {
		n.accounts[t] = &account{lock: newLock(), uploads: make(lock, 2*transfers), grants: -1, skills: -1}
	}
	return n.accounts[t]
}

func (a *account) load(t *actors.Tenant) (l load) {
	// In this order, a prompt that is being queued counts twice, not never.
	reserved, local, quota := a.reserved.Load(), t.Load(), t.Settings().Quota
	if quota.LiveProcesses > 0 {
		l.Live, l.Waiting, l.Working = int(a.live.Load()), int(a.waiting.Load()), local.Working
	}
	if quota.QueuedPrompts > 0 {
		l.Queued = local.Queued + int(reserved)
	}
	return l
}

// sumLoads returns this node's, as last written, and the sum of the others'.
func (n *node) sumLoads(entries map[string]entry) (own, others load) {
	for id, e := range entries {
		var l load
		if _ = codec.Unmarshal(e.value, &l); id == n.self.id {
			own = l
		} else {
			others = others.plus(l)
		}
	}
	return own, others
}

func (n *node) loads(t *actors.Tenant) map[string]entry {
	return n.shared.list(loadKeys + t.Store.Name + "/")
}

func (n *node) loadReport(t *term, tenant *actors.Tenant, l load) clientv3.Op {
	return clientv3.OpPut(n.etcd.key(loadKeys, tenant.Store.Name, n.self.id), string(codec.MustMarshal(l)), clientv3.WithLease(t.lease))
}

// raise adds one to a counter of the tenant's, if the sum of all loads then fits.
func (n *node) raise(ctx context.Context, t *term, tenant *actors.Tenant, counter *atomic.Int64, fits func(total load) bool) (raised bool, err error) {
	a, prefix := n.account(tenant), n.etcd.key(loadKeys, tenant.Store.Name, "")
	if err := a.lock.take(ctx); err != nil {
		return false, err
	}
	defer a.lock.release()
	counter.Add(1)
	defer func() {
		if !raised {
			counter.Add(-1)
		}
	}()
	revision := n.shared.revision.Load()
	for entries := n.loads(tenant); ; {
		own := a.load(tenant)
		if _, others := n.sumLoads(entries); !fits(own.plus(others)) {
			return false, nil
		}
		same := clientv3.Compare(clientv3.ModRevision(prefix), "<", revision+1).WithPrefix()
		response, err := n.etcd.txn(ctx, []clientv3.Cmp{same}, []clientv3.Op{n.loadReport(t, tenant, own)}, clientv3.OpGet(prefix, clientv3.WithPrefix()))
		if err != nil || response.Succeeded {
			return err == nil, err
		}
		entries, revision = map[string]entry{}, response.Header.Revision
		for _, kv := range found(response, 0) {
			entries[path.Base(string(kv.Key))] = entry{value: kv.Value}
		}
	}
}

func (n *node) AwaitProcess(ctx context.Context, tenant *actors.Tenant, need actors.Need) (release func(), err error) {
	a := n.account(tenant)
	release = func() { a.live.Add(-1) }
	for waits := false; need != actors.Adopted; {
		t, err := n.awaitTerm(ctx)
		if err == nil {
			err = n.checkTenant(t, tenant)
		}
		limit := tenant.Settings().Quota.LiveProcesses
		if err == nil && limit == 0 {
			break
		}
		if err == nil {
			if raised, _ := n.raise(ctx, t, tenant, &a.live, func(total load) bool { return total.Live <= limit }); raised {
				return release, nil
			}
		}
		if need == actors.Spare {
			return nil, agent.OverQuota(time.Second, "the tenant has no room for a spare process")
		}
		if !waits {
			waits = true
			a.waiting.Add(1)
			defer a.waiting.Add(-1)
		}
		if !pause(ctx, tendInterval/4) {
			return nil, context.Cause(ctx)
		}
	}
	a.live.Add(1)
	return release, nil
}

func (n *node) ReservePrompt(ctx context.Context, tenant *actors.Tenant) (release func(), err error) {
	t, err := n.current()
	if err != nil {
		return nil, err
	}
	a, limit := n.account(tenant), tenant.Settings().Quota.QueuedPrompts
	if raised, err := n.raise(ctx, t, tenant, &a.reserved, func(total load) bool { return total.Queued <= limit }); !raised {
		return nil, cmp.Or[error](err, agent.OverQuota(5*time.Second, "the tenant already has %d prompts waiting", limit))
	}
	return func() { a.reserved.Add(-1) }, nil
}

func (n *node) Elsewhere(t *actors.Tenant) actors.Load {
	_, others := n.sumLoads(n.loads(t))
	return actors.Load{Working: others.Working, Queued: others.Queued, Tokens: n.spentElsewhere(t)}
}

// reportLoad also gives up an idle process, if any node waits for its place.
func (n *node) reportLoad(t *term, tenant *actors.Tenant) error {
	a := n.account(tenant)
	if err := a.lock.take(t.ctx); err != nil {
		return err
	}
	defer a.lock.release()
	now := a.load(tenant)
	written, others := n.sumLoads(n.loads(tenant))
	if total := now.plus(others); total.Waiting > 0 && total.Live >= tenant.Settings().Quota.LiveProcesses {
		tenant.EvictIdle()
	}
	if now == written {
		return nil
	}
	_, err := n.write(t.ctx, t, n.loadReport(t, tenant, now))
	return err
}
