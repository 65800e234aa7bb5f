package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/supervisor"
)

// term is a time in which the node is sure of its lease. etcd counts a lease from
// when a renewal arrives, and the node from before it was sent, less a fifth. So a
// term and its CLIs are over before another node may take a session.
type term struct {
	ctx   context.Context
	end   context.CancelCauseFunc
	lease clientv3.LeaseID
	// number tells it from the other terms of its lease, whose writes may be late.
	number int64
	// until is a supervisor.Uptime. It is looked at too, since a node that thaws
	// may run a request before its timers.
	until atomic.Int64
	began time.Time
	ready atomic.Bool
	// skipped are the tenants whose sessions were not looked at as it began.
	skipped map[string]bool
	// strays means that etcd may give the node sessions that it does not have.
	strays atomic.Bool

	mu sync.Mutex
	// lets means that no CLI here is a lost session's, so they may be let live.
	lets bool
}

func (t *term) left() time.Duration { return time.Duration(t.until.Load()) - supervisor.Uptime() }

var errNoLease = unavailable("this node does not hold its lease in the cluster")

func (n *node) current() (*term, error) {
	if t := n.term.Load(); t != nil && t.ctx.Err() == nil && t.left() > 0 {
		return t, nil
	}
	return nil, errNoLease
}

func (n *node) Err() error {
	_, err := n.current()
	return err
}

func (n *node) awaitTerm(ctx context.Context) (t *term, err error) {
	err = n.termChanged.until(ctx, func() (bool, error) {
		t, _ = n.current()
		return t != nil, nil
	})
	return t, err
}

// holds is the condition on every write that the node makes as an owner.
func (n *node) holds(t *term) clientv3.Cmp {
	return unchanged(n.etcd.key(termKeys, n.self.id), t.number)
}

// write makes a transaction that needs nothing but the lease.
func (n *node) write(ctx context.Context, t *term, ops ...clientv3.Op) (revision int64, err error) {
	response, err := n.etcd.txn(ctx, []clientv3.Cmp{n.holds(t)}, ops)
	if err != nil {
		return 0, err
	}
	if !response.Succeeded {
		return 0, errNoLease
	}
	return response.Header.Revision, nil
}

func (n *node) stayJoined() {
	for delay := 100 * time.Millisecond; ; delay = min(2*delay, n.config.Lease/5) {
		t := &term{skipped: map[string]bool{}}
		t.ctx, t.end = context.WithCancelCause(context.Background())
		stop := context.AfterFunc(n.ctx, func() { t.end(errNoLease) })
		err := n.serveTerm(t)
		if stop(); t.ready.Load() {
			delay = 50 * time.Millisecond
		}
		if n.ctx.Err() == nil {
			n.outage.Store(&err)
			n.termChanged.notify()
			n.log.Error("the node is out of the cluster, and runs no agent until it is back", "error", err)
		}
		if !pause(n.ctx, delay) {
			return
		}
	}
}

func (n *node) serveTerm(t *term) (err error) {
	var duties sync.WaitGroup
	defer func() {
		t.end(errNoLease)
		n.term.Store(nil)
		duties.Wait()
	}()
	lost, err := n.join(t)
	if err != nil {
		return err
	}
	duties.Go(func() { t.end(n.keepRenewing(t)) })
	if !lost {
		err = n.letLive(t)
	}
	if err == nil {
		err = n.reconcile(t, lost)
	}
	if err == nil {
		err = n.letLive(t)
	}
	if err != nil {
		return err
	}
	t.began = time.Now()
	t.ready.Store(true)
	if err := n.announce(t.ctx, t); err != nil {
		return err
	}
	n.term.Store(t)
	n.termChanged.notify()
	n.log.Info("the node is in the cluster", "name", n.config.Name, "id", n.self.id)
	for _, duty := range []func(*term){n.tendTenants, n.tendOrphans, n.tendHouse} {
		duties.Go(func() { duty(t) })
	}
	<-t.ctx.Done()
	return context.Cause(t.ctx)
}

// join takes a lease, the last one if it still runs, and makes the node a member.
// From then on it loses no session. It reports whether it has lost some before.
func (n *node) join(t *term) (lost bool, err error) {
	// A node that cannot write must let its lease go, or its sessions would wait for it.
	now := supervisor.Uptime()
	if err := cmp.Or(os.MkdirAll(filepath.Dir(n.fence()), 0o700), n.rt.Err(), supervisor.SetFence(n.fence(), now+supervisor.FenceLeft(n.fence()))); err != nil {
		return false, err
	}
	n.self.look(func(m *membership) { t.lease = m.Lease })
	if err = rpctypes.ErrLeaseNotFound; t.lease != 0 {
		err = n.renew(t)
	}
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		err = n.grant(t)
	}
	if err != nil {
		return false, err
	}
	key := n.etcd.key(nodeKeys, n.self.id)
	enter := []clientv3.Op{
		clientv3.OpGet(n.etcd.key(lostKeys, n.self.id)), n.announcement(t), clientv3.OpPut(n.etcd.key(rosterKeys, n.self.id), n.config.Name),
		clientv3.OpPut(n.etcd.key(termKeys, n.self.id), "", clientv3.WithLease(t.lease)),
	}
	for _, condition := range []clientv3.Cmp{absent(key), clientv3.Compare(clientv3.LeaseValue(key), "=", t.lease)} {
		if response, err := n.etcd.txn(t.ctx, []clientv3.Cmp{condition}, enter); err != nil {
			return false, err
		} else if response.Succeeded {
			t.number = response.Header.Revision
			return len(found(response, 0)) > 0, nil
		}
	}
	return false, unavailable("a node with a copy of this data directory is a member, or was a moment ago")
}

func (n *node) grant(t *term) error {
	ctx, cancel := context.WithTimeout(t.ctx, requestTimeout)
	defer cancel()
	granted, err := n.etcd.Grant(ctx, int64(n.config.Lease/time.Second))
	if err != nil {
		return etcdFailure(t.ctx, err)
	}
	t.lease = granted.ID
	if err := n.self.change(func(m *membership) { m.Lease = t.lease }); err != nil {
		return err
	}
	return n.renew(t)
}

func (n *node) renew(t *term) error {
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(t.ctx), n.config.Lease/4)
	defer cancel()
	sent := supervisor.Uptime()
	renewed, err := n.etcd.KeepAliveOnce(ctx, t.lease)
	if err != nil {
		return etcdFailure(t.ctx, err)
	}
	t.until.Store(int64(sent + time.Duration(renewed.TTL)*time.Second*4/5))
	return n.moveFence(t)
}

// keepRenewing returns why the term is over.
func (n *node) keepRenewing(t *term) error {
	var err error
	for delay := n.config.Lease / 8; pause(t.ctx, delay); {
		if t.left() <= 0 {
			return errors.Join(errNoLease, err)
		}
		if err = n.rt.Err(); err == nil {
			err = n.renew(t)
		}
		switch {
		case errors.Is(err, rpctypes.ErrLeaseNotFound): // it was revoked, so the margin is gone
			t.until.Store(0)
			return errors.Join(errNoLease, err, n.moveFence(t))
		case err != nil:
			delay = 50 * time.Millisecond
		default:
			delay = n.config.Lease / 8
			n.termChanged.notify() // a late renewal may have saved the term
		}
	}
	return errNoLease
}

func (n *node) letLive(t *term) error {
	t.mu.Lock()
	t.lets = true
	t.mu.Unlock()
	return n.moveFence(t)
}

func (n *node) moveFence(t *term) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.lets {
		return nil
	}
	if err := supervisor.SetFence(n.fence(), time.Duration(t.until.Load())); err != nil {
		t.until.Store(0) // its CLIs will be ended, so their sessions are better off elsewhere
		return fmt.Errorf("write the fence: %w", err)
	}
	return nil
}

func (n *node) announcement(t *term) clientv3.Op {
	capacity, _ := n.system.Room()
	self := member{
		Name: n.config.Name, Address: n.config.Advertise, Key: n.peers.key, Capacity: capacity, Ready: t.ready.Load(), Draining: n.draining.Load(),
	}
	return clientv3.OpPut(n.etcd.key(nodeKeys, n.self.id), string(codec.MustMarshal(self)), clientv3.WithLease(t.lease))
}

// announce tells the cluster how the node stands, and returns once its own copy of
// the shared keys is as new.
func (n *node) announce(ctx context.Context, t *term) error {
	revision, err := n.write(ctx, t, n.announcement(t), n.roomReport(t))
	if err != nil {
		return err
	}
	return n.shared.await(ctx, revision)
}

// resign gives up the lease. If that fails, it runs out by itself.
func (n *node) resign(t *term) {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	if supervisor.SetFence(n.fence(), 0) == nil {
		_, _ = n.etcd.Revoke(ctx, t.lease)
	}
}
