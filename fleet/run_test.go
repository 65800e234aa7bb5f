package fleet_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/runtime"
)

func TestOutcomes(t *testing.T) {
	results := simulate(t, load(t, `
parallel: 12
defaults: {prompt: Work, policy: {mode: unrestricted}, retry_delay: 1ms}
tasks:
  - {id: done, simulate: [write a.txt hi, say Wrote it.], verify: grep -q hi a.txt}
  - {id: recovered, simulate: [crash, say Back.]}
  - {id: wrong, verify: echo not there; exit 3}
  - {id: provider, simulate: [fail 500], verify: "false"}
  - {id: no-restarts, simulate: [crash], recovery: {max_restarts: 0}}
  - {id: slow, simulate: [hold], timeout: 1s}
  - {id: no-verifier, verify: no-such-verifier}
  - {id: slow-verifier, verify: sleep 600, verify_timeout: 100ms}
`), options(t))
	for id, want := range map[string]struct {
		outcome fleet.Outcome
		err     error
	}{
		"done":          {fleet.OutcomeCompleted, nil},
		"recovered":     {fleet.OutcomeCompleted, nil},
		"wrong":         {fleet.OutcomeFailed, fleet.ErrVerifyFailed},
		"provider":      {fleet.OutcomeError, agent.ErrProvider},
		"no-restarts":   {fleet.OutcomeError, agent.ErrRestartBudget},
		"slow":          {fleet.OutcomeTimeout, fleet.ErrTimeout},
		"no-verifier":   {fleet.OutcomeError, fleet.ErrNoVerdict},
		"slow-verifier": {fleet.OutcomeError, fleet.ErrNoVerdict},
	} {
		assert.Equal(t, want.outcome, results[id].Outcome, id)
		assert.ErrorIs(t, results[id].Err, want.err, id)
		assert.NotEmpty(t, results[id].Session, id)
	}
	assert.Equal(t, "Wrote it.", results["done"].Output)
	assert.NotEmpty(t, results["done"].SavedSession)
	assert.Equal(t, agent.Tokens{Input: 200, Output: 40, Total: 240}, results["done"].Tokens)
	assert.Equal(t, 1, results["recovered"].Restarts)
	assert.True(t, results["recovered"].Tokens.Incomplete)
	assert.False(t, results["no-restarts"].Tokens.Known())
	assert.EqualError(t, results["wrong"].Err, "verify failed (exit status 3)\nnot there")
}

func TestResultJSON(t *testing.T) {
	const rest = `"id":"a","outcome":"error","output":"","error":"no","session":"","saved_session":"","restarts":0,"duration_ms":0}`
	for want, tokens := range map[string]agent.Tokens{
		`{"tokens":0,`:                           {},
		`{"tokens":null,`:                        {Incomplete: true},
		`{"tokens":7,"tokens_lower_bound":true,`: {Total: 7, Incomplete: true},
	} {
		line, err := json.Marshal(fleet.Result{Trial: fleet.Trial{ID: "a"}, Outcome: fleet.OutcomeError, Err: errors.New("no"), Tokens: tokens})
		require.NoError(t, err)
		assert.JSONEq(t, want+rest, string(line))
	}
}

func TestCancellingEndsEveryStage(t *testing.T) {
	f := load(t, `
parallel: 2
defaults: {prompt: Work}
tasks: [{id: working, simulate: [hold]}, {id: verifying, verify: sleep 600}, {id: waiting}]`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o := options(t)
	o.OnProgress = func(p fleet.Progress) {
		if p.Stage == fleet.StageVerifying {
			cancel()
		}
	}
	results, err := f.Simulated().Run(ctx, o)
	require.NoError(t, err)
	require.Len(t, results, 3)
	for _, result := range results {
		assert.Equal(t, fleet.OutcomeCancelled, result.Outcome, result.ID)
		assert.ErrorIs(t, result.Err, context.Canceled)
	}
	assert.Empty(t, results[2].Session)

	results, err = f.Simulated().Run(ctx, o)
	require.NoError(t, err)
	assert.Equal(t, fleet.OutcomeCancelled, results[0].Outcome, "cancelled before it began")
}

func TestVerifyIsContained(t *testing.T) {
	t.Setenv("HOST_SECRET", "host-only-value")
	t.Setenv("PASSED", "passed-on")
	result := simulate(t, load(t, `
env: {API_TOKEN: given-to-the-cli}
pass_env: [PASSED]
tasks: [{id: a, prompt: Work, verify: 'sleep 600 & echo "[$HOST_SECRET] $PASSED $API_TOKEN $HOME"; false'}]`), options(t))["a"]
	assert.Regexp(t, `\[\] passed-on \[redacted\] /.*/sessions/.+$`, result.Err)
}

func TestSharedWorkspaceIsUsedInTurn(t *testing.T) {
	f := load(t, `
defaults: {prompt: Work, workspace: repo, policy: {mode: unrestricted}}
tasks:
  - {id: a, simulate: [think 200ms, run echo a >>log], verify: echo checked >>log}
  - {id: b, simulate: [run echo b >>log]}`)
	repo, link := f.Tasks[0].Spec.Workspace, filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(repo, link))
	f.Tasks[1].Spec.Workspace = link
	simulate(t, f, options(t))
	log, err := os.ReadFile(filepath.Join(repo, "log"))
	require.NoError(t, err)
	assert.Equal(t, "a\nchecked\nb\n", string(log))
}

func TestApprovals(t *testing.T) {
	f := load(t, `
defaults: {prompt: Work, simulate: [write a.txt hi], verify: test -e a.txt}
tasks:
  - {id: allowed}
  - {id: broken}
  - {id: panics}
  - {id: nonsense}
  - {id: expires, policy: {approval_timeout: 50ms}}
  - {id: reviewed, review_changes: true, policy: {mode: unrestricted}}
  - {id: rejected, review_changes: true, policy: {mode: unrestricted}}
  - {id: external, policy: {mode: external}}`)
	allow := agent.Decision{Action: agent.Allow}
	o := options(t)
	o.Runtime.Deciders = map[string]runtime.Decider{"": func(context.Context, agent.Approval) (agent.Decision, error) { return allow, nil }}
	o.Approve = func(ctx context.Context, task *fleet.Task, approval agent.Approval) (agent.Decision, error) {
		switch task.ID {
		case "broken":
			return allow, errors.New("no answer")
		case "panics":
			panic("no answer")
		case "nonsense":
			return agent.Decision{}, nil
		case "expires":
			<-ctx.Done()
		case "reviewed":
			assert.Contains(t, approval.Changes[0].Diff, "+hi")
		case "rejected", "external":
			return agent.Decision{Action: agent.Deny}, nil
		}
		return allow, nil
	}
	for id, result := range simulate(t, f, o) {
		if id == "allowed" || id == "reviewed" || id == "external" {
			assert.NoError(t, result.Err, id)
		} else {
			assert.Equal(t, fleet.OutcomeFailed, result.Outcome, id)
			assert.Equal(t, 1, result.Denied, id)
		}
	}
	f.Tasks = f.Tasks[:1]
	assert.Equal(t, 1, simulate(t, f, options(t))["allowed"].Denied, "with nobody to ask")
}

func TestPromptReachesTheModelWithoutTheScript(t *testing.T) {
	model, err := agenttest.NewModel()
	require.NoError(t, err)
	defer model.Close()
	f := load(t, "tasks: [{id: a, prompt: Describe it, model: other, files: [repo/main.go], images: [shot.png], simulate: [crash]}]")
	f.CLI = model.Drive(agenttest.Simulator())
	results, err := f.Run(t.Context(), options(t))
	require.NoError(t, err)
	require.NoError(t, results[0].Err)
	assert.False(t, results[0].Simulated)
	request := model.Requests()[0]
	assert.Equal(t, "other", request.Model)
	for _, text := range []string{"Describe it", "repo/main.go", "[image_url]"} {
		assert.True(t, request.Holds(text), text)
	}
	assert.False(t, request.Holds("crash"))
}

func TestWhatWouldStopEveryTaskIsOneError(t *testing.T) {
	for want, spoil := range map[agent.Code]func(*fleet.Fleet, *fleet.Options){
		agent.ErrCLINotFound:   func(f *fleet.Fleet, _ *fleet.Options) { f.CLI.Path = "no-such-cli" },
		agent.ErrNotSignedIn:   func(f *fleet.Fleet, _ *fleet.Options) { f.CLI.ConfigJSON = []byte("{}") },
		agent.ErrBadFlag:       func(f *fleet.Fleet, _ *fleet.Options) { f.CLI.Args = append(f.CLI.Args, "--odd") },
		agent.ErrRestartBudget: func(f *fleet.Fleet, _ *fleet.Options) { f.CLI = agenttest.Simulator(agenttest.CrashAtStart) },
		agent.ErrInvalid:       func(f *fleet.Fleet, _ *fleet.Options) { f.Tasks[1].Spec.Policy.Mode = agent.ModeExternal },
		agent.ErrBadWorkspace:  func(f *fleet.Fleet, o *fleet.Options) { f.Tasks[1].Spec.Workspace = filepath.Dir(o.Runtime.Dir) },
	} {
		f := &fleet.Fleet{CLI: agenttest.Simulator(), Tasks: []fleet.Task{{ID: "a", Prompt: "Work"}, {ID: "b", Prompt: "Work"}}}
		o := options(t)
		o.OnProgress = func(p fleet.Progress) { t.Errorf("%s: task %s was started", want, p.Task.ID) }
		spoil(f, &o)
		results, err := f.Run(t.Context(), o)
		assert.ErrorIs(t, err, want)
		assert.Nil(t, results)
	}
}

func TestAnotherProgramsSessionsAreLeftAlone(t *testing.T) {
	o := options(t)
	rt, err := runtime.Open(t.Context(), runtime.Config{Dir: o.Runtime.Dir, CLI: agenttest.Simulator()})
	require.NoError(t, err)
	defer rt.Close()
	s, err := rt.Start(t.Context(), agent.Spec{})
	require.NoError(t, err)
	_, err = s.Prompt(t.Context(), "Work"+agenttest.Script("hold"))
	require.NoError(t, err)

	f := load(t, oneTask).Simulated()
	_, err = f.Run(t.Context(), o)
	require.ErrorIs(t, err, agent.ErrLocked)
	require.NoError(t, rt.Close())
	_, err = f.Run(t.Context(), o)
	require.ErrorIs(t, err, agent.ErrConflict)
}
