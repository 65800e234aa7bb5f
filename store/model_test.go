package store

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/drover-runtime/drover/agent"
)

// tenantModel is what a tenant should hold.
type tenantModel struct {
	sessions  map[string]agent.SessionInfo
	approvals map[string]agent.Approval
	log       []agent.Event
}

func where[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func byKey[T any](items map[string]T) (sorted []T) {
	for _, key := range slices.Sorted(maps.Keys(items)) {
		sorted = append(sorted, items[key])
	}
	return sorted
}

func (m *tenantModel) events(session string) []agent.Event {
	return where(m.log, func(e agent.Event) bool { return e.Session == session })
}

func (m *tenantModel) change(t *rapid.T, id string) Change {
	c := journal(id, uint64(len(m.events(id))+1), rapid.IntRange(0, 4).Draw(t, "events"))
	m.log = append(m.log, c.Events...)
	if _, exists := m.sessions[id]; !exists || rapid.Bool().Draw(t, "moves") {
		c.Info = created(id, rapid.SampledFrom(agent.States()).Draw(t, "state")).Info
		m.sessions[id] = *c.Info
	}
	if n := rapid.IntRange(0, 3).Draw(t, "approval"); n > 0 {
		status := rapid.SampledFrom([]agent.ApprovalStatus{agent.ApprovalPending, agent.ApprovalDecided}).Draw(t, "status")
		c.Approvals = []agent.Approval{{ID: fmt.Sprint(n, id), Session: id, Status: status, CreatedAt: noon}}
		m.approvals[c.Approvals[0].ID] = c.Approvals[0]
	}
	return c
}

func (m *tenantModel) delete(id string) {
	delete(m.sessions, id)
	maps.DeleteFunc(m.approvals, func(_ string, a agent.Approval) bool { return a.Session == id })
	m.log = where(m.log, func(e agent.Event) bool { return e.Session != id })
}

func (m *tenantModel) check(t *rapid.T, f *fixture, tenant *Tenant) {
	all, sessions, approvals := f.readAll(tenant, agent.Cursor{}), byKey(m.sessions), byKey(m.approvals)
	require.Equal(t, m.log, bare(all))
	require.Empty(t, f.readAll(tenant, must(tenant.Latest(""))))
	if len(all) > 0 {
		i := rapid.IntRange(0, len(all)-1).Draw(t, "resume")
		require.Equal(t, bare(all[i+1:]), bare(f.readAll(tenant, all[i].Cursor)))
		require.Equal(t, bare(m.events(all[i].Session)[all[i].Seq:]), bare(f.read(tenant, all[i].Session, all[i].Cursor)))
	}
	require.Equal(t, sessions, sessionsOf(t, tenant, ""))
	counts := must(tenant.Counts())
	for _, state := range agent.States() {
		want := where(sessions, func(s agent.SessionInfo) bool { return s.State == state })
		require.Equal(t, want, sessionsOf(t, tenant, state))
		require.Len(t, want, counts[state])
	}
	require.Len(t, must(tenant.Awake()), len(where(sessions, func(s agent.SessionInfo) bool { return !s.State.Dormant() })))
	pending := where(approvals, func(a agent.Approval) bool { return a.Status == agent.ApprovalPending })
	require.Equal(t, approvals, approvalsOf(t, tenant, agent.ApprovalFilter{All: true}))
	require.Equal(t, pending, approvalsOf(t, tenant, agent.ApprovalFilter{}))
	for id := range m.sessions {
		require.Equal(t, m.events(id), bare(f.read(tenant, id, agent.Cursor{})))
		require.Len(t, m.events(id), int(must(tenant.Load(id)).Seq))
		require.Equal(t, where(pending, func(a agent.Approval) bool { return a.Session == id }), approvalsOf(t, tenant, agent.ApprovalFilter{Session: id}))
	}
}

func TestStoreAgreesWithAModel(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		f := openFixture(t, must(os.MkdirTemp(root, "")))
		defer func() {
			f.Close()
			os.RemoveAll(f.dir)
		}()
		names, ids := []string{"acme", "acme2"}, rapid.SampledFrom([]string{"s", "s1", "s10", "t"})
		models := map[string]*tenantModel{}
		for _, name := range names {
			models[name] = &tenantModel{sessions: map[string]agent.SessionInfo{}, approvals: map[string]agent.Approval{}}
		}
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			name := rapid.SampledFrom(names).Draw(t, "tenant")
			switch rapid.SampledFrom([]string{"commit", "commit", "commit", "commit", "delete", "flush", "reopen", "crash"}).Draw(t, "step") {
			case "commit":
				var group []Change
				for _, id := range rapid.SliceOfN(ids, 1, 4).Draw(t, "sessions") {
					group = append(group, models[name].change(t, id))
				}
				f.commit(f.Tenant(name), group...)
			case "delete":
				id := ids.Draw(t, "session")
				require.NoError(t, f.Tenant(name).DeleteSession(id))
				models[name].delete(id)
			case "flush":
				require.NoError(t, f.Tenant(name).update("", (*tenantTx).flushIndex))
			case "reopen":
				f.reopen()
			case "crash":
				f.crash()
				*f = *openFixture(t, f.dir)
			}
			models[name].check(t, f, f.Tenant(name))
		}
		for _, name := range names {
			models[name].check(t, f, f.Tenant(name))
		}
	})
}
