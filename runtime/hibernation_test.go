package runtime_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

func TestIdleSessionHibernatesAndRemembers(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		a.Run("say marmalade")
		saved := a.Reach(agent.StateHibernated).SavedSession
		starts := len(All[agent.ProcessReady](a))
		assert.Len(t, Must(a.Session().Saved().Messages(r.Ctx, "", agent.Paging{})).Items, 2)
		assert.Len(t, Must(a.Session().Saved().List(r.Ctx, agent.Paging{})).Items, 1)
		assert.Empty(t, Must(a.Session().Workspace().Diff(r.Ctx)).Patch)
		assert.Empty(t, r.Processes())
		assert.Len(t, All[agent.ProcessReady](a), starts, "reading wakes nothing")

		assert.True(t, remembers(r, a, "marmalade"))
		assert.Equal(t, saved, a.Info().SavedSession)
	}, func(c *runtime.Config) { c.IdleTimeout = 100 * time.Millisecond })
}

func TestHibernatedOnlyOnceGoneAndOneProcessWakes(t *testing.T) {
	t.Parallel()
	r := Simulated(t, Quirk(agenttest.IgnoreExit))
	a := r.Agent(agent.Spec{})
	a.Run("say marmalade")
	hibernated := make(chan error)
	go func() { hibernated <- a.Session().Hibernate(r.Ctx) }()
	stubborn := a.Reach(agent.StateStopping).PID
	turn := a.Begin("Meanwhile.")
	assert.Equal(t, []int{stubborn}, r.Processes())
	require.NoError(t, <-hibernated)
	assert.NotContains(t, r.Processes(), stubborn)
	a.Finish(turn)
	assert.True(t, r.LastRequest().Holds("marmalade"))
	assert.Len(t, r.Processes(), 1)
	assert.Len(t, All[agent.ProcessReady](a), 2)
	assert.Zero(t, a.Info().Restarts)
	a.Kill() // so that closing need not outwait it
}

// mostLive returns the most processes that the journal shows alive at once.
func mostLive(r *Rig) (most int) {
	live := map[string]bool{}
	for event, err := range r.Events(r.Ctx, runtime.NoFollow()) {
		switch Must(event, err).Payload().(type) {
		case agent.ProcessReady:
			live[event.Session] = true
		case agent.ProcessExited:
			delete(live, event.Session)
		}
		most = max(most, len(live))
	}
	return most
}

func TestManySessionsShareFewProcesses(t *testing.T) {
	t.Parallel()
	r := Simulated(t, func(c *runtime.Config) { c.MaxLive = 3 })
	agents := make([]*Agent, 12)
	for i := range agents {
		agents[i] = r.Adopt(Must(r.Create(r.Ctx, agent.Spec{})))
		agents[i].Begin("Go on.", "run true", fmt.Sprint("say ", i))
	}
	for _, a := range agents {
		a.Pending() // all twelve wait at once, on three processes
	}
	for _, a := range agents {
		a.Decide(allow)
	}
	for i, a := range agents {
		assert.Equal(t, fmt.Sprint(i), a.Finish(1).Output)
		assert.Len(t, All[agent.ToolEnded](a), 1)
	}
	assert.LessOrEqual(t, mostLive(r), 3)
}

func TestOneTenantCannotTakeEveryProcess(t *testing.T) {
	t.Parallel()
	r := Simulated(t, func(c *runtime.Config) { c.MaxLive = 4 })
	withTenants(r, map[string]runtime.TenantConfig{"greedy": {}, "modest": {}})
	for range 10 {
		Must(Must(tenant(r, "greedy")().Create(r.Ctx, agent.Spec{})).Prompt(r.Ctx, "Go on."+agenttest.Script("hold")))
	}
	assert.Equal(t, "served", r.AgentOf(tenant(r, "modest"), agent.Spec{}).Run("say served"))
}
