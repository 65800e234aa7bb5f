package store

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/crc32"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

// Tenant is one tenant's part of the store.
type Tenant struct {
	Name string

	store    *Store
	watchers watchers
	// paidUntil is the writer's, for fairness.
	paidUntil time.Time
	// trimming is held from choosing what to drop until it is dropped.
	trimming sync.Mutex
	// arriving has the sessions that are being admitted, and arrivals counts them.
	arriving sync.Map
	arrivals atomic.Uint32

	// mu guards recent, and is held while a reader opens its transaction, so
	// that the two agree.
	mu     sync.RWMutex
	recent recentIndex
}

func newTenant(s *Store, name string) *Tenant {
	return &Tenant{Name: name, store: s, recent: recentIndex{bySession: map[string][]indexEntry{}}}
}

func (t *Tenant) bucket(tx *bolt.Tx) *bolt.Bucket {
	return tx.Bucket(tenantsBucket).Bucket([]byte(t.Name))
}

// epoch differs between sessions, between openings of the store, and after each
// arrival. A cursor from a history that was lost, as with a node, then matches nothing.
func (t *Tenant) epoch(session string) uint32 {
	return crc32.Update(t.store.epoch+t.arrivals.Load(), crc32.IEEETable, []byte(session))
}

// view reads the tenant's bucket. It does not call read if there is none yet.
func (t *Tenant) view(read func(*bolt.Bucket) error) error {
	return t.viewWith(func() {}, read)
}

// viewWith is view with a look at the recent index as of the same moment.
func (t *Tenant) viewWith(look func(), read func(*bolt.Bucket) error) error {
	t.mu.RLock()
	look()
	tx, err := t.store.db.Begin(false)
	t.mu.RUnlock()
	if err != nil {
		return orClosed(err)
	}
	defer tx.Rollback() //nolint:errcheck // cannot fail for an open read transaction
	return guarded(func() error {
		if bucket := t.bucket(tx); bucket != nil {
			return read(bucket)
		}
		return nil
	})
}

func orClosed(err error) error {
	if errors.Is(err, bolterrors.ErrDatabaseNotOpen) {
		return agent.ErrClosed
	}
	return err
}

// guarded turns the panics and memory faults of a damaged file into errors.
func guarded(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = agent.Errorf(agent.ErrDamaged, "the store is damaged: %v", cause)
		}
	}()
	return use()
}

// get decodes one record, or returns ErrNotFound naming what it is.
func get[T any](t *Tenant, bucket, key []byte, what string) (record T, err error) {
	found := false
	err = t.view(func(b *bolt.Bucket) error {
		value := b.Bucket(bucket).Get(key)
		if found = value != nil; !found {
			return nil
		}
		return decode(value, &record)
	})
	if err == nil && !found {
		err = agent.Errorf(agent.ErrNotFound, "there is no %.100s", what)
	}
	return record, err
}

// decode reads a record's public JSON, which is its first line.
func decode(value []byte, record any) error {
	public, _, _ := bytes.Cut(value, []byte{'\n'})
	if err := codec.Unmarshal(public, record); err != nil {
		return fmt.Errorf("%w: %w", agent.ErrDamaged, err)
	}
	return nil
}

// listing is how to page through the records of a bucket, by an index or by
// their own keys.
type listing[T any] struct {
	records []byte
	// index holds prefix followed by a record's key. Without it, the records'
	// own keys start with prefix.
	index, prefix []byte
	// from and until bound what follows the prefix; until is exclusive.
	from, until []byte
	keep        func(T) bool
	// mayKeep spares the decoding of a record that keep would not take.
	mayKeep func(key, value []byte) bool
	// reverse starts at the end. It takes no bounds.
	reverse bool
}

// maxPageBytes ends a page of large records early.
const maxPageBytes = 16 << 20

var pageToken = base64.RawURLEncoding

func (l listing[T]) page(t *Tenant, paging agent.Paging) (agent.Page[T], error) {
	page := agent.Page[T]{Items: []T{}}
	from := l.from
	if l.reverse {
		from = []byte{0xff}
	}
	if paging.After != "" {
		after, err := pageToken.DecodeString(paging.After)
		if err != nil {
			return page, agent.Errorf(agent.ErrInvalid, "%.40q is not a page token", paging.After)
		}
		if from = after; !l.reverse {
			from = append(after, 0)
		}
	}
	err := t.view(func(b *bolt.Bucket) error {
		records := b.Bucket(l.records)
		keys := records.Cursor()
		if l.index != nil {
			keys = b.Bucket(l.index).Cursor()
		}
		var last []byte
		size := 0
		key, value := keys.Seek(append(bytes.Clone(l.prefix), from...))
		step := keys.Next
		if l.reverse {
			if step = keys.Prev; key == nil {
				key, value = keys.Last()
			} else {
				key, value = step()
			}
		}
		for ; key != nil && bytes.HasPrefix(key, l.prefix); key, value = step() {
			key = key[len(l.prefix):]
			if l.until != nil && bytes.Compare(key, l.until) >= 0 {
				break
			}
			if len(page.Items) == paging.Size() || size > maxPageBytes {
				page.Next = pageToken.EncodeToString(last)
				break
			}
			if l.index != nil {
				value = records.Get(key)
			}
			if l.mayKeep != nil && !l.mayKeep(key, value) {
				continue
			}
			var record T
			if err := decode(value, &record); err != nil {
				return err
			}
			if last = key; l.keep == nil || l.keep(record) {
				page.Items = append(page.Items, record)
				size += len(value)
			}
		}
		return nil
	})
	return page, err
}

// deletePrefix removes the keys that start with prefix, calling each first.
func deletePrefix(b *bolt.Bucket, prefix []byte, each func(key, value []byte) error) error {
	var keys [][]byte
	err := scan(b, prefix, func(key, value []byte) error {
		if keys = append(keys, slices.Concat(prefix, key)); each == nil {
			return nil
		}
		return each(key, value)
	})
	if err != nil {
		return err
	}
	for _, key := range keys {
		if err := b.Delete(key); err != nil {
			return err
		}
	}
	return nil
}
