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
)

const sayDone = "say All done. <promise>DONE</promise>"

func task(steps ...string) string { return "Work through the list." + agenttest.Script(steps...) }

func startRun(r *Rig, a *Agent, run agent.Automode) agent.RunInfo {
	return Must(a.Session().Automode().Start(r.Ctx, run))
}

func TestRunKilledInItsThirdIterationCompletesInItsWorktree(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		repo := r.Repository("README.md", "hello\n")
		a := r.Agent(agent.Spec{Workspace: repo, Isolation: agent.Worktree, Policy: Unrestricted})
		var steps []string
		for i := 1; i <= 5; i++ {
			steps = append(steps, fmt.Sprintf("run echo %d >> log", i))
			if i == 3 {
				steps = append(steps, "hold")
			}
			steps = append(steps, map[bool]string{false: "say More to do.", true: sayDone}[i == 5])
		}
		started := startRun(r, a, agent.Automode{Prompt: task(steps...), MaxIterations: 5})
		assert.Equal(t, agent.RunRunning, started.Status)
		Must(r.Model.Await(r.Ctx, func(request agenttest.Request) bool {
			return request.Holds("iteration 3 of") && request.Messages[len(request.Messages)-1].Role != "user"
		}))
		a.Kill()

		auto := a.Session().Automode()
		run := Must(auto.Wait(r.Ctx))
		assert.Equal(t, started.ID, run.ID)
		assert.Equal(t, agent.RunCompleted, run.Status)
		assert.Equal(t, "1\n2\n3\n4\n5\n", a.File("log"))
		first := Must(auto.Log(r.Ctx, run.ID, agent.Paging{Limit: 3}))
		log := append(first.Items, Must(auto.Log(r.Ctx, run.ID, agent.Paging{After: first.Next})).Items...)
		require.Len(t, log, 5)
		var tokens agent.Tokens
		for i, iteration := range log {
			assert.Equal(t, i+1, iteration.Number)
			assert.Equal(t, []string{"run_command"}, iteration.Actions)
			assert.Equal(t, i == 2, iteration.Interruptions == 1)
			patch := Must(a.Session().Workspace().DiffAt(r.Ctx, iteration.Checkpoint)).Patch
			assert.Regexp(t, fmt.Sprintf(`\+%d\n$`, i+1), patch)
			tokens = tokens.Plus(iteration.Tokens)
		}
		assert.Equal(t, tokens, run.Tokens)
		assert.Empty(t, Git(repo, "status", "--porcelain", "--ignored"), "the main checkout is untouched")
		assert.Equal(t, "Start", Git(repo, "log", "--format=%s"))
	})
}

func TestPausedRunStaysPausedThroughRestarts(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		run := startRun(r, a, agent.Automode{Prompt: task("run true", "say More.", "say Still more.", sayDone), MaxIterations: 2})
		a.Pending()
		_, err := a.Session().Automode().Start(r.Ctx, run.Automode)
		require.ErrorIs(t, err, agent.ErrConflict)
		require.NoError(t, a.Session().Automode().Pause(r.Ctx))
		a.Decide(allow)
		Nth[agent.IterationFinished](a, 1)
		a.Kill()
		r.Reopen()
		require.NoError(t, a.Session().Wake(r.Ctx))
		status := Must(a.Session().Automode().Status(r.Ctx))
		assert.Equal(t, agent.RunPaused, status.Status)
		assert.Len(t, All[agent.TurnQueued](a), 1)

		require.NoError(t, a.Session().Automode().Resume(r.Ctx))
		status = Must(a.Session().Automode().Wait(r.Ctx))
		assert.Equal(t, run.ID, status.ID)
		assert.Equal(t, agent.RunLimitReached, status.Status)
		assert.ErrorIs(t, status.Fault, agent.ErrIterationLimit)
		assert.Equal(t, 2, status.Iterations)
	})
}

func TestRunGoesOnAfterTheHostRestarts(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		run := startRun(r, a, agent.Automode{Prompt: task("say More.", "hold", "say More.", "say <promise>SHIPPED</promise>"), CompletionPromise: "SHIPPED"})
		r.Asked("iteration 2 of")
		r.Reopen()
		end := Must(a.Session().Automode().Wait(r.Ctx))
		assert.Equal(t, []any{run.ID, agent.RunCompleted, 3}, []any{end.ID, end.Status, end.Iterations})
	})
}

func TestRunsEndInDistinctWays(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(unrestricted)
		auto := a.Session().Automode()
		require.ErrorIs(t, auto.Pause(r.Ctx), agent.ErrConflict)
		for _, bad := range []agent.Automode{{}, {Prompt: "x", MaxIterations: -1}, {Prompt: "x", Budget: agent.Budget{Tokens: -1}}} {
			_, err := auto.Start(r.Ctx, bad)
			require.ErrorIs(t, err, agent.ErrInvalid)
		}

		startRun(r, a, agent.Automode{Prompt: "To cancel." + task("hold")})
		r.Asked("To cancel.")
		require.NoError(t, auto.Cancel(r.Ctx))
		assert.Equal(t, agent.RunCancelled, Must(auto.Wait(r.Ctx)).Status)

		startRun(r, a, agent.Automode{Prompt: task("fail 401")})
		failed, err := auto.Wait(r.Ctx)
		require.ErrorIs(t, err, agent.ErrProviderAuth)
		assert.Equal(t, agent.RunFailed, failed.Status)

		for code, run := range map[agent.Code]agent.Automode{
			agent.ErrTokenBudget: {Prompt: task("say More."), Budget: agent.Budget{Tokens: 300}},
			agent.ErrToolBudget:  {Prompt: task("run echo >> log", "run echo >> log", "say More."), Budget: agent.Budget{ToolCalls: 3}},
			agent.ErrTimeBudget:  {Prompt: task("think 1h"), Budget: agent.Budget{Time: 200 * time.Millisecond}},
		} {
			startRun(r, a, run)
			end := Must(auto.Wait(r.Ctx))
			assert.Equal(t, agent.RunLimitReached, end.Status)
			assert.ErrorIs(t, end.Fault, code)
		}
		assert.Equal(t, "\n\n\n", a.File("log"))
		assert.Len(t, Must(auto.List(r.Ctx, agent.Paging{})).Items, 5)
	})
}

func TestBudgetsStopTurnsAndSessions(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(unrestricted)
		for code, test := range map[agent.Code]struct {
			budget agent.Budget
			steps  []string
		}{
			agent.ErrToolBudget:  {agent.Budget{ToolCalls: 1}, []string{"run touch one", "run touch two"}},
			agent.ErrTokenBudget: {agent.Budget{Tokens: 200}, []string{"run true"}},
			agent.ErrTimeBudget:  {agent.Budget{Time: 200 * time.Millisecond}, []string{"hold"}},
		} {
			require.NoError(t, a.Session().Settings().SetBudgets(r.Ctx, agent.Budgets{Turn: test.budget}))
			_, err := a.Outcome(a.Begin("Go on.", test.steps...))
			require.ErrorIs(t, err, code)
		}
		assert.FileExists(t, a.Info().Workspace+"/one")
		assert.NoFileExists(t, a.Info().Workspace+"/two")

		require.NoError(t, a.Session().Hibernate(r.Ctx))
		require.NoError(t, a.Session().Settings().SetBudgets(r.Ctx, agent.Budgets{Session: agent.Budget{Tokens: a.Info().Tokens.Total + 1}}))
		last, unaffordable := a.Begin("Last.", "think 300ms", "say last"), a.Begin("One too many.")
		a.Finish(last)
		_, err := a.Outcome(unaffordable)
		require.ErrorIs(t, err, agent.ErrTokenBudget)
		r.Reopen()
		_, err = a.Session().Prompt(r.Ctx, "Refused.")
		require.ErrorIs(t, err, agent.ErrTokenBudget)
	})
}

func TestRateLimitedTurnsResumeAtStaggeredTimes(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		agents := make([]*Agent, map[bool]int{false: 30, true: 2}[r.Real])
		for i := range agents {
			agents[i] = r.Agent(agent.Spec{Recovery: agent.Recovery{MaxRestarts: -1, MaxContinues: 1, RateLimitBackoff: 200 * time.Millisecond}})
			agents[i].Begin("Go on.", "fail 429", "fail 429", "say through")
		}
		waits := map[time.Duration]bool{}
		for _, a := range agents {
			info := a.Finish(1)
			assert.Equal(t, "through", info.Output)
			assert.Len(t, All[agent.TurnThrottled](a), 2)
			assert.Contains(t, All[agent.StateChanged](a), agent.StateChanged{State: agent.StateThrottled})
			for event, err := range a.Session().Turn(1).Events(r.Ctx) {
				if throttled, ok := Must(event, err).Payload().(agent.TurnThrottled); ok {
					waits[throttled.ResumeAt.Sub(event.Time)] = true
				}
			}
		}
		assert.Len(t, waits, 2*len(agents))
	})
}
