package store

import (
	"bytes"
	"cmp"
	"errors"
	"iter"
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// The log holds all of a tenant's batches in commit order, which is the cheapest
// way to write them. The index finds one session's. Updating it in every commit
// would dirty a page for each session, so new entries stay in memory and are
// written in bulk; Open rebuilds them from the end of the log.

const maxRecent = 4096

var (
	indexedMark = []byte("indexed") // the last batch that the index on disk covers
	bytesMark   = []byte("bytes")   // the size of the batches that it covers
)

type indexEntry struct{ last, batch uint64 }

type sessionEntry struct {
	session string
	indexEntry
}

type recentIndex struct {
	bySession map[string][]indexEntry
	count     int
	through   uint64 // the newest batch added
}

func (r *recentIndex) add(entry sessionEntry) {
	r.bySession[entry.session] = append(r.bySession[entry.session], entry.indexEntry)
	r.count++
	r.through = entry.batch
}

func markOf(b *bolt.Bucket, mark []byte) uint64 { return toNumber(b.Bucket(marksBucket).Get(mark)) }

func indexedThrough(b *bolt.Bucket) uint64 { return markOf(b, indexedMark) }

// logBytes returns the size of all of a tenant's batches.
func logBytes(b *bolt.Bucket) uint64 {
	size, c := markOf(b, bytesMark), b.Bucket(logBucket).Cursor()
	for key, value := c.Seek(number(indexedThrough(b) + 1)); key != nil; key, value = c.Next() {
		size += uint64(len(value))
	}
	return size
}

// dropBatch removes a batch that the index on disk covers, but not its entry there.
func (t *tenantTx) dropBatch(key []byte) error {
	return errors.Join(t.add(bytesMark, -int64(len(t.in(logBucket).Get(key)))), t.in(logBucket).Delete(key))
}

// scanLog gives the entries of the batches after a given one.
func scanLog(b *bolt.Bucket, after uint64, each func(sessionEntry)) error {
	log := b.Bucket(logBucket)
	if log.Sequence() <= after {
		return nil
	}
	c := log.Cursor()
	for key, value := c.Seek(number(after + 1)); key != nil; key, value = c.Next() {
		batch, err := decodeBatch(value)
		if err != nil {
			return err
		}
		each(sessionEntry{batch.session, indexEntry{batch.last(), toNumber(key)}})
	}
	return nil
}

func (t *Tenant) load(tx *bolt.Tx) error {
	return scanLog(t.bucket(tx), indexedThrough(t.bucket(tx)), t.recent.add)
}

func (t *tenantTx) appendBatch(session string, last uint64, value []byte) error {
	log := t.in(logBucket)
	log.FillPercent = 1 // it only grows at the end
	n, err := log.NextSequence()
	if err != nil {
		return err
	}
	t.added = append(t.added, sessionEntry{session, indexEntry{last, n}})
	t.touched[session] = append(t.touched[session], handedBatch{n, value})
	return log.Put(number(n), value)
}

// appended counts the batches that the index on disk lacks. Only the writer
// changes the recent index, so it reads it without the lock.
func (t *tenantTx) appended() int {
	if t.flushed {
		return len(t.added)
	}
	return len(t.added) + t.tenant.recent.count
}

func (t *tenantTx) flushIndex() error {
	if t.appended() == 0 {
		return nil
	}
	index := t.in(indexBucket)
	index.FillPercent = 0.9
	var entries []sessionEntry
	if recent := t.tenant.recent.bySession; !t.flushed {
		for _, session := range slices.Sorted(maps.Keys(recent)) {
			for _, entry := range recent[session] {
				entries = append(entries, sessionEntry{session, entry})
			}
		}
	}
	for _, entry := range append(entries, t.added...) {
		if err := index.Put(numbered(entry.session, entry.last), number(entry.batch)); err != nil {
			return err
		}
	}
	t.added, t.flushed = nil, true
	marks, size := t.in(marksBucket), logBytes(t.Bucket)
	return errors.Join(marks.Put(bytesMark, number(size)), marks.Put(indexedMark, number(t.in(logBucket).Sequence())))
}

// publish brings the recent index up to a commit, and wakes its readers.
func (t *tenantTx) publish() {
	tenant := t.tenant
	tenant.mu.Lock()
	if t.flushed {
		tenant.recent = recentIndex{bySession: map[string][]indexEntry{}}
	}
	for _, entry := range t.added {
		tenant.recent.add(entry)
	}
	tenant.mu.Unlock()
	tenant.watchers.wake(t.touched)
}

// viewSession is view with the index of one session.
func (t *Tenant) viewSession(session string, read func(b *bolt.Bucket, index sessionIndex) error) error {
	var recent []indexEntry
	var through uint64
	look := func() { recent, through = slices.Clip(t.recent.bySession[session]), t.recent.through }
	return t.viewWith(look, func(b *bolt.Bucket) error {
		// Between a commit and its publish, the disk is ahead of memory.
		indexed := indexedThrough(b)
		for len(recent) > 0 && recent[0].batch <= indexed {
			recent = recent[1:]
		}
		err := scanLog(b, max(indexed, through), func(entry sessionEntry) {
			if entry.session == session {
				recent = append(recent, entry.indexEntry)
			}
		})
		if err != nil {
			return err
		}
		return read(b, sessionIndex{b, session, recent})
	})
}

// sessionIndex is one session's entries, on disk and then in memory.
type sessionIndex struct {
	tenant  *bolt.Bucket
	session string
	recent  []indexEntry
}

// from yields the entries, starting with the first that ends at or after seq.
func (s sessionIndex) from(seq uint64) iter.Seq[indexEntry] {
	return func(yield func(indexEntry) bool) {
		start, _ := slices.BinarySearchFunc(s.recent, seq, func(e indexEntry, seq uint64) int { return cmp.Compare(e.last, seq) })
		if start == 0 {
			owner, c := prefix(s.session), s.tenant.Bucket(indexBucket).Cursor()
			for key, value := c.Seek(numbered(s.session, seq)); bytes.HasPrefix(key, owner); key, value = c.Next() {
				if !yield(indexEntry{toNumber(key), toNumber(value)}) {
					return
				}
			}
		}
		for _, entry := range s.recent[start:] {
			if !yield(entry) {
				return
			}
		}
	}
}

// newest returns the last entry, or the zero one.
func (s sessionIndex) newest() indexEntry {
	if len(s.recent) > 0 {
		return s.recent[len(s.recent)-1]
	}
	c := s.tenant.Bucket(indexBucket).Cursor()
	var key, value []byte
	if beyond, _ := c.Seek(numbered(s.session, ^uint64(0))); beyond == nil {
		key, value = c.Last()
	} else {
		key, value = c.Prev()
	}
	if !bytes.HasPrefix(key, prefix(s.session)) {
		return indexEntry{}
	}
	return indexEntry{toNumber(key), toNumber(value)}
}

func (s sessionIndex) batch(entry indexEntry) (batch, error) {
	return decodeBatch(s.tenant.Bucket(logBucket).Get(number(entry.batch)))
}
