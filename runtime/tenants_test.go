package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

// withTenants reopens the rig with the given tenants and no others.
func withTenants(r *Rig, configs map[string]runtime.TenantConfig) {
	NeedConfinement(r.T)
	r.Config.Tenants = func(_ context.Context, name string) (runtime.TenantConfig, error) {
		if config, ok := configs[name]; ok {
			return config, nil
		}
		return runtime.TenantConfig{}, agent.ErrNotFound
	}
	r.Reopen()
}

func tenant(r *Rig, name string) func() *runtime.Tenant {
	return func() *runtime.Tenant { return Must(r.For(r.Ctx, name)) }
}

func TestAnotherTenantsIDsAreNotFound(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	withTenants(r, map[string]runtime.TenantConfig{"a": {}, "b": {}})
	a, b := r.AgentOf(tenant(r, "a"), agent.Spec{}), r.AgentOf(tenant(r, "b"), agent.Spec{})
	a.Run("say marmalade")
	offer := Must(a.Session().Handoff().Create(r.Ctx))
	a.Begin("Go on.", "run true")
	pending := a.Pending()
	r.Reopen()

	other := b.Tenant()
	_, getErr := other.Get(r.Ctx, a.ID)
	_, decideErr := other.Approvals().Decide(r.Ctx, pending.ID, allow)
	_, unknownErr := r.For(r.Ctx, "c")
	for _, err := range []error{
		getErr, decideErr, unknownErr, b.Session().Saved().Attach(r.Ctx, offer.SavedSession), b.Session().Handoff().Attach(r.Ctx, offer.Token),
	} {
		require.ErrorIs(t, err, agent.ErrNotFound)
	}
	for event, err := range other.Events(r.Ctx, runtime.NoFollow()) {
		require.Equal(t, b.ID, Must(event, err).Session)
	}
	assert.Empty(t, Must(other.Audit().List(r.Ctx, agent.AuditFilter{Session: a.ID})).Items)
	assert.Empty(t, Must(r.List(r.Ctx, agent.SessionFilter{})).Items)
	_, err := r.For(r.Ctx, "../a")
	require.ErrorIs(t, err, agent.ErrInvalid)
}

func TestDeletingATenantRemovesItsDataAlone(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	repo := r.Repository("file", "")
	withTenants(r, map[string]runtime.TenantConfig{"a": {Root: repo}, "b": {}})
	a := r.AgentOf(tenant(r, "a"), agent.Spec{Workspace: ".", Isolation: agent.Worktree, Policy: Unrestricted})
	b := r.AgentOf(tenant(r, "b"), agent.Spec{})
	turn := a.Session().Turn(a.Begin("Go on.", "write work.txt marmalade", "hold"))
	Nth[agent.ToolEnded](a, 1)

	require.NoError(t, r.DeleteTenant(r.Ctx, "a"))
	_, err := turn.Wait(r.Ctx)
	require.Error(t, err)
	assert.Equal(t, []int{b.Info().PID}, r.Processes())
	assert.NoDirExists(t, r.Config.Dir+"/tenants/a")
	assert.NotContains(t, Git(repo, "worktree", "list"), "\n")
	assert.Empty(t, Must(a.Tenant().Audit().List(r.Ctx, agent.AuditFilter{})).Items)
	assert.Equal(t, "anew", r.AgentOf(a.Tenant, agent.Spec{}).Run("say anew"))
	assert.Equal(t, "unharmed", b.Run("say unharmed"))
}

func TestNoSessionExceedsTheCeiling(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		configs := map[string]runtime.TenantConfig{"a": {Ceiling: &agent.Policy{DenyPatterns: []string{"touch"}}}}
		withTenants(r, configs)
		a := r.AgentOf(tenant(r, "a"), unrestricted)
		a.Run("run touch denied", "run echo > allowed")
		assert.NoFileExists(t, a.Info().Workspace+"/denied")
		assert.FileExists(t, a.Info().Workspace+"/allowed")
		for _, spec := range []agent.Spec{{TrustWorkspace: true}, {Policy: agent.Policy{AllowSetup: true}}, {Policy: agent.Policy{EnableTools: []string{"create_team"}}}} {
			_, err := a.Tenant().Create(r.Ctx, spec)
			require.ErrorIs(t, err, agent.ErrDenied)
		}
		require.ErrorIs(t, a.Session().Policy().Set(r.Ctx, agent.Policy{Commands: []string{"/init"}}), agent.ErrDenied)

		configs["a"] = runtime.TenantConfig{Ceiling: &agent.Policy{Mode: agent.ModeInteractive}}
		require.NoError(t, r.Reload(r.Ctx, "a"))
		mustAsk(t, a)
	})
}

func TestPathsStayWithinTheRoot(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	root, theirs := r.Folder("project/file", ""), r.Repository("private.txt", "marmalade")
	require.NoError(t, os.Symlink(theirs, root+"/link"))
	Write(root, "pointer/.git", "gitdir: "+theirs+"/.git")
	withTenants(r, map[string]runtime.TenantConfig{"a": {Root: root}, "b": {Root: theirs}, "rootless": {}, "nested": {Root: root + "/project"}})
	a := tenant(r, "a")()
	assert.Equal(t, root+"/project", Must(Must(a.Create(r.Ctx, agent.Spec{Workspace: "project"})).Info(r.Ctx)).Workspace)
	refusals := map[string]bool{}
	for _, spec := range []agent.Spec{{Workspace: theirs}, {Workspace: "link"}, {Workspace: ".."}, {Workspace: "/no/such/folder"}, {AddDirs: []string{theirs}}} {
		_, err := a.Create(r.Ctx, spec)
		require.ErrorIs(t, err, agent.ErrDenied)
		refusals[err.Error()] = true
	}
	assert.Len(t, refusals, 1, "a refusal does not tell what exists")
	_, err := a.Create(r.Ctx, agent.Spec{Workspace: "pointer", Isolation: agent.Worktree})
	require.ErrorIs(t, err, agent.ErrBadWorkspace)
	_, err = tenant(r, "rootless")().Create(r.Ctx, agent.Spec{Workspace: root})
	require.ErrorIs(t, err, agent.ErrDenied)
	_, err = r.For(r.Ctx, "nested")
	require.ErrorIs(t, err, agent.ErrInvalid)

	swapped := Must(a.Create(r.Ctx, agent.Spec{Workspace: "project"}))
	require.NoError(t, errors.Join(os.RemoveAll(root+"/project"), os.Symlink(theirs, root+"/project")))
	require.ErrorIs(t, swapped.Wake(r.Ctx), agent.ErrBadWorkspace)

	for _, spec := range []agent.Spec{{Workspace: theirs}, {TrustWorkspace: true}, {Skills: []string{"/etc"}}, {MCPServers: []agent.MCPServer{{Name: "x", Command: "sh"}}}} {
		_, err := r.Create(runtime.AsRemote(r.Ctx), spec)
		require.ErrorIs(t, err, agent.ErrDenied)
	}
}

func requireOverQuota(t *testing.T, err error) {
	t.Helper()
	require.ErrorIs(t, err, agent.ErrQuota)
	assert.Positive(t, agent.FaultOf(err).RetryAfter)
}

func TestQuotasOfSessionsPromptsAndProcesses(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	withTenants(r, map[string]runtime.TenantConfig{"a": {Quota: agent.Quota{Sessions: 3, QueuedPrompts: 2, LiveProcesses: 2}}})
	owner := tenant(r, "a")
	first, second := r.AgentOf(owner, agent.Spec{}), r.AgentOf(owner, agent.Spec{})
	third := r.AgentOf(owner, agent.Spec{})
	assert.Equal(t, agent.StateHibernated, first.Reach(agent.StateHibernated).State, "the one that was idle longest makes room")
	_, err := owner().Create(r.Ctx, agent.Spec{})
	requireOverQuota(t, err)

	for _, a := range []*Agent{second, third} {
		a.Begin("Busy.", "hold")
		a.Begin("Queued.")
	}
	_, err = first.Session().Prompt(r.Ctx, "No process.")
	requireOverQuota(t, err)
	_, err = second.Session().Prompt(r.Ctx, "No place.")
	requireOverQuota(t, err)
	assert.Len(t, r.Processes(), 2)

	require.NoError(t, second.Session().Delete(r.Ctx))
	first.Run()
	Must(owner().Create(r.Ctx, agent.Spec{}))
}

func TestQuotaOfSessionsHoldsUnderARush(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	withTenants(r, map[string]runtime.TenantConfig{"a": {Quota: agent.Quota{Sessions: 5}}})
	var made atomic.Int32
	var callers sync.WaitGroup
	for range 40 {
		callers.Go(func() {
			if _, err := tenant(r, "a")().Create(r.Ctx, agent.Spec{}); err == nil {
				made.Add(1)
			}
		})
	}
	callers.Wait()
	assert.InDelta(t, 3, made.Load(), 2)
}

func TestTokensADayStopPromptsAndRuns(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	withTenants(r, map[string]runtime.TenantConfig{"a": {Quota: agent.Quota{TokensPerDay: 300}}})
	a := r.AgentOf(tenant(r, "a"), agent.Spec{})
	startRun(r, a, agent.Automode{Prompt: task("say More.")})
	run := Must(a.Session().Automode().Wait(r.Ctx))
	assert.Equal(t, agent.RunLimitReached, run.Status)
	assert.Equal(t, 3, run.Iterations)
	r.Reopen()
	_, err := r.AgentOf(a.Tenant, agent.Spec{}).Session().Prompt(r.Ctx, "Refused.")
	requireOverQuota(t, err)
	assert.EqualValues(t, 360, Must(a.Tenant().Usage(r.Ctx, run.EndedAt))[0].Tokens.Total)
}

func TestMemoryQuotaEndsTheTree(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		withTenants(r, map[string]runtime.TenantConfig{"a": {Quota: agent.Quota{MemoryBytes: 400 << 20}}})
		a := r.AgentOf(tenant(r, "a"), unrestricted)
		_, err := a.Outcome(a.Begin("Go on.", "run (head -c 500000000 /dev/zero; sleep 600) | tail -c 500000000"))
		require.ErrorIs(t, err, agent.ErrMemory)
		assert.Equal(t, "fine", a.Run("say fine"))
	})
}

func TestKeyGivesOneSession(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	spec := agent.Spec{Name: "once", Key: "k"}
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() { Must(r.Create(r.Ctx, spec)) })
	}
	callers.Wait()
	r.Reopen()
	s := Must(r.Create(r.Ctx, spec))
	assert.Len(t, Must(r.List(r.Ctx, agent.SessionFilter{})).Items, 1)
	_, err := r.Create(r.Ctx, agent.Spec{Name: "other", Key: "k"})
	require.ErrorIs(t, err, agent.ErrConflict)
	require.NoError(t, s.Delete(r.Ctx))
	assert.NotEqual(t, s.ID(), Must(r.Create(r.Ctx, spec)).ID())
}

func TestListSearchesAndRunsBackwards(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	for i := range 7 {
		Must(r.Create(r.Ctx, agent.Spec{Name: fmt.Sprint([]string{"Äpfel ", `pe"ar","x `}[i%2], i)}))
	}
	names := func(filter agent.SessionFilter) (all string) {
		for filter.Limit = 2; ; {
			page := Must(r.List(r.Ctx, filter))
			for _, info := range page.Items {
				all += info.Spec.Name[len(info.Spec.Name)-1:]
			}
			if filter.After = page.Next; page.Next == "" {
				return all
			}
		}
	}
	assert.Equal(t, "6543210", names(agent.SessionFilter{Newest: true}))
	assert.Equal(t, "6420", names(agent.SessionFilter{Newest: true, State: agent.StateHibernated, Search: "äPF"}))
	assert.Equal(t, "135", names(agent.SessionFilter{Search: `e"a`}))
	assert.Equal(t, "3", names(agent.SessionFilter{Search: "x 3"}))
}
