package store

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/drover-runtime/drover/agent"
)

func checkDir(dir string) (Report, error) {
	r, err := OpenReader(dir)
	if err != nil {
		return Report{}, err
	}
	defer r.Close()
	return r.Check(context.Background(), dir)
}

func fileIn(dir string) []byte { return must(os.ReadFile(filepath.Join(dir, FileName))) }

func TestCompactGivesSpaceBackAndKeepsAllElse(t *testing.T) {
	f, kept := newFixture(t), everything("s1", "kept")
	f.commit(f.acme(), append(filled("gone", 1000), kept, everything("s2", "forgotten"))...)
	require.NoError(t, errors.Join(f.acme().DeleteSession("gone"), f.acme().DeleteSession("s2")))
	latest := must(f.acme().Latest(""))
	_, _, err := Compact(t.Context(), f.dir)
	require.ErrorIs(t, err, agent.ErrLocked)
	require.NoError(t, f.Close())

	before, after, err := Compact(t.Context(), f.dir)
	require.NoError(t, err)
	assert.Less(t, after, before/10)
	assert.Len(t, fileIn(f.dir), int(after))
	assert.Len(t, must(os.ReadDir(f.dir)), 1)
	assert.False(t, bytes.Contains(fileIn(f.dir), []byte(`"delta":"s2`)))
	*f = *openFixture(t, f.dir)
	f.holds(f.acme(), kept)
	f.commit(f.acme(), journal("s1", 6, 1))
	assert.Equal(t, []string{"s16"}, names(f.readAll(f.acme(), latest)))
	assert.Empty(t, f.problems())
}

func TestACrashDuringACopyLeavesOnlyWhatOpenRemoves(t *testing.T) {
	f, c, crashed := newFixture(t), everything("s1", "kept"), t.TempDir()
	f.commit(f.acme(), c)
	require.NoError(t, f.Close())
	r := must(OpenReader(f.dir))
	defer r.Close()
	require.NoError(t, r.WithCopy(f.dir, func(string) error { return os.CopyFS(crashed, os.DirFS(f.dir)) }))
	require.Len(t, must(os.ReadDir(crashed)), 2)
	after := openFixture(t, crashed)
	defer after.Close()
	after.holds(after.acme(), c)
	assert.Len(t, must(os.ReadDir(crashed)), 1)
}

func TestCompactionExcludesReadersAndThoseWhoHoldTheOldFile(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.Close())
	r := must(OpenReader(f.dir))
	_, _, err := Compact(t.Context(), f.dir)
	r.Close()
	require.ErrorIs(t, err, agent.ErrLocked)

	waiting := must(os.Open(filepath.Join(f.dir, FileName)))
	defer waiting.Close()
	require.False(t, replaced(waiting))
	_, _, err = Compact(t.Context(), f.dir)
	require.NoError(t, err)
	assert.True(t, replaced(waiting))
}

func TestCheckNamesEachKindOfDamage(t *testing.T) {
	in := func(tx *bolt.Tx, name []byte) *bolt.Bucket {
		return tx.Bucket(tenantsBucket).Bucket([]byte("acme")).Bucket(name)
	}
	put := func(bucket, key []byte, value string) func(*bolt.Tx) error {
		return func(tx *bolt.Tx) error { return in(tx, bucket).Put(key, []byte(value)) }
	}
	remove := func(bucket, key []byte) func(*bolt.Tx) error {
		return func(tx *bolt.Tx) error { return in(tx, bucket).Delete(key) }
	}
	f := newFixture(t)
	f.commit(f.acme(), everything("s1", "text"), journal("s1", 6, 1), journal("s1", 7, 1))
	require.NoError(t, f.acme().update("", (*tenantTx).flushIndex))
	report := must(f.Reader().Check(t.Context(), f.dir))
	require.Empty(t, report.Problems)
	assert.Equal(t, []int{1, 7}, []int{report.Sessions, report.Events})
	sound := f.closedContents()
	for want, damage := range map[string]func(*bolt.Tx) error{
		"batch 2: the store is damaged: a batch of events fails its checksum": put(logBucket, number(2), "garbage"),

		"the events of session s1 go from 5 to 7":     remove(logBucket, number(2)),
		"index has 3 entries for 2 records":           remove(logBucket, number(3)),
		"batch 2 is not in the index":                 remove(indexBucket, numbered("s1", 6)),
		"batch 1 belongs to no session":               remove(sessionsBucket, []byte("s1")),
		"session s1 is not listed as waiting":         remove(statesBucket, named("waiting", "s1")),
		"1 sessions are waiting, but 0 are counted":   remove(marksBucket, countMark(agent.StateWaiting)),
		"bytes, but 0 are counted":                    remove(marksBucket, bytesMark),
		"approval apr_s1 is not listed as pending":    remove(pendingBucket, []byte("apr_s1")),
		"approval apr_s1 is not in its session's":     remove(inboxBucket, named("s1", "apr_s1")),
		"audit_by has 3 entries for 2 records":        put(auditByBucket, []byte("stray"), "1"),
		`record "2026-01-02" in usage cannot be read`: put(usageBucket, []byte("2026-01-02"), "{"),
	} {
		dir := dirHolding(t, sound)
		db := must(bolt.Open(filepath.Join(dir, FileName), 0, &bolt.Options{NoSync: true}))
		require.NoError(t, errors.Join(db.Update(damage), db.Close()))
		damaged := fileIn(dir)
		assert.Contains(t, strings.Join(must(checkDir(dir)).Problems, "\n"), want)
		assert.True(t, bytes.Equal(damaged, fileIn(dir)))
	}
}

func TestBrokenPagesAreFoundAndNeverCompacted(t *testing.T) {
	f := newFixture(t)
	f.commit(f.acme(), filled("a", 20)...)
	var root int
	require.NoError(t, f.acme().view(func(b *bolt.Bucket) error { root = int(b.Bucket(logBucket).Root()) * os.Getpagesize(); return nil }))
	for _, sound := range [][]byte{f.contents(), f.closedContents()} {
		// These are the page's number, its length, and its first child's number.
		for _, field := range []int{0, 12, 24} {
			content := bytes.Clone(sound)
			content[root+field] ^= 0x40
			dir := dirHolding(t, content)
			assert.NotEmpty(t, must(checkDir(dir)).Problems, "field %d", field)
			_, _, err := Compact(t.Context(), dir)
			assert.ErrorIs(t, err, agent.ErrDamaged)
			assert.True(t, bytes.Equal(content, fileIn(dir)))
		}
	}
	assert.ErrorIs(t, errorOf(OpenReader(t.TempDir())), agent.ErrNotFound)
}
