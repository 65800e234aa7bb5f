package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/archive"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/durable"
	"github.com/drover-runtime/drover/internal/workspace"
	"github.com/drover-runtime/drover/store"
)

// stagingFolder holds a restore until it is whole.
const stagingFolder = ".restoring"

// Restore unpacks a backup into an empty data directory, given by its real path.
// The store gets its name last, so a restore that was cut short cannot be opened.
func Restore(ctx context.Context, from io.Reader, dir string, maxBytes int64) (Summary, error) {
	entries, err := os.ReadDir(dir)
	// A file system's top folder counts as empty.
	if entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "lost+found" }); len(entries) > 0 {
		err = agent.Errorf(agent.ErrConflict, "%s holds %s, and a restore overwrites nothing; use an empty folder", dir, entries[0].Name())
	}
	m := move{staging: filepath.Join(dir, stagingFolder), to: dir}
	if err == nil {
		err = os.Mkdir(m.staging, 0o700)
	}
	if err != nil {
		return Summary{}, err
	}
	if err = archive.Extract(ctx, from, m.staging, maxBytes); err == nil {
		err = m.settle(ctx)
	}
	if err == nil {
		err = m.publish()
	}
	if err = errors.Join(err, workspace.RemoveAll(m.staging)); err != nil {
		return Summary{}, err
	}
	// Only now is anything outside the folder touched.
	for _, relink := range m.relinks {
		relink()
	}
	return m.Summary, nil
}

// move takes the sessions in staging from one data directory's path to another's.
type move struct {
	Summary
	from, staging, to string
	relinks           []func()
}

func (m *move) notef(session, format string, args ...any) {
	m.Notes = append(m.Notes, "session "+session+": "+fmt.Sprintf(format, args...))
}

func notABackup(format string, args ...any) error {
	return agent.Errorf(agent.ErrInvalid, "the archive is not a backup of Drover's: "+format, args...)
}

// plain refuses a link where Drover itself will read and write.
func (m *move) plain(names ...string) error {
	for _, name := range names {
		for part := name; part != "."; part = filepath.Dir(part) {
			if info, err := os.Lstat(filepath.Join(m.staging, part)); !filepath.IsLocal(part) || err == nil && info.Mode()&fs.ModeSymlink != 0 {
				return notABackup("%.200q is a link, or leaves the folder", part)
			}
		}
	}
	return nil
}

func (m *move) readManifest() (contents manifest, err error) {
	if err := m.plain(manifestFile, store.FileName, "tenants"); err != nil {
		return contents, err
	}
	text, err := os.ReadFile(filepath.Join(m.staging, manifestFile))
	if err != nil || codec.Unmarshal(text, &contents) != nil || !filepath.IsAbs(contents.Dir) {
		return contents, notABackup("it has no sound %s", manifestFile)
	}
	return contents, nil
}

func (m *move) settle(ctx context.Context) (err error) {
	contents, err := m.readManifest()
	if err != nil {
		return err
	}
	m.from = contents.Dir
	sessions, err := storedSessions(m.staging)
	if errors.Is(err, agent.ErrNotFound) {
		return notABackup("it has no %s", store.FileName)
	} else if err != nil {
		return err
	}
	db, err := store.Open(m.staging, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	// Close commits the changes, and fails if it cannot.
	defer func() { err = cmp.Or(err, db.Close()) }()
	for _, each := range sessions {
		in := func(name string) string { return filepath.Join(each.folder, name) }
		if err := cmp.Or(context.Cause(ctx), m.plain(in("cli"), in("work"), in("exec"), in("origin.json"), in("collected"), in(alternatesFile))); err != nil {
			return err
		}
		if slices.Contains(contents.Deleted, storedSession{Tenant: each.Tenant, ID: each.ID}) {
			err = errors.Join(workspace.RemoveAll(filepath.Join(m.staging, each.folder)), db.Tenant(each.Tenant).DeleteSession(each.ID))
		} else {
			m.Sessions++
			err = m.relocate(db.Tenant(each.Tenant), each)
		}
		if err != nil {
			return fmt.Errorf("session %s: %w", each.ID, err)
		}
	}
	return nil
}

func (m *move) publish() error {
	for _, name := range []string{"tenants", store.FileName} {
		target := filepath.Join(m.to, name)
		if _, err := os.Lstat(filepath.Join(m.to, store.FileName)); err == nil {
			return agent.Errorf(agent.ErrConflict, "%s was opened during the restore; use an empty folder", m.to)
		}
		if err := os.Rename(filepath.Join(m.staging, name), target); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return durable.SyncFolder(m.to)
}
