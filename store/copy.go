package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/durable"
)

const (
	scratchPrefix = ".upkeep-"
	// copyBytes bounds one transaction of a copy, and so its memory.
	copyBytes = 16 << 20
)

// Reader is a store to copy or to check.
type Reader struct {
	db *bolt.DB
	// file is nil if the store is open for work.
	file *os.File
}

// Reader returns a Reader of the open store, which needs no closing.
func (s *Store) Reader() *Reader { return &Reader{db: s.db} }

// OpenReader opens the store in a directory that is not in use, and never writes
// to it. It fails as Open does, and with ErrNotFound if there is none.
func OpenReader(dir string) (*Reader, error) {
	path := filepath.Join(dir, FileName)
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil, agent.Errorf(agent.ErrNotFound, "there is no store in %s", dir)
	}
	db, file, err := openFile(path, bolt.Options{ReadOnly: true})
	if err != nil {
		return nil, explain(path, err)
	}
	r := &Reader{db, file}
	err = r.view(func(tx *bolt.Tx) error {
		if err := checkLength(tx); err != nil {
			return err
		}
		return checkFormat(tx)
	})
	if err != nil {
		r.Close()
		return nil, explain(path, err)
	}
	return r, nil
}

// Close closes what OpenReader opened.
func (r *Reader) Close() {
	if r.file != nil {
		r.db.Close()
	}
}

func (r *Reader) view(read func(*bolt.Tx) error) error {
	return orClosed(guarded(func() error { return r.db.View(read) }))
}

// Sessions calls each with the record of every session as of one moment, without
// Seq and Offset, or with why it cannot be read. It stops at each's first error.
func (r *Reader) Sessions(each func(tenant string, record Record, err error) error) error {
	return r.view(func(tx *bolt.Tx) error {
		tenants := tx.Bucket(tenantsBucket)
		return tenants.ForEachBucket(func(name []byte) error {
			return tenants.Bucket(name).Bucket(sessionsBucket).ForEach(func(id, value []byte) error {
				record, err := decodeRecord(value)
				record.Info.ID = string(id)
				return each(string(name), record, err)
			})
		})
	})
}

// Has reports whether a session is in the store now.
func (r *Reader) Has(tenant, session string) (has bool, err error) {
	err = r.view(func(tx *bolt.Tx) error {
		b := tx.Bucket(tenantsBucket).Bucket([]byte(tenant))
		has = b != nil && b.Bucket(sessionsBucket).Get([]byte(session)) != nil
		return nil
	})
	return has, err
}

// inScratch lends a folder beside the store, which is as private as it is.
func inScratch(dir string, use func(scratch string) error) error {
	scratch, err := os.MkdirTemp(dir, scratchPrefix)
	if err != nil {
		return noRoom(err)
	}
	defer os.RemoveAll(scratch)
	return use(scratch)
}

// removeScratch removes the copies that a crash left behind. The store must be locked.
func removeScratch(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), scratchPrefix) {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
}

func noRoom(err error) error {
	if _, typed := errors.AsType[agent.Code](err); err == nil || typed {
		return err
	}
	return agent.Errorf(agent.ErrStorage, "cannot make a copy of the store beside it: %v", err)
}

// WithCopy lends a folder that holds a copy of the store as of one moment. The
// copy has no free pages, and so nothing that was deleted. The store itself is
// read only while it is made, however long use takes.
func (r *Reader) WithCopy(dir string, use func(scratch string) error) error {
	return inScratch(dir, func(scratch string) error {
		if err := guarded(func() error { return r.compactInto(filepath.Join(scratch, FileName)) }); err != nil {
			return noRoom(orClosed(err))
		}
		return use(scratch)
	})
}

func (r *Reader) compactInto(path string) error {
	options := forWriting
	options.NoSync, options.NoGrowSync = true, true
	db, _, err := openFile(path, options)
	if err != nil {
		return err
	}
	defer db.Close()
	if err := bolt.Compact(db, r.db, copyBytes); err != nil {
		return err
	}
	if err := seal(db); err != nil {
		return err
	}
	return db.View(func(tx *bolt.Tx) error { return os.Truncate(path, tx.Size()) })
}

// Compact gives back the free space in the store of a directory that is not in
// use, and returns the file's sizes. The file is replaced in one step by a whole,
// synced copy, and not at all if it fails its check.
func Compact(ctx context.Context, dir string) (before, after int64, err error) {
	r, err := OpenReader(dir)
	if err != nil {
		return 0, 0, err
	}
	defer r.Close()
	path := r.file.Name()
	report, err := r.Check(ctx, dir)
	if err == nil && len(report.Problems) > 0 {
		err = explain(path, errors.New(report.Problems[0]))
	}
	if err != nil {
		return 0, 0, err
	}
	// A reader's lock would admit a second compaction.
	if syscall.Flock(int(r.file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil || replaced(r.file) {
		return 0, 0, explain(path, bolterrors.ErrTimeout)
	}
	removeScratch(dir)
	err = r.WithCopy(dir, func(scratch string) (err error) {
		if err = context.Cause(ctx); err == nil {
			after, err = r.replaceWith(filepath.Join(scratch, FileName))
		}
		return err
	})
	return report.FileBytes, after, err
}

func (r *Reader) replaceWith(path string) (size int64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	old, oldErr := r.file.Stat()
	made, err := file.Stat()
	target, linkErr := filepath.EvalSymlinks(r.file.Name())
	if err := cmp.Or(oldErr, err, linkErr); err != nil {
		return 0, err
	}
	// Root may be doing this for the service's user.
	if owner := old.Sys().(*syscall.Stat_t); os.Geteuid() == 0 {
		err = file.Chown(int(owner.Uid), int(owner.Gid))
	}
	if err = cmp.Or(err, file.Sync()); err == nil {
		err = os.Rename(path, target)
	}
	if err != nil {
		return 0, fmt.Errorf("replace the store with its copy: %w", err)
	}
	_ = durable.SyncFolder(filepath.Dir(target))
	return made.Size(), nil
}
