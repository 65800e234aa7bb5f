package store

import (
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/failpoint"
)

const (
	// A steady trickle of events is committed once a pace, after a burst of
	// immediate commits: a commit costs the same for one event as for a hundred.
	pace  = 8 * time.Millisecond
	burst = 4
	// fullCommit is enough bytes to be worth a commit at once.
	fullCommit = 512 << 10
	retryDelay = 250 * time.Millisecond
)

// write is one atomic part of a group commit.
type write struct {
	tenant  *Tenant
	session string
	size    int
	urgent  bool
	// apply may run more than once, if the commit is retried.
	apply func(*tenantTx) error
	done  func(error)
}

// writer is the one goroutine that commits.
type writer struct {
	store   *Store
	arrived chan struct{}
	hurry   chan struct{}
	stopped chan struct{}

	mu       sync.Mutex
	queue    []write
	size     int
	urgent   bool
	stopping bool
	fairness fairness
	err      error
}

func startWriter(s *Store) *writer {
	w := &writer{store: s, arrived: make(chan struct{}, 1), hurry: make(chan struct{}, 1), stopped: make(chan struct{})}
	go w.run()
	return w
}

func (w *writer) submit(next write) {
	w.mu.Lock()
	if w.stopping {
		w.mu.Unlock()
		next.done(agent.ErrClosed)
		return
	}
	w.queue = append(w.queue, next)
	w.size += next.size
	if next.urgent {
		w.fairness.noteUrgent(next.tenant, time.Now())
	}
	w.urgent = w.urgent || next.urgent || w.size >= fullCommit
	w.signal(len(w.queue) == 1, w.urgent)
	w.mu.Unlock()
}

func (w *writer) signal(arrived, hurry bool) {
	if arrived {
		notify(w.arrived)
	}
	if hurry {
		notify(w.hurry)
	}
}

func notify(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

func (w *writer) stop() error {
	w.mu.Lock()
	w.stopping = true
	w.signal(true, true)
	w.mu.Unlock()
	<-w.stopped
	return w.failure()
}

func (w *writer) failure() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

func (w *writer) run() {
	defer close(w.stopped)
	paidUntil := time.Now() // of a token bucket for commits that are not urgent
	timer := time.NewTimer(0)
	defer timer.Stop()
	for range w.arrived {
		if wait := time.Until(paidUntil) - (burst-1)*pace; wait > 0 {
			timer.Reset(wait)
			select {
			case <-timer.C:
			case <-w.hurry:
			}
		}
		group, urgent, stopping := w.take()
		if len(group) == 0 && !stopping {
			timer.Reset(fairBurst / 2) // all that waits is over its tenant's share
			select {
			case <-timer.C:
			case <-w.hurry:
			}
			continue
		}
		if !urgent {
			if now := time.Now(); paidUntil.Before(now) {
				paidUntil = now
			}
			paidUntil = paidUntil.Add(pace)
		}
		err := w.commitUntilDone(group)
		for _, each := range group {
			each.done(err)
		}
		if stopping {
			return
		}
	}
}

// take empties the queue, but for the writes that fairness holds back.
func (w *writer) take() (group []write, urgent, stopping bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var held []write
	now := time.Now()
	group = w.queue[:0]
	for _, each := range w.queue {
		if w.stopping || w.fairness.admit(each, now) {
			group = append(group, each)
		} else {
			held = append(held, each)
		}
	}
	urgent, w.queue, w.size, w.urgent = w.urgent, held, 0, false
	select {
	case <-w.hurry:
	default:
	}
	w.signal(len(held) > 0, false)
	return group, urgent, w.stopping
}

// commitUntilDone retries until the commit succeeds or the store is closed.
// Nothing can be skipped: later writes build on it.
func (w *writer) commitUntilDone(group []write) error {
	for len(group) > 0 {
		w.mu.Lock()
		failed, stopping := w.err, w.stopping
		w.mu.Unlock()
		if failed != nil && stopping {
			return failed
		}
		var err error
		if cause := guarded(func() error { return w.commit(group) }); cause != nil {
			err = agent.Errorf(agent.ErrStorage, "cannot write to the store: %v", cause)
		}
		w.mu.Lock()
		w.err = err
		w.mu.Unlock()
		switch {
		case err == nil && failed != nil:
			w.store.log.Info("the store is writable again")
			fallthrough
		case err == nil:
			return nil
		case failed == nil:
			w.store.log.Error("work is held until the store can be written", "error", err)
		}
		time.Sleep(retryDelay)
	}
	return w.failure()
}

func (w *writer) commit(group []write) error {
	failpoint.Reach(failpoint.BeforeCommit)
	open := map[*Tenant]*tenantTx{}
	err := w.store.db.Update(func(tx *bolt.Tx) (err error) {
		for _, each := range group {
			t := open[each.tenant]
			if t == nil {
				if t, err = each.tenant.begin(tx); err != nil {
					return err
				}
				open[each.tenant] = t
			}
			if t.touched[each.session] == nil {
				t.touched[each.session] = nil
			}
			if err := each.apply(t); err != nil {
				return err
			}
		}
		for _, t := range open {
			if t.appended() >= maxRecent {
				if err := t.flushIndex(); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	failpoint.Reach(failpoint.AfterCommit)
	for _, t := range open {
		t.publish()
	}
	return nil
}

// tenantTx is a tenant's share of a commit.
type tenantTx struct {
	*bolt.Bucket
	tenant  *Tenant
	touched map[string][]handedBatch
	added   []sessionEntry // batches that are in neither index yet
	flushed bool           // the recent index has been written out
}

func (t *Tenant) begin(tx *bolt.Tx) (*tenantTx, error) {
	bucket := t.bucket(tx)
	if bucket == nil {
		var err error
		if bucket, err = tx.Bucket(tenantsBucket).CreateBucket([]byte(t.Name)); err != nil {
			return nil, err
		}
		for _, name := range tenantBuckets {
			if _, err := bucket.CreateBucket(name); err != nil {
				return nil, err
			}
		}
	}
	return &tenantTx{Bucket: bucket, tenant: t, touched: map[string][]handedBatch{}}, nil
}

func (t *tenantTx) in(name []byte) *bolt.Bucket { return t.Bucket.Bucket(name) }

// update commits one write and waits for it.
func (t *Tenant) update(session string, apply func(*tenantTx) error) error {
	if err := t.store.Err(); err != nil {
		return err
	}
	done := make(chan error, 1)
	t.store.writer.submit(write{tenant: t, session: session, urgent: true, apply: apply, done: func(err error) { done <- err }})
	return <-done
}
