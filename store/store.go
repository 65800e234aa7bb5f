// Package store keeps sessions, their journals, approvals and the audit log in
// one bbolt file, with one group commit for all sessions.
//
// Each tenant has a bucket of its own, so nothing can be read across tenants.
// docs/storage.md describes the format.
package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/drover-runtime/drover/agent"
)

// Format is the version of the layout that this release reads and writes.
const Format = 1

// FileName is the store's file in the data directory.
const FileName = "drover.db"

var (
	metaBucket    = []byte("meta")
	tenantsBucket = []byte("tenants")
	formatKey     = []byte("format")
)

// A tenant's buckets.
var (
	sessionsBucket  = []byte("sessions")  // session → public JSON, newline, private JSON
	statesBucket    = []byte("states")    // state/session
	turnsBucket     = []byte("turns")     // session/turn → JSON
	promptsBucket   = []byte("prompts")   // session/turn → JSON, until the turn ends
	keysBucket      = []byte("keys")      // session/idempotency key → JSON
	logBucket       = []byte("log")       // batch number → batch of events
	indexBucket     = []byte("index")     // session/last sequence number → batch number
	approvalsBucket = []byte("approvals") // approval → JSON
	inboxBucket     = []byte("inbox")     // session/approval
	pendingBucket   = []byte("pending")   // approval
	stagedBucket    = []byte("staged")    // session/number → JSON, until the review is over
	grantsBucket    = []byte("grants")    // grant → JSON
	auditBucket     = []byte("audit")     // time → JSON
	auditByBucket   = []byte("audit_by")  // session or tool, /time
	marksBucket     = []byte("marks")     // counters and watermarks
)

var tenantBuckets = [][]byte{
	sessionsBucket, statesBucket, turnsBucket, promptsBucket, keysBucket, logBucket, indexBucket,
	approvalsBucket, inboxBucket, pendingBucket, stagedBucket, grantsBucket, auditBucket, auditByBucket, marksBucket,
}

// Store is an open data directory. It is safe for concurrent use.
type Store struct {
	db     *bolt.DB
	log    *slog.Logger
	epoch  uint32
	writer *writer

	mu      sync.Mutex
	tenants map[string]*Tenant
}

// Open opens or creates the store in dir. It fails with ErrLocked, ErrDamaged
// or ErrNewerFormat without changing the file.
func Open(dir string, log *slog.Logger) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the data directory: %w", err)
	}
	path := filepath.Join(dir, FileName)
	s := &Store{log: log, epoch: rand.Uint32(), tenants: map[string]*Tenant{}}
	if err := guarded(func() error { return s.open(path) }); err != nil {
		if s.db != nil {
			s.db.Close()
		}
		return nil, explain(path, err)
	}
	s.writer = startWriter(s)
	return s, nil
}

func (s *Store) open(path string) (err error) {
	s.db, err = bolt.Open(path, 0o600, &bolt.Options{
		Timeout: 250 * time.Millisecond,
		// Address space only. Remapping would make readers and the writer wait for each other.
		InitialMmapSize: 1 << (30 + 6*(strconv.IntSize/64)),
		FreelistType:    bolt.FreelistMapType,
		NoFreelistSync:  true, // written once, by Close
	})
	if err != nil {
		return err
	}
	fresh := false
	err = s.db.View(func(tx *bolt.Tx) error {
		if first, _ := tx.Cursor().First(); first == nil {
			fresh = true
			return nil
		}
		if err := checkFormat(tx); err != nil {
			return err
		}
		return tx.Bucket(tenantsBucket).ForEachBucket(func(name []byte) error {
			return s.Tenant(string(name)).load(tx)
		})
	})
	if err != nil || !fresh {
		return err
	}
	return s.db.Update(func(tx *bolt.Tx) error {
		meta, err := tx.CreateBucket(metaBucket)
		if err != nil {
			return err
		}
		if _, err := tx.CreateBucket(tenantsBucket); err != nil {
			return err
		}
		return meta.Put(formatKey, number(Format))
	})
}

func checkFormat(tx *bolt.Tx) error {
	meta := tx.Bucket(metaBucket)
	if meta == nil || len(meta.Get(formatKey)) != 8 {
		return errors.New("it is not a Drover store")
	}
	if format := toNumber(meta.Get(formatKey)); format > Format {
		return agent.Errorf(agent.ErrNewerFormat, "%s has format %d, and this release reads up to %d; upgrade Drover", tx.DB().Path(), format, Format)
	}
	return nil
}

func explain(path string, err error) error {
	_, isSystem := errors.AsType[*fs.PathError](err)
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return agent.Errorf(agent.ErrLocked, "another process is using %s; stop it, or choose another data directory", filepath.Dir(path))
	case errors.Is(err, agent.ErrNewerFormat):
		return err
	case isSystem:
		return fmt.Errorf("open the store: %w", err)
	}
	return agent.Errorf(agent.ErrDamaged, "%s cannot be read and was left untouched; restore a backup: %v", path, err)
}

// Close commits what was submitted and closes the file.
func (s *Store) Close() error {
	err := s.writer.stop()
	if err == nil {
		s.db.NoFreelistSync = false // spares the next Open a scan of the whole file
		err = s.db.Update(func(*bolt.Tx) error { return nil })
	}
	for _, tenant := range s.Tenants() {
		tenant.watchers.wakeAll()
	}
	return errors.Join(err, s.db.Close())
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
