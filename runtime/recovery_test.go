package runtime_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	. "github.com/drover-runtime/drover/internal/testkit"
)

// mentions counts the user's messages that hold the text.
func mentions(request agenttest.Request, text string) (n int) {
	for _, message := range request.Messages {
		if message.Role == "user" && strings.Contains(message.Content, text) {
			n++
		}
	}
	return n
}

func TestCrashReattachesTheExactConversation(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{Recovery: agent.Recovery{Backoff: time.Millisecond}})
		saved := a.Info().SavedSession
		assert.NotEqual(t, Nth[agent.AgentStarted](a, 1).SessionID, saved)
		a.Kill() // before there is any message
		a.Run("say the word is marmalade")
		a.Kill()
		turn := a.Begin("Second prompt.", "hold", "say recovered")
		r.Asked("Second prompt.")
		a.Kill()

		info := a.Finish(turn)
		assert.Equal(t, "recovered", info.Output)
		assert.Equal(t, 1, info.Interruptions)
		assert.True(t, info.Tokens.Incomplete)
		assert.True(t, r.LastRequest().Holds("marmalade"))
		assert.Equal(t, 1, mentions(r.LastRequest(), "Second prompt."), "a saved prompt is not sent again")
		assert.Equal(t, saved, a.Info().SavedSession)
		assert.Equal(t, 3, a.Info().Restarts)
		assert.Len(t, Must(filepath.Glob(filepath.Dir(a.Saved())+"/*-*")), 1, "empty saved sessions do not pile up")
	})
}

func TestLostConversationIsNeverReplacedByABlankOne(t *testing.T) {
	for name, lose := range map[string]func(saved string) error{
		"messages gone": func(saved string) error { return os.Remove(saved + "/conversation.jsonl") },
		"folder gone":   os.RemoveAll,
	} {
		t.Run(name, func(t *testing.T) {
			EachCLI(t, func(t *testing.T, r *Rig) {
				a := r.Agent(agent.Spec{})
				a.Run("say remembered")
				require.NoError(t, a.Session().Hibernate(r.Ctx))
				require.NoError(t, lose(a.Saved()))
				_, err := a.Outcome(a.Begin("Never sent."))
				require.ErrorIs(t, err, agent.ErrParked)
				require.ErrorIs(t, err, agent.ErrAttach)
				assert.Len(t, r.Model.Requests(), 1)
				assert.Zero(t, a.Info().Restarts)
			})
		})
	}
}

func TestWrongAttachParksTheSession(t *testing.T) {
	t.Parallel()
	for _, quirk := range []agenttest.Quirk{agenttest.AttachOther, agenttest.AttachShort} {
		r := Simulated(t, Quirk(quirk))
		a := r.Agent(agent.Spec{})
		_, err := a.Outcome(a.Begin("Go on.", "crash"))
		require.ErrorIs(t, err, agent.ErrAttach, quirk)
		assert.ErrorIs(t, a.Reach(agent.StateParked).Fault, agent.ErrAttach)
		assert.Len(t, r.Model.Requests(), 1)
	}
}

func TestCutOffLineAndStaleLockAreRepaired(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		a.Run("say marmalade")
		const torn = `{"role":"assistant","cont`
		whole := Read(a.Saved(), "conversation.jsonl")
		Write(a.Saved(), "conversation.jsonl", whole+torn, "../index.json.lock/owner", "dead")
		a.Kill()
		a.Run("say next")
		repair := Nth[agent.ConversationRepaired](a, 1)
		assert.Equal(t, len(torn), repair.DroppedBytes)
		assert.Equal(t, whole+torn, Read(repair.Backup))
		assert.True(t, r.LastRequest().Holds("marmalade"))
		assert.Equal(t, 1, a.Info().Restarts)
	})
}

func TestMessageTornByAFullDiskIsRepaired(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		a.Run("say marmalade")
		Write(a.Saved(), "conversation.jsonl", Read(a.Saved(), "conversation.jsonl")+`{"role":"user","cont`)
		a.Run("say quince") // its prompt joins the torn line
		a.Kill()
		a.Run("say next")
		assert.Equal(t, 1, Nth[agent.ConversationRepaired](a, 1).DroppedMessages)
		assert.Equal(t, 1, mentions(r.LastRequest(), "say quince"))
	})
}

func TestToolCutShortIsReportedAndNotRepeated(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(unrestricted)
		const command = "echo once >> log; sleep 600"
		turn := a.Begin("Append.", "run "+command, "say carried on")
		r.Until("the tool has appended", func() bool { return a.File("log") != "" })
		a.Kill()
		assert.Equal(t, "carried on", a.Finish(turn).Output)
		assert.Equal(t, []agent.UnknownTool{{Tool: "run_command", Summary: command}}, Nth[agent.TurnInterrupted](a, 1).UnknownTools)
		assert.True(t, r.LastRequest().Holds("may or may not have taken effect"))
		assert.Equal(t, "unknown", a.Audit(agent.AuditToolEnd)[0].Outcome)
		assert.Equal(t, "next", a.Run("say next"))
		assert.Equal(t, "once\n", a.File("log"))
		assert.Equal(t, []int{a.Info().PID}, r.Processes(), "the tool died with its CLI")
	})
}

func TestBackgroundCommandsEndWithTheSession(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(unrestricted)
		a.Run(`call run_command {"command": "sleep 600", "background": true}`, "run setsid sleep 600 >/dev/null 2>&1 &")
		require.GreaterOrEqual(t, len(r.Processes()), 3)
		require.NoError(t, a.Session().Stop(r.Ctx))
		assert.Empty(t, r.Processes())
	})
}

func TestUnsavedPromptIsSentAgain(t *testing.T) {
	t.Parallel()
	r := Simulated(t, Quirk(agenttest.LosePrompt))
	a := r.Agent(agent.Spec{})
	assert.Equal(t, 1, a.Finish(a.Begin("The original.")).Interruptions)
	assert.Equal(t, 1, mentions(r.LastRequest(), "The original."))
	assert.False(t, r.LastRequest().Holds("interrupted"))
}

func TestInterruptedTurnGoesOnAtMostThreeTimes(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	a := r.Agent(agent.Spec{Recovery: agent.Recovery{MaxRestarts: 20, Backoff: time.Millisecond}})
	assert.Equal(t, "made it", a.Run("crash", "crash", "crash", "say made it"))
	info, err := a.Outcome(a.Begin("Again.", "crash", "crash", "crash", "crash", "say too late"))
	require.ErrorIs(t, err, agent.ErrInterrupted)
	assert.Equal(t, 4, info.Interruptions)

	strict := r.Agent(agent.Spec{Recovery: agent.Recovery{FailInterrupted: true}})
	_, err = strict.Outcome(strict.Begin("Once.", "crash"))
	require.ErrorIs(t, err, agent.ErrInterrupted)
	assert.Equal(t, "fine", strict.Run("say fine"))
}

func TestRestartBudgetSurvivesTheHostAndIsRefilledByRevive(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	a := r.Agent(agent.Spec{Recovery: agent.Recovery{MaxRestarts: 2, Backoff: time.Millisecond}})
	a.Run("crash", "crash")
	r.Reopen()
	failing, queued := a.Begin("Third.", "crash"), a.Begin("Queued.", "say revived")
	_, err := a.Outcome(failing)
	require.ErrorIs(t, err, agent.ErrRestartBudget)
	_, err = a.Session().Prompt(r.Ctx, "Refused.")
	require.ErrorIs(t, err, agent.ErrParked)

	r.Reopen()
	assert.ErrorIs(t, a.Info().Fault, agent.ErrRestartBudget)
	require.NoError(t, a.Session().Revive(r.Ctx))
	assert.Equal(t, "revived", a.Finish(queued).Output)
	assert.Zero(t, Nth[agent.RestartScheduled](a, 1).DelayMS)
}

func TestReopeningCarriesOnTurnsAndQueue(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		running, queued := a.Begin("First.", "hold", "say first"), a.Begin("Second.", "say second")
		r.Asked("First.")
		r.Reopen()
		assert.Equal(t, "first", a.Finish(running).Output)
		assert.Equal(t, "second", a.Finish(queued).Output)
		assert.Len(t, All[agent.TurnInterrupted](a), 1)
		assert.Zero(t, a.Info().Restarts, "a shutdown is no crash")
	})
}

func TestKilledHostLeavesNoProcessAndLosesNoTurn(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(unrestricted)
		workspace := a.Info().Workspace
		kill := a.PromptElsewhere("Go on."+agenttest.Script("run echo once >> log; sleep 600", "say carried on"), agent.ToolStarted{}.Kind())
		r.Until("the tool runs", func() bool { return Read(workspace, "log") != "" })
		kill()
		r.Until("the tree has ended", func() bool { return len(r.Processes()) == 0 })
		r.Reopen()
		assert.Equal(t, "carried on", a.Finish(1).Output)
		assert.Len(t, All[agent.TurnInterrupted](a)[0].UnknownTools, 1)
		assert.Equal(t, "once\n", a.File("log"))
	}, keptFor(0))
}
