package runtime_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

const appendOnce = "run echo ran >> log"

func TestApprovalShowsTheWholeCallAndIsDecidedOnce(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		workspace := r.Folder("sub/keep", "")
		a := r.Agent(agent.Spec{Workspace: workspace})
		const args = `{"command": "echo", "args": ["ran", ">>", "log"], "directory": "sub"}`
		turn := a.Begin("Go on.", "call run_command "+args)
		pending := a.Pending()
		assert.Equal(t, "echo ran >> log", pending.Call.Command)
		assert.Equal(t, workspace+"/sub", pending.Call.Dir)
		assert.JSONEq(t, args, string(pending.Call.Args))
		assert.NotEmpty(t, pending.Description)
		assert.Equal(t, agent.StateWaiting, a.Info().State)
		assert.Empty(t, a.File("sub/log"))

		for range 2 {
			Must(r.Approvals().Decide(runtime.WithCaller(r.Ctx, "reviewer"), pending.ID, allow))
		}
		_, err := r.Approvals().Decide(r.Ctx, pending.ID, deny)
		require.ErrorIs(t, err, agent.ErrConflict)
		a.Finish(turn)
		assert.Equal(t, "ran\n", a.File("sub/log"))
		Nth[agent.ApprovalDelivered](a, 1)
		assert.NotZero(t, Must(r.Approvals().Get(r.Ctx, pending.ID)).DeliveredAt)

		var lines bytes.Buffer
		require.NoError(t, r.Audit().Export(r.Ctx, &lines, agent.AuditFilter{Tool: "run_command", Since: pending.CreatedAt}))
		var story []string
		for line := range bytes.Lines(lines.Bytes()) {
			var record agent.AuditRecord
			require.NoError(t, json.Unmarshal(line, &record))
			assert.Equal(t, pending.ID, record.Approval)
			story = append(story, strings.TrimSpace(fmt.Sprint(record.Kind, " ", record.By, record.Outcome)))
		}
		assert.Equal(t, []string{"decision reviewer", "tool_start", "tool_end ok"}, story)
	})
}

func TestDecisionCountsAfter45Seconds(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it has to outwait the real CLI's own clock")
	}
	r := Real(t)
	a := r.Agent(agent.Spec{})
	turn := a.Begin("Go on.", appendOnce)
	a.Pending()
	Nth[agent.Ping](a, 3) // they come every 15 s
	a.Decide(allow)
	assert.Zero(t, a.Finish(turn).Interruptions)
	assert.Equal(t, "ran\n", a.File("log"))
	assert.Empty(t, All[agent.TurnContinued](a), "the first request was still open")
}

func TestLongWaitGivesUpTheProcessAndKeepsTheApproval(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		turn := a.Begin("Go on.", appendOnce, "say finished")
		Nth[agent.ProcessExited](a, 1)
		assert.Empty(t, r.Processes())
		assert.Empty(t, a.File("log"))
		a.Decide(allow)
		assert.Equal(t, "finished", a.Finish(turn).Output)
		assert.Equal(t, "ran\n", a.File("log"))
		assert.Zero(t, a.Info().Restarts)
	}, func(c *runtime.Config) { c.HoldTimeout = 50 * time.Millisecond })
}

func TestDecisionCountsAfterTheCLIGaveUp(t *testing.T) {
	t.Parallel()
	a := Simulated(t, Quirk(agenttest.ShortPatience)).Agent(agent.Spec{})
	turn := a.Begin("Go on.", appendOnce)
	Nth[agent.AgentTurnEnded](a, 1)
	assert.Empty(t, a.File("log"))
	a.Decide(allow)
	a.Finish(turn)
	assert.Equal(t, "ran\n", a.File("log"))
}

func TestApprovalOutlivesTheCLIAndTheHost(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		a.PromptElsewhere("Go on."+agenttest.Script(appendOnce, appendOnce), agent.ApprovalRequested{}.Kind())()
		r.Reopen()
		first := a.Pending()
		for range 2 {
			Must(r.Approvals().Decide(r.Ctx, first.ID, allow))
		}

		second := a.Pending() // the same command again is a new question
		require.NotEqual(t, first.ID, second.ID)
		assert.Equal(t, "ran\n", a.File("log"))
		a.Kill()
		assert.Equal(t, second.ID, a.Decide(deny).ID)
		a.Finish(1)
		assert.Equal(t, "ran\n", a.File("log"))
		assert.True(t, r.LastRequest().Holds("was denied"))
		assert.Len(t, All[agent.ApprovalDelivered](a), 2)
	})
}

func TestDecisionNeverAuthorizesAnotherAction(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		turn := a.Begin("Go on.", "run touch approved")
		approved := a.Pending()
		require.NoError(t, a.Session().Hibernate(r.Ctx))
		// From here the model makes another call than the one that it made.
		Write(a.Saved(), "conversation.jsonl", strings.ReplaceAll(Read(a.Saved(), "conversation.jsonl"), "touch approved", "touch different"))
		a.Decide(allow)
		assert.Equal(t, "touch different", a.Decide(deny).Call.Command)
		a.Finish(turn)
		assert.NoFileExists(t, a.Info().Workspace+"/different")
		assert.Zero(t, Must(r.Approvals().Get(r.Ctx, approved.ID)).DeliveredAt, "decided, and never delivered")
	})
}

func TestAdviceIsToldAndNeverRun(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		turn := a.Begin("Go on.", "run touch original", "say understood")
		a.Decide(agent.Decision{Action: agent.Deny, Advice: "touch advice"})
		assert.Equal(t, "understood", a.Finish(turn).Output)
		assert.True(t, r.LastRequest().Holds("The reviewer says: touch advice"))
		assert.Empty(t, All[agent.ToolStarted](a))
		assert.NoFileExists(t, a.Info().Workspace+"/advice")
	})
}

func TestReplacementCommandIsCheckedByPolicy(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{Policy: agent.Policy{DenyPatterns: []string{"rm"}}})
		turn := a.Begin("Go on.", `call run_command {"command": "touch", "args": ["original"]}`)
		_, err := r.Approvals().Decide(r.Ctx, a.Pending().ID, agent.Decision{Action: agent.Allow, RunInstead: "true; rm x"})
		require.ErrorIs(t, err, agent.ErrDenied)
		a.Decide(agent.Decision{Action: agent.Allow, RunInstead: "touch instead"})
		a.Finish(turn)
		assert.FileExists(t, a.Info().Workspace+"/instead")
		assert.NoFileExists(t, a.Info().Workspace+"/original")
	})
}

func TestRememberedDecisionsKeepToTheirScope(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		project := agent.Spec{Workspace: r.Folder()}
		asked := func(a *Agent, scope agent.Scope) {
			turn := a.Begin("Go on.", appendOnce)
			a.Decide(agent.Decision{Action: agent.Allow, Remember: scope})
			a.Finish(turn)
		}
		inTurn := func(spec agent.Spec, use func(*Agent)) {
			a := r.Agent(spec)
			use(a)
			require.NoError(t, a.Session().Stop(r.Ctx))
		}
		inTurn(project, func(a *Agent) {
			asked(a, agent.ScopeSession)
			a.Kill()
			a.Run(appendOnce)
			mustAsk(t, a)
			assert.NoFileExists(t, project.Workspace+"/.autohand/session-permissions.json")
		})
		inTurn(project, func(a *Agent) { asked(a, agent.ScopeProject) })
		inTurn(project, func(a *Agent) { a.Run(appendOnce) })
		assert.Equal(t, strings.Repeat("ran\n", 4), Read(project.Workspace, "log"))
		inTurn(agent.Spec{}, func(a *Agent) { asked(a, agent.ScopeTenant) })
		inTurn(agent.Spec{}, func(a *Agent) {
			a.Run(appendOnce)
			for _, grant := range Must(r.Approvals().Grants(r.Ctx, agent.Paging{})).Items {
				require.NoError(t, r.Approvals().Revoke(r.Ctx, grant.ID))
			}
			turn := a.Begin("Go on.", appendOnce, appendOnce)
			a.Decide(agent.Decision{Action: agent.Deny, Remember: agent.ScopeSession})
			a.Finish(turn)
			assert.Equal(t, "ran\n", a.File("log"))
		})
	})
}

func TestAbortWithdrawsTheQuestion(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		turn := a.Begin("Go on.", appendOnce)
		pending := a.Pending()
		require.NoError(t, a.Session().Abort(r.Ctx))
		assert.Equal(t, agent.TurnStatusAborted, Must(a.Outcome(turn)).Status)
		_, err := r.Approvals().Decide(r.Ctx, pending.ID, allow)
		require.ErrorIs(t, err, agent.ErrConflict)
		assert.Empty(t, a.File("log"))
	})
}

func TestDirectoryAccessIsAnApprovalThatSurvivesRestarts(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		granted, refused := r.Folder("a.txt", "marmalade"), r.Folder("b.txt", "quince")
		a := r.Agent(agent.Spec{})
		request := func(dir string) string {
			return fmt.Sprintf(`call request_directory_access {"path": %q, "reason": "to read"}`, dir)
		}
		turn := a.Begin("Go on.", request(granted), request(refused))
		assert.Equal(t, agent.ApprovalDirectory, a.Decide(allow).Kind)
		assert.Equal(t, []string{refused}, a.Decide(deny).Call.Writes)
		a.Finish(turn)
		assert.Contains(t, a.Run("read "+granted+"/a.txt", "echo"), "marmalade")
		a.Kill()
		Write(granted, "later.txt", "damson")
		assert.Contains(t, a.Run("read "+granted+"/later.txt", "echo"), "damson")
		assert.Equal(t, []string{granted}, a.Info().Spec.AddDirs)
	})
}

// The CLI cannot pass its hook more than 128 KiB of arguments.
func TestCallTooLargeToAskAboutDoesNotRun(t *testing.T) {
	t.Parallel()
	a := Real(t).Agent(agent.Spec{})
	assert.Contains(t, a.Run("write large.txt "+strings.Repeat("word ", 30_000)+".", "echo"), "E2BIG")
	assert.NoFileExists(t, a.Info().Workspace+"/large.txt")
}
