package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/internal/codec"
)

// writeFleet writes fleet.yaml, and the CLI's config beside it.
func (u user) writeFleet(cli agent.CLI, tasks ...fleet.Task) {
	u.write("autohand.json", string(cli.ConfigJSON))
	cli.Config = "autohand.json"
	u.write("fleet.yaml", string(codec.MustMarshal(fleet.Fleet{CLI: cli, Parallel: len(tasks), Tasks: tasks})))
}

func (u user) runsTheExample() {
	text, err := os.ReadFile(example)
	require.NoError(u, err)
	u.write("repo/fleet.yaml", string(text))
	p := u.start("run", "--simulate", "--json", "repo/fleet.yaml").exits(0)
	results, recovered := p.results(), 0
	assert.Len(u, results, 20)
	for id, result := range results {
		assert.Equal(u, "completed", result.Outcome, id)
		assert.True(u, result.Simulated, id)
		assert.NotEmpty(u, result.SavedSession, id)
		recovered += min(result.Restarts, 1)
	}
	assert.Equal(u, 5, recovered)
	assert.Contains(u, p.stderr.String(), "20 simulated tasks")
	assert.Equal(u, []string{u.path("repo/fleet.yaml")}, u.glob("*/*"), "nothing is left behind")
}

func TestExampleOutsideTheCheckout(t *testing.T) { newUser(t).runsTheExample() }

func TestRunOnAServer(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("serve.yaml", "tenants: {default: {remote_exec: true}}")
	u.write("fleet.yaml", `
defaults: {prompt: Work, policy: {mode: unrestricted}, verify: test -e begun}
tasks: [{id: held, simulate: [run touch begun, hold]}, {id: right, simulate: [run touch begun]}, {id: wrong}]`)
	url := u.serve(nil, "--config", "serve.yaml").url
	u.write("token", u.local("token", "create", "--tenant", "default", "--role", "admin"))
	run := func(more ...string) *process {
		return u.start(append([]string{"run", "--simulate", "--json", "--server", url, "--data", "results", "fleet.yaml"}, more...)...)
	}
	assert.Contains(t, run().exits(2).stderr.String(), "DROVER_TOKEN")
	killed := run("--token-file", "token", "--only", "held")
	killed.stderr.await(t, "touch begun", 1)
	require.NoError(t, killed.Process.Kill())
	killed.exits(-1)

	next := run("--token-file", "token", "--only", "right,wrong").exits(1)
	assert.Contains(t, next.stderr.String(), "which an earlier run left unfinished")
	assert.Equal(t, "completed failed", next.results()["right"].Outcome+" "+next.results()["wrong"].Outcome)
	assert.Empty(t, u.local("ps", "--json"))
}

func TestPlainOutput(t *testing.T) {
	u := newUser(t)
	u.write("fleet.yaml", `
tasks:
  - {id: asks, prompt: Work, simulate: ["run touch \e[2Ja"], verify: "printf 'no \\033[31m'; false"}
  - {id: talks, prompt: Work, simulate: ["say \e]0;title\a \x9b2J"]}`)
	p := u.start("run", "--simulate", "--data", "data", "fleet.yaml").exits(1)
	assert.Regexp(t, `failed +asks .*1 denied, simulated`, p.stdout.String())
	assert.Contains(t, p.stdout.String(), `\x1b]0;title\a \u009b2J`)
	assert.Contains(t, p.stdout.String(), "1 completed, 1 failed")
	assert.Regexp(t, `denied run_command touch .*no rule allows.*there is no terminal to ask on`, p.stderr.String())

	again := u.start("run", "--simulate", "--json", "--data", "data", "fleet.yaml").exits(1)
	assert.Equal(t, "\x1b]0;title\a \u009b2J", again.results()["talks"].Output)
	assert.False(t, strings.ContainsAny(fmt.Sprint(&p.stdout, &p.stderr, &again.stdout), "\x1b\a\u009b"))
}

func TestRunsAtOnceKeepTheirOwnData(t *testing.T) {
	u := newUser(t)
	u.writeFleet(agenttest.Simulator(), fleet.Task{ID: "a", Prompt: "Work"})
	first, second := u.start("run", "fleet.yaml"), u.start("run", "fleet.yaml")
	output := fmt.Sprint(&first.exits(0).stderr, &second.exits(0).stderr)
	dirs := u.glob("home/.local/state/drover/runs/*")
	assert.Len(t, dirs, 2)
	for _, dir := range dirs {
		assert.Contains(t, output, "Data directory: "+dir)
	}
}

func TestUnusableCLIGivesOneMessage(t *testing.T) {
	u, signedOut := newUser(t), agenttest.Simulator()
	signedOut.ConfigJSON = []byte("{}")
	for want, cli := range map[string]agent.CLI{"install Autohand Code": {Path: "no-such-cli"}, "autohand login": signedOut} {
		u.writeFleet(cli, fleet.Task{ID: "a", Prompt: "Work"}, fleet.Task{ID: "b", Prompt: "Work"})
		assert.Regexp(t, "^orchestrator: .*"+want+".*\n$", u.start("run", "fleet.yaml").exits(2).stderr.String())
	}
	assert.Empty(t, u.glob("home/.local/state/drover/runs/*"))
}

func TestClosedOutputCancelsTheRun(t *testing.T) {
	u := newUser(t)
	u.write("fleet.yaml", "tasks: [{id: a, prompt: Work}, {id: b, prompt: Work, simulate: [hold]}]")
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close()
	reader.Close()
	p := u.command("run", "--simulate", "fleet.yaml")
	p.Stdout = writer
	require.NoError(t, p.Start())
	assert.Contains(t, p.exits(1).stderr.String(), "broken pipe")
	assert.Empty(t, u.glob("tmp/*"))
}

// held makes the file "begun", and the file "resumed" if it is ever carried on.
const held = `
parallel: 1
defaults: {prompt: Work, workspace: repo, policy: {mode: unrestricted}}
tasks: [{id: held, simulate: [run touch begun, hold, run touch resumed]}, {id: queued}]`

func TestLaterRunDoesNotCarryOn(t *testing.T) {
	for _, signal := range []os.Signal{os.Interrupt, os.Kill} {
		t.Run(signal.String(), func(t *testing.T) {
			u := newUser(t)
			u.write("fleet.yaml", held)
			u.write("next.yaml", "tasks: [{id: next, prompt: Work, simulate: [think 200ms]}]")
			first := u.start("run", "--simulate", "--json", "--data", "data", "fleet.yaml")
			first.stderr.await(t, "touch begun", 1)
			require.NoError(t, first.Process.Signal(signal))
			if signal == os.Interrupt {
				results := first.exits(1).results()
				assert.Equal(t, "cancelled", results["held"].Outcome)
				assert.Equal(t, "cancelled", results["queued"].Outcome)
				assert.Empty(t, u.agents())
			} else {
				first.exits(-1)
				require.Eventually(t, func() bool { return len(u.agents()) == 0 }, patience, 5*time.Millisecond)
			}

			second := u.start("run", "--simulate", "--data", "data", "next.yaml").exits(0)
			assert.Equal(t, signal == os.Kill, strings.Contains(second.stderr.String(), "(held), which an earlier run left unfinished"))
			assert.NoFileExists(t, filepath.Join(u.path("repo"), "resumed"))
		})
	}
}
