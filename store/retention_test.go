package store

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"
	"pgregory.net/rapid"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/redact"
)

// trimUntil drops the events that were committed before a moment.
func (f *fixture) trimUntil(moment time.Time) Trimmed {
	return must(f.Trim(context.Background(), Retention{EventAge: time.Hour}, moment.Add(time.Hour)))
}

func (f *fixture) problems() []string {
	return must(f.Reader().Check(context.Background(), f.dir)).Problems
}

func names(events []agent.Event) (list []string) {
	for _, event := range events {
		list = append(list, fmt.Sprint(event.Session, event.Seq))
	}
	return list
}

func TestTheZeroRetentionDropsNothing(t *testing.T) {
	f, c := newFixture(t), everything("s1", "kept")
	f.commit(f.acme(), c, created("a", agent.StateIdle), journal("a", 1, 1), journal("a", 2, 1))
	assert.Zero(t, must(f.Trim(t.Context(), Retention{}, time.Now().AddDate(100, 0, 0))))
	f.holds(f.acme(), c)
}

func TestAgeDropsEventsButNotASessionsNewest(t *testing.T) {
	f := newFixture(t)
	f.commit(f.acme(), created("a", agent.StateIdle), created("b", agent.StateStopped), journal("b", 1, 1), journal("b", 2, 2), journal("a", 1, 2))
	moment := time.Now()
	f.commit(f.acme(), journal("a", 3, 1), journal("a", 4, 1))
	assert.Equal(t, Trimmed{Events: 3}, f.trimUntil(moment))
	f.reopen()
	assert.Equal(t, []string{"b2", "b3", "a3", "a4"}, names(f.readAll(f.acme(), agent.Cursor{})))
	assert.Equal(t, []string{"a3", "a4"}, names(f.read(f.acme(), "a", agent.Cursor{})))
	record := must(f.acme().Load("b"))
	assert.Equal(t, []int64{3, 20}, []int64{int64(record.Seq), record.Offset})
	assert.Empty(t, f.problems())
}

func TestUnfinishedTurnsKeepTheirEvents(t *testing.T) {
	f, running, queued := newFixture(t), created("r", agent.StateWaiting), created("q", agent.StateParked)
	running.Info.Turn, running.Turns = 2, []agent.TurnInfo{{ID: 2, Status: agent.TurnStatusRunning, FirstSeq: 2}}
	queued.Prompts, queued.Turns = []QueuedPrompt{{Turn: 7}}, []agent.TurnInfo{{ID: 7, Status: agent.TurnStatusQueued, FirstSeq: 3}}
	f.commit(f.acme(), running, queued)
	for seq := range uint64(4) {
		f.commit(f.acme(), journal("r", seq+1, 1), journal("q", seq+1, 1))
	}
	f.trimUntil(time.Now())
	assert.Equal(t, []string{"r2", "r3", "q3", "r4", "q4"}, names(f.readAll(f.acme(), agent.Cursor{})))

	f.commit(f.acme(), Change{Session: "r", Turns: []agent.TurnInfo{{ID: 2, Status: agent.TurnStatusCompleted, FirstSeq: 2}}})
	f.trimUntil(time.Now())
	assert.Equal(t, []string{"q3", "r4", "q4"}, names(f.readAll(f.acme(), agent.Cursor{})))
}

// Whenever a cursor was taken, it gives all that has followed it, or has expired.
func TestNoCursorSkipsADroppedEvent(t *testing.T) {
	base := t.TempDir()
	runs := 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		f := openFixture(t, fmt.Sprint(base, "/", runs))
		defer f.Close()
		type taken struct {
			from    agent.Event
			follows []string
		}
		var cursors []*taken
		next := map[string]uint64{}
		moments := []time.Time{time.Now()}
		f.commit(f.acme(), created("a", agent.StateIdle), created("b", agent.StateIdle), created("c", agent.StateIdle))
		for range 12 {
			if rapid.IntRange(0, 3).Draw(t, "action") == 0 {
				f.trimUntil(rapid.SampledFrom(moments).Draw(t, "until"))
			} else {
				session, count := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "session"), rapid.IntRange(1, 2).Draw(t, "count")
				change := journal(session, next[session]+1, count)
				f.commit(f.acme(), change)
				next[session], moments = next[session]+uint64(count), append(moments, time.Now())
				for _, c := range cursors {
					c.follows = append(c.follows, names(change.Events)...)
				}
			}
			all := f.readAll(f.acme(), agent.Cursor{})
			for i, event := range all {
				require.Equal(t, names(all[i+1:]), names(f.readAll(f.acme(), event.Cursor)), "a new cursor is good")
				require.Equal(t, event.Seq, must(f.acme().Seek(event.Session, event.Cursor)))
				cursors = append(cursors, &taken{event, names(all[i+1:])})
			}
		}
		for _, c := range cursors {
			if events, err := f.acme().ReadAll(nil, c.from.Cursor); err == nil {
				require.Equal(t, c.follows, names(events))
			} else {
				require.ErrorIs(t, err, agent.ErrCursorExpired)
			}
			if _, err := f.acme().Seek(c.from.Session, c.from.Cursor); err == nil {
				require.Len(t, f.read(f.acme(), c.from.Session, c.from.Cursor), int(next[c.from.Session]-c.from.Seq))
			} else {
				require.ErrorIs(t, err, agent.ErrCursorExpired)
			}
		}
	})
}

func TestCursorsExpireOnlyIfSomethingAfterThemIsGone(t *testing.T) {
	f := newFixture(t)
	f.commit(f.acme(), created("a", agent.StateIdle), journal("a", 1, 1), journal("a", 2, 2), journal("a", 4, 1))
	events := f.readAll(f.acme(), agent.Cursor{})
	f.trimUntil(time.Now())
	for _, lost := range events[:2] {
		assert.ErrorIs(t, errorOf(f.acme().ReadAll(nil, lost.Cursor)), agent.ErrCursorExpired)
		assert.ErrorIs(t, errorOf(f.acme().Seek("a", lost.Cursor)), agent.ErrCursorExpired)
		assert.ErrorIs(t, errorOf(f.acme().Read(nil, "a", lost.Seq)), agent.ErrCursorExpired)
	}
	assert.Equal(t, events[3:], f.readAll(f.acme(), events[2].Cursor))
	assert.Equal(t, events[3:], f.read(f.acme(), "a", events[2].Cursor))
}

// filled gives a session so many batches of a kilobyte.
func filled(session string, batches int) []Change {
	changes := []Change{created(session, agent.StateIdle)}
	for seq := range uint64(batches) {
		c := journal(session, seq+1, 1)
		c.Events[0].Data = bytes.Repeat([]byte("1"), 1000)
		changes = append(changes, c)
	}
	return changes
}

func TestSizeIsFairBetweenTenants(t *testing.T) {
	f, sizes := newFixture(t), map[string]uint64{}
	for name, batches := range map[string]int{"small": 10, "large": 100, "huge": 3 * stepRecords} {
		f.commit(f.Tenant(name), filled("s", batches)...)
	}
	commits := func() (id int) {
		require.NoError(t, f.db.View(func(tx *bolt.Tx) error { id = tx.ID(); return nil }))
		return id
	}
	before := commits()
	must(f.Trim(t.Context(), Retention{EventBytes: 100_000}, noon))
	assert.Greater(t, commits()-before, 5, "it works in steps")
	for _, tenant := range f.Tenants() {
		require.NoError(t, tenant.view(func(b *bolt.Bucket) error { sizes[tenant.Name] = logBytes(b); return nil }))
	}
	assert.Len(t, f.readAll(f.Tenant("small"), agent.Cursor{}), 10, "its events are the oldest, or as old")
	assert.InDelta(t, sizes["large"], sizes["huge"], 1100)
	assert.InDelta(t, 98_900, sizes["small"]+sizes["large"]+sizes["huge"], 1100)
	assert.Empty(t, f.problems())
	assert.EqualValues(t, math.MaxInt64, fairShare([]int64{1, 9}, 10))
}

func TestAuditHasARetentionOfItsOwn(t *testing.T) {
	f, c := newFixture(t), everything("s1", "text")
	// Masking changes the names that the index is by.
	c.Secrets, c.Audit[0].Tool = (*redact.Redactor)(nil).With("a secret tool"), "a secret tool"
	c.Audit = append(c.Audit, agent.AuditRecord{Time: noon.Add(2 * time.Hour), Session: "s1", Tool: "shell"})
	settled := func(id string, turn agent.TurnID, at time.Time) agent.Approval {
		return agent.Approval{ID: id, Session: "s1", Turn: turn, Status: agent.ApprovalDecided, CreatedAt: noon, DecidedAt: at}
	}
	c.Approvals[0].Turn = 1
	c.Approvals = append(c.Approvals, settled("of_a_running_turn", 2, noon), settled("recent", 1, noon.Add(2*time.Hour)), settled("stale", 1, noon))
	f.commit(f.acme(), c)
	assert.Zero(t, must(f.Trim(t.Context(), Retention{EventAge: 1, EventBytes: 1}, time.Now().AddDate(1, 0, 0))))

	assert.Equal(t, Trimmed{AuditRecords: 1, Approvals: 1}, must(f.Trim(t.Context(), Retention{AuditAge: time.Hour}, noon.Add(3*time.Hour))))
	assert.Equal(t, c.Audit[1:], auditOf(t, f.acme(), agent.AuditFilter{Session: "s1"}))
	assert.Equal(t, c.Approvals[:3], approvalsOf(t, f.acme(), agent.ApprovalFilter{Session: "s1", All: true}))
	assert.Empty(t, f.problems())
}

func TestTrimBesideDeletions(t *testing.T) {
	f, done := newFixture(t), make(chan error)
	f.commit(f.acme(), slices.Concat(filled("a", 2*stepRecords), filled("b", 3))...)
	f.commit(f.Tenant("other"), filled("c", 2*stepRecords)...)
	go func() { done <- f.acme().DeleteSession("a") }()
	go func() { done <- f.Tenant("other").Delete() }()
	f.trimUntil(time.Now())
	require.NoError(t, <-done)
	require.NoError(t, <-done)
	assert.False(t, f.Tenant("other").Exists())
	assert.Equal(t, []string{"b3"}, names(f.readAll(f.acme(), agent.Cursor{})))
	assert.Empty(t, f.problems())
}
