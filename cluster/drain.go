package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/mesh"
	"github.com/drover-runtime/drover/server/api"
)

// takePath is where a node asks another to take over a session that it has released.
const takePath = "/cluster/take/"

func (n *node) drain(ctx context.Context, grace time.Duration) (moved int, err error) {
	t, err := n.current()
	if err != nil {
		return 0, err
	}
	ctx, end := within(ctx, t.ctx)
	defer end(nil)
	if err := n.drains.take(ctx); err != nil {
		return 0, err
	}
	defer n.drains.release()
	if len(n.ownSessions()) > 0 && !slices.ContainsFunc(n.members.Load().seats, func(s *seat) bool { return !s.Local && s.State == api.NodeReady }) {
		return 0, agent.Errorf(agent.ErrConflict, "no other node is ready to take this one's sessions")
	}
	n.draining.Store(true)
	err = n.announce(ctx, t)
	patience, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	// A request that was placed here before the others heard may still add one.
	for sessions := n.ownSessions(); err == nil && len(sessions) > 0; sessions = n.ownSessions() {
		var count int
		count, err = n.handOverAll(ctx, patience, t, sessions)
		moved += count
	}
	for name := range t.skipped {
		err = cmp.Or[error](err, agent.Errorf(agent.ErrConflict, "tenant %s has data here that cannot move, since its config is missing or refused", name))
	}
	if err != nil {
		n.draining.Store(false)
		_ = n.announce(t.ctx, t) // or else the next term does
		return moved, err
	}
	return moved, n.publishUsage(ctx, t, false)
}

func (n *node) ownSessions() (sessions []sessionKey) {
	for _, tenant := range n.system.Tenants() {
		ids, _ := tenant.Store.IDs()
		for _, id := range ids {
			sessions = append(sessions, sessionKey{tenant, id})
		}
	}
	return sessions
}

// handOverAll lets all turns come to their end at once, and moves a few sessions at a time.
func (n *node) handOverAll(ctx, patience context.Context, t *term, sessions []sessionKey) (int, error) {
	var moved atomic.Int64
	var failure atomic.Pointer[error]
	var group sync.WaitGroup
	slots := make(lock, transfers)
	for _, key := range sessions {
		group.Go(func() {
			if info, _ := key.tenant.Store.Session(key.id); !info.State.Dormant() {
				_ = key.tenant.AwaitPause(patience, key.id) // else its turn is cut short
			}
			err := slots.take(ctx)
			if err == nil {
				err = n.handOver(ctx, t, key, (*roll).heir)
				slots.release()
			} else {
				key.tenant.Resume(key.id)
			}
			switch {
			case err == nil:
				moved.Add(1)
			case key.tenant.Store.Has(key.id):
				err = fmt.Errorf("session %s: %w", key.id, err)
				failure.CompareAndSwap(nil, &err)
			}
		})
	}
	if group.Wait(); failure.Load() != nil {
		return int(moved.Load()), *failure.Load()
	}
	return int(moved.Load()), nil
}

// chooser picks the node for a session, if there is one.
type chooser func(*roll, sessionName) *seat

// handOver keeps this node's copy until another has restored the session. If the
// term ends meanwhile, the gate stays shut until reconcile knows whose it is.
func (n *node) handOver(ctx context.Context, t *term, key sessionKey, to chooser) error {
	n.shut(ctx, key)
	failure := key.tenant.Seal(t.ctx, key.id)
	return n.locked(t.ctx, key, func(r *replica) error {
		kept, err := true, error(nil)
		for try := 0; kept && err == nil && (failure == nil || try == 1 && errors.Is(failure, errDeclined)); try++ {
			r.blank = r.blank || try > 0 // the layers in the bucket may be damaged
			if failure = n.checkpoint(t, r, true); failure == nil {
				failure = cmp.Or(n.offer(ctx, key.name(), to), errNoHeir) // if it is still here
			}
			kept, err = n.reclaim(t, r)
		}
		if err != nil {
			t.end(err)
			return err
		}
		if err := n.settle(t, r, kept); err != nil || !kept {
			return err
		}
		return failure
	})
}

// reclaim undoes a release that nobody has taken up, and reports whether the
// session is still this node's.
func (n *node) reclaim(t *term, r *replica) (kept bool, err error) {
	released := r.known && r.record.Released
	if r.known = false; !released {
		if r.record, err = n.ownership(t.ctx, r.name()); err != nil {
			return false, err
		}
	}
	if r.record.Node == n.self.id && r.record.Released {
		c := change{session: r.name(), from: r.record, to: r.record}
		c.to.Released = false
		if r.record, r.known, err = n.commit(t, c); err == nil && !r.known && r.record.Node == n.self.id {
			err = errNoLease
		}
	}
	return r.record.Node == n.self.id || r.record.revision == 0 && !released, err
}

// offer has the session's heir take it. That node may begin to drain too, or fail.
func (n *node) offer(ctx context.Context, name sessionName, to chooser) (err error) {
	for deadline := time.Now().Add(2 * n.config.Lease); ; {
		if heir := to(n.members.Load(), name); heir == nil {
			err = errNoHeir
		} else if err = n.ask(ctx, heir, takePath+name.tenant+"/"+name.id); err == nil || errors.Is(err, errDeclined) {
			return err
		}
		if time.Now().After(deadline) || !pause(ctx, retryDelay) {
			return err
		}
	}
}

func (n *node) takeOnRequest(w http.ResponseWriter, r *http.Request) {
	t, err := n.current()
	if n.draining.Load() {
		err = errors.New("it is draining")
	}
	declined := false
	if err == nil {
		ctx, end := within(r.Context(), t.ctx)
		defer end(nil)
		var tenant *actors.Tenant
		if tenant, err = n.tenant(ctx, r.PathValue("tenant")); err == nil {
			err = n.takeOver(ctx, t, sessionKey{tenant, r.PathValue("session")})
		}
		_, unfit := errors.AsType[unrestorable](err)
		declined = ctx.Err() == nil && (unfit || tenant == nil)
	}
	if !errors.Is(err, mesh.ErrElsewhere) { // then a third has it
		answerPeer(w, err, declined)
	}
}
