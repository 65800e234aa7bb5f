package store

import (
	"flag"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drover-runtime/drover/agent"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can choose another
	_ = flag.Set("rapid.nofailfile", "true")
	_ = flag.Set("rapid.checks", "30")
	goleak.VerifyTestMain(m)
}

var (
	quiet = slog.New(slog.DiscardHandler)
	noon  = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
)

// fixture is a store that can be reopened.
type fixture struct {
	*Store
	t   require.TestingT
	dir string
}

func newFixture(t *testing.T) *fixture {
	f := openFixture(t, t.TempDir())
	t.Cleanup(func() { f.Close() })
	return f
}

func openFixture(t require.TestingT, dir string) *fixture {
	s, err := Open(dir, quiet)
	require.NoError(t, err)
	s.db.NoSync = true // no test cuts the power
	return &fixture{s, t, dir}
}

func (f *fixture) reopen() {
	require.NoError(f.t, f.Close())
	*f = *openFixture(f.t, f.dir)
}

// crash lets go of the file without what Close writes.
func (f *fixture) crash() {
	require.NoError(f.t, f.writer.stop())
	require.NoError(f.t, f.db.Close())
}

func (f *fixture) acme() *Tenant { return f.Tenant("acme") }

func (f *fixture) commit(tenant *Tenant, changes ...Change) {
	done := make(chan error, len(changes))
	for i, change := range changes {
		tenant.Submit(change, i == len(changes)-1, func(err error) { done <- err })
	}
	for range changes {
		require.NoError(f.t, <-done)
	}
}

// read returns a session's events after a cursor.
func (f *fixture) read(tenant *Tenant, session string, from agent.Cursor) (events []agent.Event) {
	after, err := tenant.Seek(session, from)
	require.NoError(f.t, err)
	for had := -1; had < len(events); {
		had = len(events)
		events, err = tenant.Read(events, session, after+uint64(had))
		require.NoError(f.t, err)
	}
	return events
}

// readAll returns a tenant's events after a cursor.
func (f *fixture) readAll(tenant *Tenant, from agent.Cursor) (events []agent.Event) {
	for {
		more, err := tenant.ReadAll(nil, from)
		require.NoError(f.t, err)
		if len(more) == 0 {
			return events
		}
		events, from = append(events, more...), more[len(more)-1].Cursor
	}
}

func created(session string, state agent.State) Change {
	return Change{Session: session, Info: &agent.SessionInfo{ID: session, State: state, CreatedAt: noon}, Private: []byte(`{"of":"` + session + `"}`)}
}

func journal(session string, first uint64, count int) Change {
	change := Change{Session: session, Offset: int64(first) * 10}
	for seq := first; seq < first+uint64(count); seq++ {
		change.Events = append(change.Events, agent.Event{
			Session: session, Seq: seq, Turn: agent.TurnID(seq / 4), Time: noon.Add(time.Duration(seq%5) * time.Millisecond),
			Kind: []agent.Kind{"message.delta", "message.delta", "of.a.later.release"}[seq%3], Data: fmt.Appendf(nil, `{"delta":"%s %d"}`, session, seq),
		})
	}
	return change
}

// bare drops the cursors, which differ from run to run.
func bare(events []agent.Event) (plain []agent.Event) {
	for _, event := range events {
		event.Cursor = agent.Cursor{}
		plain = append(plain, event)
	}
	return plain
}

// pages collects a list, a few items at a time.
func pages[T any](t require.TestingT, limit int, list func(agent.Paging) (agent.Page[T], error)) (items []T) {
	for paging := (agent.Paging{Limit: limit}); ; {
		page, err := list(paging)
		require.NoError(t, err)
		require.LessOrEqual(t, len(page.Items), limit)
		items = append(items, page.Items...)
		if paging.After = page.Next; page.Next == "" {
			return items
		}
	}
}

func sessionsOf(t require.TestingT, tenant *Tenant, state agent.State) []agent.SessionInfo {
	return pages(t, 2, func(p agent.Paging) (agent.Page[agent.SessionInfo], error) {
		return tenant.Sessions(agent.SessionFilter{State: state, Paging: p})
	})
}

func approvalsOf(t require.TestingT, tenant *Tenant, filter agent.ApprovalFilter) []agent.Approval {
	return pages(t, 2, func(p agent.Paging) (agent.Page[agent.Approval], error) {
		filter.Paging = p
		return tenant.Approvals(filter)
	})
}

func auditOf(t require.TestingT, tenant *Tenant, filter agent.AuditFilter) []agent.AuditRecord {
	return pages(t, 2, func(p agent.Paging) (agent.Page[agent.AuditRecord], error) {
		filter.Paging = p
		return tenant.Audit(filter)
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }
