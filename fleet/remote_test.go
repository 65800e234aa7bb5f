package fleet_test

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/fleet"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
)

var sessionFolder = regexp.MustCompile(`/\S+/sessions/\w+`)

// sameOnBoth runs a fleet here and on a server, and returns the server's results.
func sameOnBoth(s *site, f *fleet.Fleet) []fleet.Result {
	t, local, remote := s.T, *f, *f
	if s.simulated {
		local, remote = *f.Simulated(), *f.Simulated()
	} else {
		remote.CLI = agent.CLI{}
	}
	here, there := Must(local.Run(s.Ctx, options(t))), Must(remote.Run(s.Ctx, s.options()))
	require.Len(t, there, len(here))
	facts := func(r fleet.Result) []any {
		return []any{
			r.Trial, r.Outcome, r.Output, r.Denied, r.Attempts, r.Model, r.Tokens, Read(r.Artifacts, fleet.PatchFile),
			Read(r.Artifacts, fleet.SetupFile), sessionFolder.ReplaceAllString(Read(r.Artifacts, fleet.VerifyFile), ""),
		}
	}
	for i := range here {
		assert.Equal(t, facts(here[i]), facts(there[i]), "%v", there[i].Err)
		assert.Contains(t, Read(there[i].Artifacts, fleet.TranscriptFile), `"turn.finished"`)
		assert.NotEqual(t, filepath.Base(here[i].Artifacts), filepath.Base(there[i].Artifacts), "the fingerprints differ")
	}
	assert.Empty(t, s.sessions())
	return there
}

func TestExampleSuiteIsTheSameOnAServer(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		f := Must(fleet.Load("../examples/suite/fleet.yaml"))
		if f.Repeats = 1; r.Real {
			f.Tasks = f.Tasks[3:] // it has a setup, and both outcomes
		}
		var summary fleet.Summary
		for _, result := range sameOnBoth(serve(r, false), scripted(f, r)) {
			summary.Add(result)
			assert.NotEmpty(t, Read(result.Artifacts, fleet.PatchFile))
		}
		assert.Equal(t, summary.Trials, summary.Outcomes[fleet.OutcomeCompleted]+summary.Outcomes[fleet.OutcomeFailed])
		assert.Len(t, summary.Outcomes, 2)
	}, mayExec, func(c *runtime.Config) { c.WarmPool = 1 })
}

func TestWorkspacesAndDataAreTheSameOnAServer(t *testing.T) {
	s := simulatedSite(t)
	repo := s.Repository("sub/a", "old\n", "latin1", "caf\xe9\n", "forced.log", "1\n", ".autohand/notes", "1\n")
	Write(repo, ".gitignore", "*.log\n", "sub/a", "new\n", "tool", "#!/bin/sh\n")
	require.NoError(t, os.Chmod(repo+"/tool", 0o755))
	require.NoError(t, os.Symlink("tool", repo+"/link"))
	Git(repo, "add", ".")
	Git(repo, "commit", "-m", "Second")
	Write(repo, "uncommitted", "1\n")
	task := func(id string, spec agent.Spec, verify string) fleet.Task {
		spec.Policy = Unrestricted
		return fleet.Task{
			ID: id, Prompt: "Go on.", Spec: spec, Verify: verify, Retries: -1,
			Simulate: []string{"run for f in a sub/a latin1 forced.log .autohand/notes; do test ! -e $f || echo more >>$f; done"},
		}
	}
	data := task("data", agent.Spec{}, `cat "$TASK_ANSWER_FILE" "$VERIFY_DIR/check"`)
	data.Setup = `cat "$SETUP_DIR/seed"; env | grep -c 'is 42'; echo "$TASK_HINT" "$VERIFY_DIR" | tee a`
	data.SetupDir, data.VerifyDir = s.Folder("seed", "s"), s.Folder("check", "c")
	data.Data, data.Hidden = map[string]string{"answer": "is 42", "hint": "$(x)"}, []string{"answer"}
	looping := task("automode", agent.Spec{}, "")
	looping.Automode, looping.Simulate = &agent.Automode{}, []string{"write a 1", "say <promise>DONE</promise>"}
	results := sameOnBoth(s, &fleet.Fleet{Tasks: []fleet.Task{
		task("copy", agent.Spec{Workspace: repo, Isolation: agent.Copy}, "./link && cat uncommitted && git log --format=%s"),
		task("worktree", agent.Spec{Workspace: repo, Isolation: agent.Worktree}, "./link && ls && git log --format=%s"),
		task("revision", agent.Spec{Workspace: repo, Revision: "HEAD~"}, "ls && git log --format=%s"),
		task("folder", agent.Spec{Workspace: repo + "/sub", Revision: "HEAD~"}, "cat a"),
		data, looping,
	}})
	for _, result := range results {
		assert.Equal(t, fleet.OutcomeCompleted, result.Outcome, "%s: %v", result.ID, result.Err)
	}
	assert.Regexp(t, `(?s)notes.*forced.log.*latin1`, Read(results[1].Artifacts, fleet.PatchFile))
	assert.Equal(t, "is 42c", Read(results[4].Artifacts, fleet.VerifyFile))
}

func TestWhatCannotRunOnAServerIsRefusedBeforeAnyTrial(t *testing.T) {
	s := simulatedSite(t, asTenant(runtime.TenantConfig{Ceiling: &agent.Policy{}}))
	repo := s.Repository("sub/a", "1", "logs/kept.log", "1")
	Write(repo, "logs/.gitignore", "*.log\n")
	const task = "tasks:\n- id: a\n  prompt: Go\n  "
	refusal := func(f *fleet.Fleet, o fleet.Options) error {
		results, err := f.Run(s.Ctx, o)
		assert.Empty(t, results)
		assert.Empty(t, s.sessions())
		return err
	}
	for text, want := range map[string]string{
		task + "workspace: repo":                                    "fleet.yaml:2: isolation: it does not work on a server",
		task + "workspace: repo\n  isolation: shared":               ":5: isolation",
		task + "add_dirs: [repo]":                                   ":4: add_dirs",
		task + "files: [shot.png]":                                  ":4: files",
		task + "skills: [./repo]":                                   ":4: skills",
		task + "trust_workspace: true":                              ":4: trust_workspace",
		task + "mcp_servers: [{name: a, command: b}]":               ":4: mcp_servers",
		task + "verify_timeout: 7h":                                 ":4: verify_timeout",
		task + "\nconfinement: {off: true}":                         ":5: confinement",
		task + "\nvariants: [{name: v, env: {A: b}}]":               ":5: env",
		task + "\nprofile: fast":                                    `no profile "fast"`,
		task + "skills: [missing]":                                  "missing",
		task + "policy: {allow_setup: true}":                        "ceiling",
		task + "verify: 'true'":                                     "remote_exec",
		task + "isolation: worktree\n  workspace: " + repo + "/sub": "not the top of its repository",
		task + "isolation: copy\n  workspace: " + repo + "/logs":    "kept.log is tracked although it is ignored",
	} {
		assert.ErrorContains(t, refusal(load(t, text).Simulated(), s.options()), want)
	}
	plain, operator := load(t, task), s.options()
	operator.Server = s.as(api.Operator)
	assert.ErrorContains(t, refusal(plain.Simulated(), operator), "needs an admin's token")
	assert.ErrorContains(t, refusal(plain, s.options()), "needs --simulate")
	assert.ErrorContains(t, refusal(load(t, task+"\ncli: other"), s.options()), ":5: cli")
	assert.ErrorContains(t, refusal(load(t, task+"\nprofile: fast"), options(t)), "needs --server")
}

func TestVariantsNameProfilesWithinTheQuota(t *testing.T) {
	profile := func(word string) agent.CLI {
		cli := agenttest.Simulator()
		cli.Env = map[string]string{"WORD": word}
		return cli
	}
	signedOut := agenttest.Simulator()
	signedOut.ConfigJSON = []byte("{}")
	s := simulatedSite(t, asTenant(runtime.TenantConfig{
		RemoteExec: true, Quota: agent.Quota{Sessions: 1}, Profiles: map[string]agent.CLI{"one": profile("uno"), "two": profile("due"), "out": signedOut},
	}))
	f, o := load(t, `
profile: one
variants: [{name: a}, {name: b, profile: two}]
tasks: [{id: t, prompt: Go, workspace: repo, files: [repo/main.go], verify: echo $WORD}]`), s.options()
	o.OnPlan = func(plan *fleet.Plan) { assert.Equal(t, 1, plan.Parallel) }
	results := simulate(t, f, o)
	assert.Equal(t, "uno\ndue\n", Read(results["t/a"].Artifacts, fleet.VerifyFile)+Read(results["t/b"].Artifacts, fleet.VerifyFile))
	assert.Contains(t, Read(results["t/a"].Artifacts, fleet.TranscriptFile), `"files":["main.go"]`)

	f.Profile = "out"
	assert.Equal(t, map[fleet.Standing]int{fleet.StandingChanged: 1, fleet.StandingFinished: 1}, Must(f.Simulated().Plan(s.Ctx, o)).Counts)
	_, err := f.Simulated().Run(s.Ctx, o)
	assert.ErrorIs(t, err, agent.ErrNotSignedIn)
	assert.Empty(t, s.sessions())
}

func TestCancelledRunRemovesItsSessionsAndResumes(t *testing.T) {
	s := simulatedSite(t)
	f, o := load(t, `
parallel: 1
defaults: {prompt: Go}
tasks: [{id: done}, {id: asks, simulate: [run touch a], verify: test -e a}, {id: waits}]`), s.options()
	ctx, cancel := context.WithCancel(s.Ctx)
	o.Approve = func(asking context.Context, _ *fleet.Task, _ agent.Approval) (agent.Decision, error) {
		cancel()
		<-asking.Done()
		return agent.Decision{}, asking.Err()
	}
	results := Must(f.Simulated().Run(ctx, o))
	assert.Equal(t, []fleet.Outcome{fleet.OutcomeCompleted, fleet.OutcomeCancelled, fleet.OutcomeCancelled}, []fleet.Outcome{results[0].Outcome, results[1].Outcome, results[2].Outcome})
	assert.Empty(t, s.sessions())

	o.Keep, o.Approve = true, func(context.Context, *fleet.Task, agent.Approval) (agent.Decision, error) {
		return agent.Decision{Action: agent.Allow}, nil
	}
	resumed := simulate(t, f, o)
	assert.True(t, resumed["done"].Resumed)
	assert.Equal(t, fleet.OutcomeCompleted, resumed["asks"].Outcome)
	assert.FileExists(t, resumed["asks"].Workspace+"/a")
	simulate(t, f, o)
	assert.Len(t, s.sessions(), 2, "kept sessions outlast the next run")
}
