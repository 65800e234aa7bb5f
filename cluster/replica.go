package cluster

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/portable"
)

const (
	retryDelay = 200 * time.Millisecond
	// restTime is how long a session without a process keeps its replica.
	restTime = 30 * time.Second
)

// replica is a node's knowledge of one session's copy in the bucket.
type replica struct {
	sessionKey
	progress signal

	// lock is held for a checkpoint, a move or a deletion, and guards these.
	lock   lock
	known  bool
	record ownership
	files  *portable.Tracker
	// blank means that files says nothing of the record's layers.
	blank bool
	// objects starts the names of its layers, until it has a record.
	objects string
	// notes are what the last checkpoint left out.
	notes []string
	// arrived means that its journal was stored after the era of its move began, so
	// another must begin.
	arrived bool

	// The node's mu guards the rest.
	users    int
	lastUsed time.Time
	// wanted and sent are numbers of the session's changes.
	wanted, sent     uint64
	working, merging bool
	// enlisting means that the session is new, and may be refused.
	enlisting bool
	// fate is why it will have no more checkpoints.
	fate error
}

// use returns a session's replica, which stays until done is called.
func (n *node) use(key sessionKey) (r *replica, done func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if r = n.replicas[key]; r == nil {
		r = &replica{sessionKey: key, lock: newLock()}
		n.replicas[key] = r
	}
	r.users++
	return r, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		r.users--
		r.lastUsed = time.Now()
	}
}

// locked runs work with the lock of a session's replica.
func (n *node) locked(ctx context.Context, key sessionKey, work func(*replica) error) error {
	for {
		r, done := n.use(key)
		err := r.lock.take(ctx)
		if err != nil {
			done()
			return err
		}
		n.mu.Lock()
		over := r.fate != nil
		n.mu.Unlock()
		if !over {
			err = work(r)
		}
		r.lock.release()
		if done(); !over {
			return err
		}
	}
}

// end drops a replica, whose lock is held, since its session has left this node.
func (n *node) end(r *replica, fate error) {
	r.forgetFiles()
	n.mu.Lock()
	r.fate = fate
	delete(n.replicas, r.sessionKey)
	n.mu.Unlock()
	r.progress.notify()
}

func (r *replica) forgetFiles() {
	if r.files != nil {
		r.files.Close()
		r.files = nil
	}
}

// retire drops the replicas that have been unused for so long and have no process,
// or with no time, all. Each leaves its index of files for the next.
func (n *node) retire(unused time.Duration) {
	var idle []*replica
	n.mu.Lock()
	for _, r := range n.replicas {
		if r.users == 0 && time.Since(r.lastUsed) >= unused {
			idle = append(idle, r)
		}
	}
	n.mu.Unlock()
	for _, r := range idle {
		info, err := r.tenant.Store.Session(r.id)
		n.mu.Lock()
		rests := r.users == 0 && n.replicas[r.sessionKey] == r && (unused == 0 || info.PID == 0)
		if rests {
			delete(n.replicas, r.sessionKey)
		}
		n.mu.Unlock()
		if rests && err == nil && r.known && !r.blank && r.files != nil {
			_ = r.files.Save(r.record.head()) // without it, the next checkpoint is whole
		}
		if rests {
			r.forgetFiles()
		}
	}
}

func (n *node) Changed(t *actors.Tenant, id string) {
	n.background(func() { _ = n.Secure(n.ctx, t, id) }) // the checkpoint logs its own failures
}

func (n *node) Enlist(ctx context.Context, t *actors.Tenant, id string) error {
	r, done := n.use(sessionKey{t, id})
	defer done()
	n.mu.Lock()
	r.enlisting = true
	n.mu.Unlock()
	return n.Secure(ctx, t, id)
}

// Import admits a session only if the cluster has none with its ID, and keeps
// requests from it until the cluster has this one.
func (n *node) Import(ctx context.Context, t *actors.Tenant, id string, admit func() error) error {
	key := sessionKey{t, id}
	err := n.locked(ctx, key, func(r *replica) error {
		if o, err := n.ownership(ctx, key.name()); err != nil || o.revision != 0 || t.Store.Has(id) {
			return cmp.Or(err, errTaken(id))
		}
		n.shut(ctx, key)
		n.mu.Lock()
		r.enlisting, r.known = true, false
		n.mu.Unlock()
		err := admit()
		if err != nil {
			n.reopen(key)
		}
		return err
	})
	if err != nil {
		return err
	}
	defer n.reopen(key)
	return n.Secure(ctx, t, id)
}

func errTaken(id string) error {
	return agent.Errorf(agent.ErrConflict, "the cluster has session %s already; delete it first, or fork it for a copy", id)
}

var errLeft = unavailable("the session has left this node")

func (n *node) Secure(ctx context.Context, t *actors.Tenant, id string) error {
	r, done := n.use(sessionKey{t, id})
	defer done()
	need, err := t.Store.Unsent(id)
	if err != nil {
		return err
	}
	if !t.Store.Has(id) { // then it has nothing unsent either
		n.mu.Lock()
		defer n.mu.Unlock()
		return cmp.Or(r.fate, errLeft)
	}
	return r.progress.until(ctx, func() (bool, error) {
		n.mu.Lock()
		defer n.mu.Unlock()
		switch {
		case r.sent >= need || r.fate != nil:
			return true, r.fate
		case n.ctx.Err() != nil:
			return false, errNoLease
		}
		if r.wanted = max(r.wanted, need); !r.working {
			r.working = true
			r.users++
			n.work.Go(func() { n.keepUp(r) })
		}
		return false, nil
	})
}

// keepUp makes checkpoints until all that is wanted is in one.
func (n *node) keepUp(r *replica) {
	defer r.progress.notify()
	for delay := retryDelay; ; {
		n.mu.Lock()
		if r.sent >= r.wanted || r.fate != nil || n.ctx.Err() != nil {
			r.working, r.lastUsed = false, time.Now()
			r.users--
			n.mu.Unlock()
			return
		}
		n.mu.Unlock()
		t, err := n.awaitTerm(n.ctx)
		if err == nil {
			err = n.catchUp(t, r)
		}
		if err != nil && n.ctx.Err() == nil {
			n.log.Warn("a checkpoint has failed, and is tried again", "tenant", r.tenant.Store.Name, "session", r.id, "error", err)
			pause(n.ctx, delay)
			delay = min(2*delay, 5*time.Second)
		}
	}
}

func (n *node) catchUp(t *term, r *replica) error {
	if err := r.lock.take(t.ctx); err != nil {
		return err
	}
	defer r.lock.release()
	n.mu.Lock()
	needed := r.sent < r.wanted && r.fate == nil
	n.mu.Unlock()
	if !needed {
		return nil
	}
	if !r.tenant.Store.Has(r.id) || r.tenant.Err() != nil {
		n.end(r, errLeft)
		return nil
	}
	err := n.checkpoint(t, r, false)
	if refused, ok := errors.AsType[refusal](err); ok {
		if err = r.tenant.Forget(t.ctx, r.id); err == nil {
			n.end(r, refused.error)
		}
	}
	return err
}
