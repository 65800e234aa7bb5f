// Package store keeps sessions, their journals, approvals and the audit log in
// one bbolt file, with one group commit for all sessions.
//
// Each tenant has a bucket of its own, so nothing can be read across tenants.
// docs/storage.md describes the format.
package store

import (
	"encoding/binary"
	"errors"
	"log/slog"
	"sync"

	bolt "go.etcd.io/bbolt"
)

// Format is the version of the layout that this release reads and writes.
const Format = 1

// FileName is the store's file in the data directory.
const FileName = "drover.db"

var (
	metaBucket    = []byte("meta")
	tenantsBucket = []byte("tenants")
	formatKey     = []byte("format")
	closedKey     = []byte("closed") // the transaction that Close last made
)

// A tenant's buckets.
var (
	sessionsBucket   = []byte("sessions")   // session → public JSON, newline, private JSON
	statesBucket     = []byte("states")     // state/session
	turnsBucket      = []byte("turns")      // session/turn → JSON
	promptsBucket    = []byte("prompts")    // session/turn → JSON, until the turn ends
	keysBucket       = []byte("keys")       // session/idempotency key → JSON
	logBucket        = []byte("log")        // batch number → batch of events
	indexBucket      = []byte("index")      // session/last sequence number → batch number
	approvalsBucket  = []byte("approvals")  // approval → JSON
	inboxBucket      = []byte("inbox")      // session/approval
	pendingBucket    = []byte("pending")    // approval
	stagedBucket     = []byte("staged")     // session/number → JSON, until the review is over
	grantsBucket     = []byte("grants")     // grant → JSON
	auditBucket      = []byte("audit")      // time → JSON, newline, its owners in audit_by
	auditByBucket    = []byte("audit_by")   // session or tool, /time
	runsBucket       = []byte("runs")       // session/run → JSON
	iterationsBucket = []byte("iterations") // session/run/number → JSON
	savedBucket      = []byte("saved")      // saved session → session, and session/saved session
	usageBucket      = []byte("usage")      // day → JSON
	marksBucket      = []byte("marks")      // counters, watermarks, and in a cluster the unsent changes
)

var tenantBuckets = [][]byte{
	sessionsBucket, statesBucket, turnsBucket, promptsBucket, keysBucket, logBucket, indexBucket,
	approvalsBucket, inboxBucket, pendingBucket, stagedBucket, grantsBucket, auditBucket, auditByBucket, marksBucket,
	runsBucket, iterationsBucket, savedBucket, usageBucket,
}

// Store is an open data directory. It is safe for concurrent use.
type Store struct {
	db     *bolt.DB
	log    *slog.Logger
	epoch  uint32
	writer *writer

	keepsUnsent bool

	mu      sync.Mutex
	tenants map[string]*Tenant
}

// Close commits what was submitted and closes the file.
func (s *Store) Close() error {
	err := s.writer.stop()
	if err == nil {
		err = guarded(func() error { return seal(s.db) })
	}
	err = errors.Join(err, s.db.Close())
	// Last, so that a woken reader finds the store closed.
	for _, tenant := range s.Tenants() {
		tenant.watchers.wakeAll()
	}
	return err
}

// seal spares the next Open a scan of the whole file.
func seal(db *bolt.DB) error {
	db.NoFreelistSync = false
	return db.Update(func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(closedKey, number(uint64(tx.ID()))) })
}

// Err returns ErrStorage while commits are failing. They are retried until
// they succeed.
func (s *Store) Err() error { return s.writer.failure() }

// Tenant returns a tenant's part of the store, which comes to be on first write.
func (s *Store) Tenant(name string) *Tenant {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tenants[name] == nil {
		s.tenants[name] = newTenant(s, name)
	}
	return s.tenants[name]
}

// Tenants returns the tenants that have data or have been asked for.
func (s *Store) Tenants() []*Tenant {
	s.mu.Lock()
	defer s.mu.Unlock()
	tenants := make([]*Tenant, 0, len(s.tenants))
	for _, tenant := range s.tenants {
		tenants = append(tenants, tenant)
	}
	return tenants
}

// Delete removes all of the tenant's data. Nothing may be submitted meanwhile.
func (t *Tenant) Delete() error {
	t.trimming.Lock()
	defer t.trimming.Unlock()
	return t.update("", func(tx *tenantTx) error {
		tx.added, tx.flushed = nil, true
		return tx.Tx().Bucket(tenantsBucket).DeleteBucket([]byte(t.Name))
	})
}

// Exists reports whether anything is stored for the tenant.
func (t *Tenant) Exists() (exists bool) {
	_ = t.view(func(*bolt.Bucket) error { exists = true; return nil })
	return exists
}

func number(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// toNumber reads the number that ends a key or value; nil is zero.
func toNumber(b []byte) uint64 {
	if len(b) < 8 {
		return 0
	}
	return binary.BigEndian.Uint64(b[len(b)-8:])
}

// prefix starts the keys that belong to owner.
func prefix(owner string) []byte { return append([]byte(owner), 0) }

func numbered(owner string, n uint64) []byte { return binary.BigEndian.AppendUint64(prefix(owner), n) }

func named(owner, name string) []byte { return append(prefix(owner), name...) }
