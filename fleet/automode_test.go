package fleet_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet"
	. "github.com/drover-runtime/drover/internal/testkit"
)

func TestAutomode(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		results, err := scripted(load(t, `
defaults:
  prompt: Count
  policy: {mode: unrestricted}
  automode: {max_iterations: 2}
  simulate: [run echo 1 >>log, say More., run echo 2 >>log, say More., run echo 3 >>log, say <promise>DONE</promise>]
tasks:
  - {id: done, automode: {max_iterations: 5}, verify: grep -q 3 log}
  - {id: enough, verify: grep -q 2 log}
  - {id: short, verify: grep -q 3 log}
  - {id: unjudged}`), r).Run(r.Ctx, options(t))
		require.NoError(t, err)
		for i, want := range []fleet.Outcome{fleet.OutcomeCompleted, fleet.OutcomeCompleted, fleet.OutcomeFailed, fleet.OutcomeTimeout} {
			assert.Equal(t, want, results[i].Outcome, "%s: %v", results[i].ID, results[i].Err)
		}
		assert.Equal(t, "<promise>DONE</promise>", results[0].Output)
		assert.EqualValues(t, 720, results[0].Tokens.Total)
		assert.ErrorIs(t, results[3].Err, agent.ErrIterationLimit)
	})
}

func TestSessionKeys(t *testing.T) {
	f := load(t, `
defaults: {prompt: Work, automode: {max_iterations: 3}}
tasks:
  - id: a
    workspace: repo
    isolation: copy
    plan_mode: true
    skills: [./repo, named]
    mcp_servers: [{name: tickets, url: "http://127.0.0.1:1/mcp", headers: {X-Team: a}}]
    budgets: {turn: {tokens: 500, tool_calls: 2}}
    automode: {checkpoint_interval: 0}
  - {id: b, automode: false}
  - {id: c}`)
	repo := f.Tasks[0].Spec.Workspace
	assert.Equal(t, agent.Spec{
		Workspace: repo, Isolation: agent.Copy, PlanMode: true, Skills: []string{repo, "named"},
		MCPServers: []agent.MCPServer{{Name: "tickets", URL: "http://127.0.0.1:1/mcp", Headers: map[string]string{"X-Team": "a"}}},
		Budgets:    agent.Budgets{Turn: agent.Budget{Tokens: 500, ToolCalls: 2}},
	}, f.Tasks[0].Spec)
	assert.Equal(t, &agent.Automode{MaxIterations: 3, CheckpointInterval: -1}, f.Tasks[0].Automode)
	assert.Nil(t, f.Tasks[1].Automode)
	assert.Equal(t, &agent.Automode{MaxIterations: 3}, f.Tasks[2].Automode)

	for text, want := range map[string]string{
		"isolation: copy":          ":4: isolation: isolation needs a workspace",
		"revision: main":           ":4: revision: it needs a workspace",
		"automode: {prompt: x}":    `:4: automode: unknown key "prompt"`,
		"max_iterations: 3":        "it belongs under automode",
		"mcp_servers: [{name: a}]": "needs either a command or a url",
	} {
		_, err := fleet.Load(write(t, oneTask+"    "+text))
		assert.ErrorContains(t, err, want)
	}
}
