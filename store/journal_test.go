package store

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/cursor"
)

func TestEveryCursorResumesAcrossReopening(t *testing.T) {
	f := newFixture(t)
	f.commit(f.acme(), created("a", agent.StateIdle), created("b", agent.StateIdle), journal("a", 1, 3), journal("b", 1, 2))
	before := f.readAll(f.acme(), agent.Cursor{})
	f.reopen()
	f.commit(f.acme(), journal("a", 4, 1), journal("b", 3, 3), journal("a", 5, 2))
	all, own := f.readAll(f.acme(), agent.Cursor{}), f.read(f.acme(), "a", agent.Cursor{})
	require.Equal(t, before, all[:5])
	require.Equal(t, journal("a", 1, 6).Events, bare(own))
	for i, event := range all {
		assert.Equal(t, all[i+1:], append([]agent.Event{}, f.readAll(f.acme(), must(agent.ParseCursor(event.Cursor.String())))...))
	}
	for i, event := range own {
		assert.Equal(t, own[i+1:], append([]agent.Event{}, f.read(f.acme(), "a", event.Cursor)...))
	}
	assert.Equal(t, all[len(all)-1].Cursor, must(f.acme().Latest("")))
	assert.Equal(t, all[len(all)-3].Cursor, must(f.acme().Latest("b")))
}

func TestForeignCursorsExpire(t *testing.T) {
	f := newFixture(t)
	f.commit(f.acme(), created("a", agent.StateIdle), created("b", agent.StateIdle), journal("a", 1, 3), journal("b", 1, 3))
	f.commit(f.Tenant("other"), created("c", agent.StateIdle), journal("c", 1, 2))
	beyond := cursor.Locate(must(f.acme().Latest("a")))
	beyond.Seq++
	for name, from := range map[string]agent.Cursor{
		"another tenant's": must(f.Tenant("other").Latest("")), "beyond the end": cursor.At(beyond),
		"of no event": cursor.At(cursor.Position{Batch: 1}), "of a later batch": cursor.At(cursor.Position{Seq: 1, Batch: 99}),
	} {
		assert.ErrorIs(t, errorOf(f.acme().Seek("a", from)), agent.ErrCursorExpired, name)
		assert.ErrorIs(t, errorOf(f.acme().ReadAll(nil, from)), agent.ErrCursorExpired, name)
		assert.ErrorIs(t, errorOf(f.Tenant("empty").ReadAll(nil, from)), agent.ErrCursorExpired, name)
	}
	assert.ErrorIs(t, errorOf(f.acme().Seek("a", must(f.acme().Latest("b")))), agent.ErrCursorExpired)
}

func TestCursorsOfAHistoryLostToABackupExpire(t *testing.T) {
	f := newFixture(t)
	f.commit(f.acme(), created("a", agent.StateIdle), journal("a", 1, 2))
	kept, path := must(f.acme().Latest("a")), filepath.Join(f.dir, FileName)
	backup := f.contents()
	f.commit(f.acme(), journal("a", 3, 2))
	lost, lostOfAll := must(f.acme().Latest("a")), must(f.acme().Latest(""))
	require.NoError(t, f.Close())
	require.NoError(t, os.WriteFile(path, backup, 0o600))
	*f = *openFixture(t, f.dir)
	f.commit(f.acme(), journal("a", 3, 2), journal("a", 5, 1))

	assert.ErrorIs(t, errorOf(f.acme().Seek("a", lost)), agent.ErrCursorExpired)
	assert.ErrorIs(t, errorOf(f.acme().ReadAll(nil, lostOfAll)), agent.ErrCursorExpired)
	assert.Len(t, f.read(f.acme(), "a", kept), 3)
}

func TestTenantCursorOutlivesItsSession(t *testing.T) {
	f := newFixture(t)
	f.commit(f.acme(), created("a", agent.StateIdle), journal("a", 1, 2))
	from := must(f.acme().Latest(""))
	require.NoError(t, f.acme().DeleteSession("a"))
	f.commit(f.acme(), created("b", agent.StateIdle), journal("b", 1, 2))
	assert.Equal(t, journal("b", 1, 2).Events, bare(f.readAll(f.acme(), from)))
}

func TestFollowerMissesNothingAcrossIndexFlushes(t *testing.T) {
	const each = maxRecent + 100
	f := newFixture(t)
	tenant := f.acme()
	f.commit(tenant, created("a", agent.StateIdle), created("b", agent.StateIdle))
	changed, stop := tenant.Watch("a")
	defer stop()
	followed := make(chan []agent.Event)
	go func() {
		var events []agent.Event
		for len(events) < each {
			had := len(events)
			if events = must(tenant.Read(events, "a", uint64(had))); len(events) == had {
				<-changed
			}
		}
		followed <- events
	}()
	var group []Change
	for seq := uint64(1); seq <= each; seq++ {
		if group = append(group, journal("a", seq, 1), journal("b", seq, 1)); seq%50 == 0 || seq == each {
			f.commit(tenant, group...)
			group = nil
		}
	}
	events := <-followed
	require.Equal(t, journal("a", 1, each).Events, bare(events))
	require.Less(t, tenant.recent.count, maxRecent)
	require.Positive(t, tenant.recent.count)

	f.crash()
	*f = *openFixture(t, f.dir)
	for _, event := range events {
		require.Equal(t, event.Seq, must(f.acme().Seek("a", event.Cursor)))
	}
	assert.Equal(t, events, f.read(f.acme(), "a", agent.Cursor{}))
	assert.EqualValues(t, each, must(f.acme().Load("b")).Seq)
}

func TestOneReadIsBounded(t *testing.T) {
	f := newFixture(t)
	f.commit(f.acme(), created("a", agent.StateIdle))
	for seq := range uint64(3) {
		c := journal("a", seq+1, 1)
		c.Events[0].Data = bytes.Repeat([]byte("1"), readBytes)
		f.commit(f.acme(), c)
	}
	assert.Len(t, must(f.acme().Read(nil, "a", 0)), 1)
	assert.Len(t, must(f.acme().ReadAll(nil, agent.Cursor{})), 1)
	assert.Len(t, f.readAll(f.acme(), agent.Cursor{}), 3)
}

func TestWatchersWakeForTheirOwnSession(t *testing.T) {
	f := newFixture(t)
	ours, stopOurs := f.acme().Watch("a")
	all, stopAll := f.acme().Watch("")
	f.commit(f.Tenant("other"), journal("a", 1, 1))
	assert.Empty(t, all)
	f.commit(f.acme(), journal("b", 1, 1))
	assert.Empty(t, ours)
	assert.Len(t, all, 1)
	stopOurs()
	stopAll()
	assert.Empty(t, f.acme().watchers.waiting)
}

func FuzzBatch(f *testing.F) {
	whole := encodeBatch(batch{session: "a", committed: noon}, journal("a", 7, 4).Events, nil)[4:]
	f.Add(whole)
	f.Add(whole[:len(whole)-1])
	f.Add([]byte{0, 0, 1, 0xff, 0xff, 0xff, 0xff, 0x7f, 0, 0}) // billions of events, and no bytes for them
	f.Fuzz(func(t *testing.T, body []byte) {
		b, err := decodeBatch(append(binary.BigEndian.AppendUint32(nil, crc32.Checksum(body, castagnoli)), body...))
		var events []agent.Event
		if err == nil {
			events, err = b.appendAfter(nil, 1, 0)
		}
		if err != nil {
			require.ErrorIs(t, err, agent.ErrDamaged)
			return
		}
		require.Len(t, events, int(b.count))
		require.Equal(t, events, must(must(decodeBatch(encodeBatch(b, events, nil))).appendAfter(nil, 1, 0)))
	})
}

func TestEventsThatAreNotUrgentCommitByThemselves(t *testing.T) {
	f, done := newFixture(t), make(chan error, 1)
	for seq := range uint64(2 * burst) {
		f.acme().Submit(journal("a", seq+1, 1), false, func(err error) { done <- err })
		require.Eventually(t, func() bool { return len(done) > 0 }, 30*time.Second, time.Millisecond)
		require.NoError(t, <-done)
	}
	assert.Len(t, f.readAll(f.acme(), agent.Cursor{}), 2*burst)
}
