package store

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/drover-runtime/drover/agent"
)

// used returns the part of a store's file that holds pages.
func used(t require.TestingT, db *bolt.DB) (content []byte) {
	require.NoError(t, db.View(func(tx *bolt.Tx) error {
		file := must(os.Open(db.Path()))
		defer file.Close()
		content = make([]byte, tx.Size())
		return errorOf(file.ReadAt(content, 0))
	}))
	return content
}

// contents returns the file as a crash at this moment would leave it.
func (f *fixture) contents() []byte { return used(f.t, f.db) }

// closedContents closes the store, and returns its file.
func (f *fixture) closedContents() []byte {
	require.NoError(f.t, f.Close())
	db := must(bolt.Open(filepath.Join(f.dir, FileName), 0, &bolt.Options{ReadOnly: true}))
	defer db.Close()
	return used(f.t, db)
}

func dirHolding(t *testing.T, content []byte) string {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, FileName), content, 0o600))
	return dir
}

func TestFilesAreTheOwnersAlone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	path, f := filepath.Join(dir, FileName), openFixture(t, dir)
	defer func() { f.Close() }()
	assert.Equal(t, fs.FileMode(0o700), must(os.Stat(dir)).Mode().Perm())
	assert.Equal(t, fs.FileMode(0o600), must(os.Stat(path)).Mode().Perm())
	require.NoError(t, os.Chmod(path, 0o644))
	f.reopen()
	assert.Equal(t, fs.FileMode(0o600), must(os.Stat(path)).Mode().Perm())
}

func TestSecondOpenIsLockedOut(t *testing.T) {
	f := newFixture(t)
	_, err := Open(f.dir, quiet)
	require.ErrorIs(t, err, agent.ErrLocked)
	assert.ErrorContains(t, err, f.dir)
	f.commit(f.acme(), created("a", agent.StateIdle))
}

func TestSystemErrorsAreNotDamage(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, FileName), 0o700))
	_, err := Open(dir, quiet)
	require.Error(t, err)
	assert.NotErrorIs(t, err, agent.ErrDamaged)
}

func TestUnreadableFilesAreRefusedUntouched(t *testing.T) {
	edited := func(edit func(*bolt.Tx) error) []byte {
		f := newFixture(t)
		f.commit(f.acme(), everything("s1", "needle"))
		require.NoError(t, f.db.Update(edit))
		return f.contents()
	}
	sound := edited(func(*bolt.Tx) error { return nil })
	for name, test := range map[string]struct {
		content []byte
		want    agent.Code
	}{
		"text":            {bytes.Repeat([]byte("not a database\n"), 2000), agent.ErrDamaged},
		"one byte":        {[]byte{1}, agent.ErrDamaged},
		"cut short":       {sound[:len(sound)-1], agent.ErrDamaged},
		"an altered word": {bytes.ReplaceAll(sound, []byte("needle"), []byte("noodle")), agent.ErrDamaged},
		"someone else's":  {edited(func(tx *bolt.Tx) error { return tx.DeleteBucket(metaBucket) }), agent.ErrDamaged},
		"a later format":  {edited(func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, number(Format+1)) }), agent.ErrNewerFormat},
	} {
		dir := dirHolding(t, test.content)
		assert.ErrorIs(t, errorOf(Open(dir, quiet)), test.want, name)
		_, _, err := Compact(t.Context(), dir)
		assert.ErrorIs(t, err, test.want, name)
		assert.True(t, bytes.Equal(test.content, must(os.ReadFile(filepath.Join(dir, FileName)))), name)
	}
}

func TestAnyLostPageIsAnErrorAndNeverACrash(t *testing.T) {
	f := newFixture(t)
	changes := []Change{everything("s1", "one"), everything("s2", "two")}
	for seq := uint64(1); seq < 400; seq += 20 {
		changes = append(changes, journal("s3", seq, 20))
	}
	f.commit(f.acme(), changes...)
	want, size := f.readAll(f.acme(), agent.Cursor{}), os.Getpagesize()
	for _, sound := range [][]byte{f.contents(), f.closedContents()} {
		refused := 0
		for at := 2 * size; at < len(sound); at += size {
			content := bytes.Clone(sound)
			clear(content[at : at+size])
			dir := dirHolding(t, content)
			s, err := Open(dir, quiet)
			if err == nil {
				events, err := s.Tenant("acme").ReadAll(nil, agent.Cursor{})
				assert.True(t, errors.Is(err, agent.ErrDamaged) || assert.ObjectsAreEqual(want, events))
				s.Close()
				continue
			}
			refused++
			require.ErrorIs(t, err, agent.ErrDamaged)
			require.ErrorIs(t, errorOf(Open(dir, quiet)), agent.ErrDamaged, "the first attempt keeps no lock")
			require.True(t, bytes.Equal(content, must(os.ReadFile(filepath.Join(dir, FileName)))))
		}
		assert.Positive(t, refused)
	}
}

func TestCloseCommitsWhatWasSubmittedAndWakesReaders(t *testing.T) {
	f := newFixture(t)
	tenant, outcomes := f.acme(), make(chan error, 2)
	changed, stop := tenant.Watch("absent")
	defer stop()
	go func() {
		<-changed
		outcomes <- errorOf(tenant.Read(nil, "absent", 0))
	}()
	tenant.Submit(created("a", agent.StateIdle), false, func(err error) { outcomes <- err })
	f.reopen()
	require.NoError(t, <-outcomes)
	require.ErrorIs(t, <-outcomes, agent.ErrClosed)
	require.ErrorIs(t, tenant.DeleteSession("a"), agent.ErrClosed)
	assert.Len(t, sessionsOf(t, f.acme(), ""), 1)
}

func TestFailedCommitsAreRetriedInOrder(t *testing.T) {
	f := newFixture(t)
	f.commit(f.acme(), created("a", agent.StateIdle))
	attempts, seen := 0, make(chan error, 1)
	f.writer.submit(write{tenant: f.acme(), urgent: true, done: func(error) {}, apply: func(*tenantTx) error {
		if attempts++; attempts == 1 {
			return errors.New("no space left on device")
		}
		seen <- f.Err()
		return nil
	}})
	f.commit(f.acme(), journal("a", 1, 2), journal("a", 3, 1))
	require.ErrorIs(t, <-seen, agent.ErrStorage)
	require.NoError(t, f.Err())
	assert.Equal(t, journal("a", 1, 3).Events, bare(f.readAll(f.acme(), agent.Cursor{})))
}
