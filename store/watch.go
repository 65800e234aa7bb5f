package store

import "sync"

// watchers wakes readers after a commit. They then read from the store, so a
// slow one costs no memory and holds nobody up.
type watchers struct {
	mu      sync.Mutex
	waiting map[string]map[chan struct{}]struct{} // by session; "" for all
}

// Watch returns a channel that has a value whenever a commit has touched the
// session since it was last read; with an empty ID, any of the tenant's. Call
// stop when done.
func (t *Tenant) Watch(session string) (changed <-chan struct{}, stop func()) {
	w, signal := &t.watchers, make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting == nil {
		w.waiting = map[string]map[chan struct{}]struct{}{}
	}
	if w.waiting[session] == nil {
		w.waiting[session] = map[chan struct{}]struct{}{}
	}
	w.waiting[session][signal] = struct{}{}
	return signal, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(w.waiting[session], signal); len(w.waiting[session]) == 0 {
			delete(w.waiting, session)
		}
	}
}

func (w *watchers) wake(sessions map[string]bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for session := range sessions {
		signalAll(w.waiting[session])
	}
	signalAll(w.waiting[""])
}

func (w *watchers) wakeAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, signals := range w.waiting {
		signalAll(signals)
	}
}

func signalAll(signals map[chan struct{}]struct{}) {
	for signal := range signals {
		notify(signal)
	}
}
