package runtime_test

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

func pooled(c *runtime.Config) { c.WarmPool = 1 }

func TestWarmSessionHasItsOwnFilesSkillsAndConfinement(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		repo := r.Repository("AGENTS.md", "Always mention the marmalade.", "notes.txt", "first")
		Must(r.Library().Put(r.Ctx, skillText("release", "Sort the quince.")))
		for _, spec := range []agent.Spec{{}, {Workspace: repo, Isolation: agent.Copy}, {Workspace: repo, Isolation: agent.Worktree}} {
			spec.Policy, spec.Skills = Unrestricted, []string{"release"}
			require.NoError(t, r.Warm(r.Ctx, spec))
			spares := r.Processes()
			Write(repo, "notes.txt", "as of "+string(spec.Isolation))
			Git(repo, "commit", "-am", "Later")

			a := r.Agent(spec)
			require.Contains(t, spares, a.Info().PID)
			assert.True(t, uses(r, a, "release", "Sort the quince."))
			if spec.Workspace != "" {
				assert.Equal(t, r.Real, r.LastRequest().Holds("Always mention the marmalade."))
				assert.Contains(t, a.Run("run git commit -q --allow-empty -m Mine && git log -1 --format=%s && cat notes.txt", "echo"), "Mine\nas of "+spec.Isolation)
			}
			a.Kill()
			assert.True(t, remembers(r, a, "$release"))
			require.NoError(t, a.Session().Discard(r.Ctx))
		}
		require.NoError(t, r.Close())
		assert.Empty(t, Must(os.ReadDir(r.Config.Dir+"/tenants/default/sessions")))
		assert.NotContains(t, Git(repo, "worktree", "list"), "\n")
	}, pooled)
}

func TestSpareServesOnlyItsOwnTenantAndSettings(t *testing.T) {
	t.Parallel()
	r := Simulated(t, pooled)
	withTenants(r, map[string]runtime.TenantConfig{"a": {}, "b": {}})
	require.NoError(t, tenant(r, "a")().Warm(r.Ctx, agent.Spec{}))
	spares := r.Processes()
	require.Len(t, spares, 1)
	assert.NotContains(t, spares, r.AgentOf(tenant(r, "b"), agent.Spec{}).Info().PID)
	other := r.AgentOf(tenant(r, "a"), agent.Spec{Model: "another"})
	assert.NotContains(t, spares, other.Info().PID)
	other.Run()
	assert.Equal(t, "another", r.LastRequest().Model)
}

func TestSpareRunsNoExtensionThatArrivesLater(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		marker := r.Folder() + "/ran"
		spec := agent.Spec{Workspace: r.Repository(extension(marker)...), Isolation: agent.Worktree}
		require.NoError(t, r.Warm(r.Ctx, spec))
		_, err := r.Start(r.Ctx, spec)
		require.ErrorIs(t, err, agent.ErrUntrustedWorkspace)
		assert.NoFileExists(t, marker)
	}, pooled, unconfined)
}

func TestSparesGiveWayToSessions(t *testing.T) {
	t.Parallel()
	r := Simulated(t, func(c *runtime.Config) { c.WarmPool, c.MaxLive = 2, 2 })
	require.NoError(t, r.Warm(r.Ctx, agent.Spec{}))
	first, second := r.Agent(agent.Spec{Workspace: r.Folder()}), r.Agent(agent.Spec{Workspace: r.Folder()})
	assert.ElementsMatch(t, []int{first.Info().PID, second.Info().PID}, r.Processes())
}

func TestWarmReportsACLIThatCannotStart(t *testing.T) {
	t.Parallel()
	r := Simulated(t, pooled, Quirk(agenttest.CrashAtStart))
	require.ErrorIs(t, r.Warm(r.Ctx, agent.Spec{}), agent.ErrCrashed)
}

func TestStandbyTakesOverUnderTheSamePolicy(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{Recovery: agent.Recovery{Standby: true, Backoff: 1}})
		a.Run("say marmalade")
		for range 2 {
			var standby []int
			r.Until("the standby has read its config", func() bool {
				standby = slices.DeleteFunc(r.Processes(), func(pid int) bool { return pid == a.Info().PID })
				return len(standby) == 1 && len(FilesHolding(r.Config.Dir+"/tenants", agenttest.ProviderKey)) == 0
			})
			a.Kill()
			assert.True(t, remembers(r, a, "marmalade"))
			assert.Equal(t, standby[0], a.Info().PID)
			mustAsk(t, a)
		}
		assert.Len(t, Must(a.Session().Saved().List(r.Ctx, agent.Paging{})).Items, 1)
		require.NoError(t, a.Session().Saved().Reset(r.Ctx))
		assert.False(t, remembers(r, a, "marmalade"))
		require.NoError(t, a.Session().Hibernate(r.Ctx))
		assert.Empty(t, r.Processes())
	})
}
