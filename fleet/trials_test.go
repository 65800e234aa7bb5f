package fleet_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/fleet"
	. "github.com/drover-runtime/drover/internal/testkit"
)

func TestExampleSuite(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		f, o := scripted(Must(fleet.Load("../examples/suite/fleet.yaml")), r), options(t)
		f.Repeats = 1
		results := Must(f.Run(r.Ctx, o))
		require.Len(t, results, 8)
		for _, result := range results {
			if label := result.Label(); label == "median/small" || label == "paths/small" {
				assert.ErrorIs(t, result.Err, fleet.ErrVerifyFailed, label)
				assert.Contains(t, Read(result.Artifacts, fleet.VerifyFile), "FAIL")
			} else {
				assert.NoError(t, result.Err, label)
			}
			assert.Regexp(t, `^diff --git a/\w+\.sh `, Read(result.Artifacts, fleet.PatchFile))
			assert.NotRegexp(t, `autohand|my notes`, Read(result.Artifacts, fleet.PatchFile))
			assert.Contains(t, Read(result.Artifacts, fleet.TranscriptFile), "write_file")
			assert.NotEmpty(t, result.CLIVersion)
		}
		assert.Contains(t, string(Must(fleet.OpenResults(o.Runtime.Dir)).Variants[0].Config), "openrouter")
		for _, record := range []string{"run.json", "trials"} {
			assert.Empty(t, FilesHolding(filepath.Join(o.Runtime.Dir, record), agenttest.ProviderKey))
			assert.Empty(t, FilesHolding(filepath.Join(o.Runtime.Dir, record), agenttest.AccountToken))
		}
		assert.Empty(t, Must(filepath.Glob(o.Runtime.Dir+"/tenants/*/sessions/*")), "sessions are discarded")
	})
}

func TestVariantsAndRepeatsStartFresh(t *testing.T) {
	t.Parallel()
	f := load(t, `
repeats: 2
variants:
  - {name: free, env: {WORD: free}, policy: {mode: unrestricted}}
  - {name: bound, policy: {mode: restricted}}
tasks:
  - id: a
    prompt: Work
    workspace: repo
    policy: {deny_patterns: [touch]}
    simulate: [run echo $WORD >>log, run touch denied]
    verify: test "$(cat log)" = free && test ! -e denied`)
	results := simulate(t, f, options(t))
	for label, want := range map[string]fleet.Outcome{"a/free": "completed", "a/free#2": "completed", "a/bound": "failed", "a/bound#2": "failed"} {
		assert.Equal(t, want, results[label].Outcome, label)
	}
	assert.NoFileExists(t, filepath.Join(f.Tasks[0].Spec.Workspace, "log"))

	for text, want := range map[string]string{
		"variants: [{name: a}, {name: A}]":           `:4: name: two variants are named "A"`,
		"variants: [{name: ../a}]":                   ":4: name: every variant needs one",
		"variants: [{name: a, policy: {mode: odd}}]": `:4: policy.mode: mode is "odd"`,
		"variants: [{name: a, cli_args: [--yes]}]":   "cli_args cannot hold --yes",
		"repeats: 1000001":                           ":4: repeats: tasks, variants and repeats must make",
	} {
		_, err := fleet.Load(write(t, oneTask+text))
		assert.ErrorContains(t, err, want)
	}
}

func TestFaultsAreRetriedWithinTheBound(t *testing.T) {
	t.Parallel()
	results := simulate(t, load(t, `
defaults: {prompt: Work, retries: 1, retry_delay: 1ms}
tasks:
  - {id: provider, simulate: [fail 500]}
  - {id: never, simulate: [fail 500], retries: 0}
  - {id: in-place, simulate: [fail 500], workspace: repo}
  - {id: signed-out, simulate: [fail 401]}
  - {id: wrong, verify: "false"}
  - {id: setup, setup: echo broken; false}
  - {id: flaky, verify: 'test -e ~/once || { touch ~/once; exit 125; }'}
  - {id: messy, verify: mkdir tests && touch tests/a && exit 125}`), options(t))
	for id, want := range map[string]struct {
		err      error
		attempts int
	}{
		"provider": {agent.ErrProvider, 2}, "never": {agent.ErrProvider, 1}, "in-place": {agent.ErrProvider, 1}, "signed-out": {agent.ErrProviderAuth, 1},
		"wrong": {fleet.ErrVerifyFailed, 1}, "setup": {fleet.ErrSetupFailed, 2}, "flaky": {nil, 2}, "messy": {fleet.ErrNoVerdict, 2},
	} {
		assert.ErrorIs(t, results[id].Err, want.err, id)
		assert.Equal(t, want.attempts, results[id].Attempts, id)
		assert.Equal(t, id == "wrong" || id == "flaky", results[id].Outcome.Scored(), id)
	}
	assert.EqualValues(t, 120, results["flaky"].Tokens.Total, "only the verifier ran again")
	assert.EqualValues(t, 240, results["messy"].Tokens.Total, "it had changed the workspace")
}

func TestRateLimitSlowsTheRunAndIsNoTimeout(t *testing.T) {
	t.Parallel()
	// The wait is at least half of the backoff, so longer than the timeout.
	f := load(t, "tasks: [{id: a, prompt: Work, simulate: [fail 429, say Back.], timeout: 2s, recovery: {rate_limit_backoff: 4s}}]")
	o, lowest := options(t), fleet.DefaultParallel
	o.OnProgress = func(p fleet.Progress) { lowest = min(lowest, p.Parallel) }
	result := simulate(t, f, o)["a"]
	require.NoError(t, result.Err)
	assert.Equal(t, "Back.", result.Output)
	assert.Equal(t, fleet.DefaultParallel/2, lowest)
}

func TestResuming(t *testing.T) {
	t.Parallel()
	f, o := load(t, `
env: {API_TOKEN: first-value}
defaults: {prompt: Work, retries: 0}
tasks: [{id: right, workspace: repo, isolation: copy}, {id: wrong, verify: "false"}, {id: broken, verify: exit 125}]`), options(t)
	standings := func() (all []fleet.Standing) {
		for trial := range Must(f.Simulated().Plan(t.Context(), o)).Trials() {
			all = append(all, trial.Standing)
		}
		return all
	}
	assert.Equal(t, []fleet.Standing{"new", "new", "new"}, standings())
	assert.Empty(t, Must(os.ReadDir(o.Runtime.Dir)), "a plan writes nothing")
	first := simulate(t, f, o)

	f.CLI.Env["API_TOKEN"], f.Parallel = "renewed-value", 1
	for id, result := range simulate(t, f, o) {
		assert.True(t, result.Resumed, id)
		assert.Equal(t, []any{first[id].Session, first[id].Outcome, first[id].Tokens}, []any{result.Session, result.Outcome, result.Tokens})
		assert.Equal(t, id == "wrong", agent.FaultOf(result.Err) != nil && agent.FaultOf(result.Err).Code == fleet.ErrVerifyFailed)
	}

	o.RerunErrors, f.Tasks[1].Verify = true, "true"
	Write(f.Tasks[0].Spec.Workspace, "main.go", "package other\n")
	assert.Equal(t, []fleet.Standing{"changed", "changed", "again"}, standings())
	o.Only = []string{"wr*", "broken"}
	results := Must(f.Simulated().Run(t.Context(), o))
	require.Len(t, results, 2)
	assert.NoError(t, results[0].Err)
	assert.Equal(t, 2, results[1].Attempts)

	o.Only, f.Tasks[1].Verify = []string{"wrong"}, "false"
	assert.Equal(t, []fleet.Standing{"finished"}, standings(), "undoing a change brings its result back")
	Write(first["wrong"].Artifacts, "result.json", "{")
	_, err := f.Simulated().Run(t.Context(), o)
	assert.ErrorIs(t, err, agent.ErrDamaged)
	o.Only = []string{"rigth"}
	_, err = f.Plan(t.Context(), o)
	assert.ErrorContains(t, err, `no task matches "rigth"; did you mean "right"?`)
}

func TestTokenBudgetSpansRuns(t *testing.T) {
	t.Parallel()
	f, o := load(t, oneTask+"parallel: 1\nrepeats: 4\ntoken_budget: 200"), options(t)
	for _, run := range []struct{ budget, completed int }{{200, 2}, {200, 2}, {300, 3}} {
		f.TokenBudget = int64(run.budget)
		summary := Must(f.Simulated().Stream(t.Context(), o))
		assert.Equal(t, map[fleet.Outcome]int{"completed": run.completed, "cancelled": 4 - run.completed}, summary.Outcomes)
	}
	assert.ErrorIs(t, simulate(t, f, o)["a#4"].Err, agent.ErrTokenBudget)
}

func TestWorkThatNoPatchHoldsIsKept(t *testing.T) {
	t.Parallel()
	f, o := load(t, "tasks: [{id: a, prompt: Work, policy: {mode: unrestricted}, simulate: [run git init inner]}]"), options(t)
	kept := simulate(t, f, o)["a"].Workspace
	f.Tasks[0].Simulate, o.Keep = []string{"write b.txt hi"}, true
	assert.Equal(t, "hi", Read(simulate(t, f, o)["a"].Workspace, "b.txt"))
	assert.DirExists(t, filepath.Join(kept, "inner"), "a later run leaves it")
}

func TestResultThatCannotBeSavedStopsTheRun(t *testing.T) {
	t.Parallel()
	f, o := load(t, oneTask+"parallel: 1\nrepeats: 2"), options(t)
	o.OnPlan = func(*fleet.Plan) { Write(o.Runtime.Dir, "trials/a", "in the way") }
	summary, err := f.Simulated().Stream(t.Context(), o)
	assert.ErrorIs(t, err, agent.ErrStorage)
	assert.Equal(t, map[fleet.Outcome]int{"error": 1, "cancelled": 1}, summary.Outcomes)
}
