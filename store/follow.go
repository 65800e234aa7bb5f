package store

import (
	"sync"

	"github.com/drover-runtime/drover/agent"
)

// maxHanded bounds what waits in memory for one Follower.
const maxHanded = 16 << 10

// Follower reads one session's journal in order. Once it has caught up, commits
// hand it their batches, which spares it a transaction for each. If it falls
// behind, it goes back to the file.
type Follower struct {
	tenant  *Tenant
	session string
	after   uint64

	mu     sync.Mutex
	handed []handedBatch
	size   int
	// current means that handed has all that was committed since the file was last read.
	current  bool
	caughtUp bool
}

type handedBatch struct {
	number uint64
	value  []byte
}

// Follow starts after a sequence number. Call Stop when done.
func (t *Tenant) Follow(session string, after uint64) *Follower {
	f := &Follower{tenant: t, session: session, after: after}
	t.watchers.mu.Lock()
	defer t.watchers.mu.Unlock()
	addTo(&t.watchers.followers, session, f)
	return f
}

// Stop ends the handing over.
func (f *Follower) Stop() {
	w := &f.tenant.watchers
	w.mu.Lock()
	defer w.mu.Unlock()
	removeFrom(w.followers, f.session, f)
}

// hand takes a commit's batches. One with none may have deleted the session.
func (f *Follower) hand(batches []handedBatch) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, batch := range batches {
		f.size += len(batch.value)
	}
	if f.current = f.current && len(batches) > 0 && f.size <= maxHanded; f.current {
		f.handed = append(f.handed, batches...)
	} else {
		f.handed = nil
	}
}

// Read appends some of the next events, and none if there are no more for now.
func (f *Follower) Read(events []agent.Event) (_ []agent.Event, err error) {
	f.mu.Lock()
	handed, fromMemory := f.handed, f.current && f.caughtUp
	f.handed, f.size, f.current = nil, 0, true
	f.mu.Unlock()
	before := len(events)
	if !fromMemory {
		events, err = f.tenant.Read(events, f.session, f.after)
		f.caughtUp, handed = err == nil && len(events) == before, nil
	}
	for i := 0; err == nil && i < len(handed); i++ {
		var b batch
		if b, err = decodeBatch(handed[i].value); err == nil {
			events, err = b.appendAfter(events, handed[i].number, f.after)
		}
	}
	f.after += uint64(len(events) - before)
	return events, err
}
