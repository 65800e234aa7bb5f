package store

import "sync"

// watchers wakes readers after a commit. They then read from the store, so a
// slow one costs no memory and holds nobody up.
type watchers struct {
	mu        sync.Mutex
	waiting   map[string]map[chan struct{}]struct{} // by session; "" for all
	followers map[string]map[*Follower]struct{}
}

// Watch returns a channel that has a value whenever a commit has touched the
// session since it was last read; with an empty ID, any of the tenant's. Call
// stop when done.
func (t *Tenant) Watch(session string) (changed <-chan struct{}, stop func()) {
	w, signal := &t.watchers, make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	addTo(&w.waiting, session, signal)
	return signal, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		removeFrom(w.waiting, session, signal)
	}
}

func addTo[T comparable](sets *map[string]map[T]struct{}, session string, member T) {
	if *sets == nil {
		*sets = map[string]map[T]struct{}{}
	}
	if (*sets)[session] == nil {
		(*sets)[session] = map[T]struct{}{}
	}
	(*sets)[session][member] = struct{}{}
}

func removeFrom[T comparable](sets map[string]map[T]struct{}, session string, member T) {
	if delete(sets[session], member); len(sets[session]) == 0 {
		delete(sets, session)
	}
}

// wake takes the sessions that a commit touched, with their new batches.
func (w *watchers) wake(sessions map[string][]handedBatch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for session, batches := range sessions {
		for follower := range w.followers[session] {
			follower.hand(batches)
		}
		signalAll(w.waiting[session])
	}
	signalAll(w.waiting[""])
}

func (w *watchers) wakeAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, followers := range w.followers {
		for follower := range followers {
			follower.hand(nil)
		}
	}
	for _, signals := range w.waiting {
		signalAll(signals)
	}
}

func signalAll(signals map[chan struct{}]struct{}) {
	for signal := range signals {
		notify(signal)
	}
}
