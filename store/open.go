package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/durable"
)

const lockPatience = 250 * time.Millisecond

// Open opens or creates the store in dir. It fails with ErrLocked, ErrDamaged
// or ErrNewerFormat without changing the file.
func Open(dir string, log *slog.Logger) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the data directory: %w", err)
	}
	path := filepath.Join(dir, FileName)
	if err := guarded(func() error { return inspect(path) }); err != nil {
		return nil, explain(path, err)
	}
	db, _, err := openFile(path, forWriting)
	if err != nil {
		return nil, explain(path, err)
	}
	s := &Store{db: db, log: log, epoch: rand.Uint32(), tenants: map[string]*Tenant{}}
	if err := guarded(s.load); err != nil {
		db.Close()
		return nil, explain(path, err)
	}
	removeScratch(dir)
	// A restored copy may have come with a wider mode.
	if err := os.Chmod(path, 0o600); err != nil {
		log.Warn("the store may be readable by other users", "error", err)
	}
	s.writer = startWriter(s)
	return s, nil
}

// inspect reads an existing file first. Opened for writing after a crash, bbolt
// scans it on a goroutine of its own, where damage would end the whole program.
func inspect(path string) error {
	if info, err := os.Stat(path); err != nil || info.Size() == 0 || info.IsDir() {
		return nil // opening it tells
	}
	db, _, err := openFile(path, bolt.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bolt.Tx) error {
		if err := checkLength(tx); err != nil || blank(tx) {
			return err
		}
		if err := checkFormat(tx); err != nil || toNumber(tx.Bucket(metaBucket).Get(closedKey)) == uint64(tx.ID()) {
			return err
		}
		return walk(tx.Cursor())
	})
}

func checkLength(tx *bolt.Tx) error {
	if info, err := os.Stat(tx.DB().Path()); err != nil || info.Size() < tx.Size() {
		return cmp.Or(err, errors.New("it is cut short"))
	}
	return nil
}

func walk(c *bolt.Cursor) error {
	var previous []byte
	for key, value := c.First(); key != nil; key, value = c.Next() {
		if bytes.Compare(previous, key) >= 0 {
			return errors.New("its keys are out of order")
		}
		if previous = key; value == nil {
			if err := walk(c.Bucket().Bucket(key).Cursor()); err != nil {
				return err
			}
		}
	}
	return nil
}

var forWriting = bolt.Options{
	// Address space only. Remapping would make readers and the writer wait for each other.
	InitialMmapSize: 1 << (30 + 6*(strconv.IntSize/64)),
	FreelistType:    bolt.FreelistMapType,
	NoFreelistSync:  true, // written once, by Close
}

// openFile also returns the file that holds the lock.
func openFile(path string, options bolt.Options) (db *bolt.DB, file *os.File, err error) {
	options.Timeout = lockPatience
	options.OpenFile = func(name string, flag int, mode fs.FileMode) (_ *os.File, err error) {
		file, err = os.OpenFile(name, flag, mode)
		return file, err
	}
	err = guarded(func() (err error) {
		db, err = bolt.Open(path, 0o600, &options)
		return err
	})
	if errors.Is(err, agent.ErrDamaged) && file != nil {
		// bbolt panicked, and its mapping would keep the lock.
		_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
		file.Close()
	}
	if err == nil && replaced(file) {
		db.Close()
		return openFile(path, options)
	}
	return db, file, err
}

// replaced reports whether a compaction has put another file in this one's place
// while its lock was waited for. What was written to this one would be lost.
func replaced(file *os.File) bool {
	opened, err := file.Stat()
	named, namedErr := os.Stat(file.Name())
	return err == nil && namedErr == nil && !os.SameFile(opened, named)
}

func blank(tx *bolt.Tx) bool {
	first, _ := tx.Cursor().First()
	return first == nil
}

func (s *Store) load() error {
	fresh := false
	err := s.db.View(func(tx *bolt.Tx) error {
		if fresh = blank(tx); fresh {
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
	return s.create()
}

func (s *Store) create() error {
	_ = durable.SyncFolder(filepath.Dir(s.db.Path()))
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
	_, isSystem := errors.AsType[syscall.Errno](err)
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
