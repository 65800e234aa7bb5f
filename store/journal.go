package store

import (
	bolt "go.etcd.io/bbolt"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/cursor"
)

// readBytes is about how much one read returns. It keeps transactions short.
const readBytes = 256 << 10

var (
	trimmedMark    = []byte("trimmed")     // the newest batch that retention has dropped
	trimmedSeqMark = []byte("trimmed_seq") // the last sequence number in that batch
	dropsMark      = []byte("drops")       // how many batches it has dropped
)

// streamEpoch is a batch's epoch in the tenant's stream. Retention leaves some
// batches behind among those that it drops. A reader from the start may step over
// the gaps between them, but one from before a gap was made may not, so their
// cursors are good only until the next drop.
func streamEpoch(b *bolt.Bucket, n uint64, epoch uint32) uint32 {
	if n < markOf(b, trimmedMark) {
		return epoch + uint32(markOf(b, dropsMark))
	}
	return epoch
}

func expired(why string) error {
	return agent.Errorf(agent.ErrCursorExpired, "the cursor has expired: %s; read again from the start", why)
}

// Seek checks a cursor against a session's journal, and returns the sequence
// number to read after.
func (t *Tenant) Seek(session string, from agent.Cursor) (after uint64, err error) {
	at := cursor.Locate(from)
	err = errNoSession(session)
	viewErr := t.viewSession(session, func(b *bolt.Bucket, index sessionIndex) error {
		if b.Bucket(sessionsBucket).Get([]byte(session)) == nil {
			return nil
		}
		if err = nil; !from.IsZero() {
			err = expired("it is not from this session's history")
		}
		for entry := range index.from(at.Seq) {
			batch, batchErr := index.batch(entry)
			sameEpoch := at.Epoch == batch.epoch || at.Epoch == streamEpoch(b, entry.batch, batch.epoch)
			switch {
			case batchErr != nil:
				return batchErr
			case from.IsZero():
				after = batch.first - 1
			case batch.first > at.Seq+1:
				err = expired("the events after it were dropped")
			case at.Seq > 0 && (batch.first > at.Seq || sameEpoch):
				after, err = at.Seq, nil
			}
			break
		}
		return nil
	})
	if viewErr != nil {
		return 0, viewErr
	}
	return after, err
}

// Read appends some of a session's events with a Seq above after, and none if
// there are no more for now.
func (t *Tenant) Read(events []agent.Event, session string, after uint64) ([]agent.Event, error) {
	size := 0
	err := t.viewSession(session, func(b *bolt.Bucket, index sessionIndex) error {
		for entry := range index.from(after + 1) {
			batch, err := index.batch(entry)
			if err != nil {
				return err
			}
			if size == 0 && batch.first > after+1 {
				return expired("the events after it were dropped")
			}
			if events, err = batch.appendAfter(events, entry.batch, after); err != nil {
				return err
			}
			if size += len(batch.events); size >= readBytes {
				break
			}
		}
		if size == 0 && b.Bucket(sessionsBucket).Get([]byte(session)) == nil {
			return errNoSession(session)
		}
		return nil
	})
	return events, err
}

// ReadAll appends some of the events of all the tenant's sessions that were
// committed after a cursor, and none if there are no more for now.
func (t *Tenant) ReadAll(events []agent.Event, from agent.Cursor) ([]agent.Event, error) {
	return t.readLog(events, from, true)
}

// ReadOwn is ReadAll without the events that sessions arrived with.
func (t *Tenant) ReadOwn(events []agent.Event, from agent.Cursor) ([]agent.Event, error) {
	return t.readLog(events, from, false)
}

func (t *Tenant) readLog(events []agent.Event, from agent.Cursor, arrived bool) ([]agent.Event, error) {
	at, checked := cursor.Locate(from), from.IsZero()
	err := t.view(func(b *bolt.Bucket) error {
		log := b.Bucket(logBucket)
		if at.Batch > log.Sequence() {
			return nil
		}
		trimmed := markOf(b, trimmedMark)
		if !from.IsZero() && (at.Batch < trimmed && log.Get(number(at.Batch)) == nil || at.Batch == trimmed && at.Seq < markOf(b, trimmedSeqMark)) {
			return expired("the events after it were dropped")
		}
		checked = true
		size, c := 0, log.Cursor()
		for key, value := c.Seek(number(at.Batch)); key != nil && size < readBytes; key, value = c.Next() {
			batch, err := decodeBatch(value)
			if err != nil {
				return err
			}
			if batch.offset == arrivedOffset && !arrived {
				continue
			}
			if toNumber(key) < trimmed {
				batch.epoch = streamEpoch(b, toNumber(key), batch.epoch)
			}
			after := uint64(0)
			if toNumber(key) == at.Batch {
				if after, checked = at.Seq, batch.epoch == at.Epoch && batch.first <= at.Seq && at.Seq <= batch.last(); !checked {
					return nil
				}
			} else {
				size += len(value)
			}
			if events, err = batch.appendAfter(events, toNumber(key), after); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && !checked {
		err = expired("it is not from this history, or events after it were dropped")
	}
	return events, err
}

// Latest returns the cursor after the session's newest event, or with an empty
// ID, after the tenant's.
func (t *Tenant) Latest(session string) (latest agent.Cursor, err error) {
	err = t.viewSession(session, func(b *bolt.Bucket, index sessionIndex) error {
		entry := index.newest()
		if session == "" {
			key, _ := b.Bucket(logBucket).Cursor().Last()
			entry.batch = toNumber(key)
		}
		if entry.batch == 0 {
			return nil
		}
		batch, err := index.batch(entry)
		if session == "" {
			batch.epoch = streamEpoch(b, entry.batch, batch.epoch)
		}
		latest = cursor.At(cursor.Position{Epoch: batch.epoch, Seq: batch.last(), Batch: entry.batch})
		return err
	})
	return latest, err
}
