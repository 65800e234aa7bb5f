package session

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
)

func inTurn(t *testing.T, spec agent.Spec) *world {
	w := newWorld(t, spec)
	require.NoError(t, w.apply(Prompt{}))
	w.settle()
	return w
}

func (w *world) asks(command string) {
	w.cli.ask(command)
	w.settle()
}

func (w *world) is(want agent.State) { require.Equal(w.t, want, w.record.Info.State) }

func TestCrashesBackOffThenParkEvenAcrossHosts(t *testing.T) {
	w := newWorld(t, agent.Spec{Recovery: agent.Recovery{MaxRestarts: 4, Backoff: time.Second, MaxBackoff: 3 * time.Second, MaxContinues: 9}})
	require.NoError(t, w.apply(Prompt{}))
	for _, full := range []time.Duration{0, time.Second, 2 * time.Second, 3 * time.Second} {
		w.cli.exit(nil)
		w.settle()
		w.restartHost()
		if full > 0 {
			w.wait(full/2 - 1)
			w.is(agent.StateRestarting)
			w.wait(full/2 + 1)
		}
		w.settle()
		w.is(agent.StateRunning)
	}
	w.cli.exit(nil)
	w.wait(time.Hour)
	w.is(agent.StateParked)
	require.ErrorIs(t, w.turns[1].Fault, agent.ErrRestartBudget)
	require.ErrorIs(t, w.apply(Prompt{}), agent.ErrParked)
	w.revive()
	w.settle()
	w.is(agent.StateIdle)
}

func TestPingsAreNotProgress(t *testing.T) {
	w := inTurn(t, agent.Spec{Recovery: agent.Recovery{StallTimeout: 10 * time.Minute}})
	for range 10 {
		require.Empty(t, seen[agent.TurnInterrupted](w))
		w.cli.say(agent.Ping{})
		w.wait(time.Minute)
	}
	assert.Equal(t, []agent.TurnInterrupted{{Reason: "the turn made no progress for 10m0s"}}, seen[agent.TurnInterrupted](w))
	assert.Contains(t, w.cli.prompt.Text, "Continue")
}

func TestSilentCLIIsKilledAndItsToolIsNotRepeated(t *testing.T) {
	w := inTurn(t, agent.Spec{Policy: agent.Policy{Mode: agent.ModeUnrestricted}})
	w.asks("make")
	w.cli.hung = true
	w.wait(2*time.Minute + Grace)
	assert.Equal(t, []agent.TurnInterrupted{{
		Reason: "the CLI was silent for 2m0s", UnknownTools: []agent.UnknownTool{{Tool: "shell", Summary: "make"}},
	}}, seen[agent.TurnInterrupted](w))
	w.drain()
	assert.Equal(t, agent.TurnStatusCompleted, w.turns[1].Status)
	assert.Equal(t, agent.Tokens{Total: 100, Incomplete: true}, w.turns[1].Tokens)
	assert.Equal(t, []string{"make"}, w.ran)
}

func TestApprovalExpiresIntoADenial(t *testing.T) {
	w := inTurn(t, agent.Spec{Policy: agent.Policy{ApprovalTimeout: 10 * time.Minute}})
	w.asks("make")
	id := w.pending()[0]
	w.wait(10*time.Minute - 1)
	w.is(agent.StateWaiting)
	w.wait(1)
	w.is(agent.StateRunning)
	assert.Equal(t, agent.Deny, w.approvals[id].Decision.Action)
	assert.Equal(t, w.now, w.approvals[id].DeliveredAt)
	assert.Empty(t, seen[agent.TurnInterrupted](w), "waiting is no stall")
	assert.ErrorIs(t, w.apply(Decide{ID: id, Decision: agent.Decision{Action: agent.Allow}}), ErrNotPending)
}

func TestLateDecisionAppliesOnceToTheSameCall(t *testing.T) {
	w := inTurn(t, agent.Spec{Recovery: agent.Recovery{FailInterrupted: true}})
	w.asks("make")
	w.wait(holdTimeout)
	require.Nil(t, w.cli)
	w.restartHost()
	w.wait(24 * time.Hour)
	w.is(agent.StateWaiting)
	require.Nil(t, w.cli)

	require.NoError(t, w.apply(Decide{ID: w.pending()[0], Decision: agent.Decision{Action: agent.Allow}}))
	w.settle()
	assert.Contains(t, w.cli.prompt.Text, "(make) has been approved")
	w.asks("make install")
	require.NoError(t, w.apply(Decide{ID: w.pending()[0], Decision: agent.Decision{Action: agent.Deny}}))
	w.settle()
	w.asks("make")
	w.cli.endTool()
	w.asks("make")
	w.is(agent.StateWaiting)
	assert.Equal(t, []string{"make"}, w.ran)
	assert.Zero(t, w.record.Info.Restarts)
}

func TestYoloDeadlineIsNotExtended(t *testing.T) {
	yolo := agent.Policy{Yolo: "allow:shell", YoloTimeout: time.Minute}
	w := inTurn(t, agent.Spec{Policy: yolo})
	w.wait(time.Minute - 1)
	w.restartHost()
	require.NoError(t, w.apply(SetPolicy{Policy: yolo}))
	w.settle()
	w.asks("in time")
	w.cli.endTool()
	w.wait(1)
	w.asks("late")
	assert.Equal(t, []string{"in time"}, w.ran)

	require.NoError(t, w.apply(SetPolicy{Policy: yolo, RestartYolo: true}))
	w.settle()
	assert.Equal(t, []string{"in time", "late"}, w.ran)
}

func TestToolThatStartsUndecidedEndsTheProcess(t *testing.T) {
	w := inTurn(t, agent.Spec{})
	started := agent.Event{Kind: agent.ToolStarted{}.Kind(), Data: []byte(`{"tool_name":"shell"}`)}
	input := Output{}
	input.Events = []agent.Event{started}
	assert.Equal(t, []Effect{Kill{}}, w.state.Apply(w, w.now, input).Effects)
	assert.ErrorIs(t, w.state.Apply(w, w.now, Exited{}).Change.Turns[0].Fault, agent.ErrUngoverned)
}

func TestAdoptionAcknowledgesWhatTheLastHostHadNot(t *testing.T) {
	w := inTurn(t, agent.Spec{})
	w.cli.ask("make")
	w.hear()
	w.replaceHost(func() {})
	assert.Equal(t, []Effect{Acknowledge{Kind: agent.ApprovalTool, RequestID: w.cli.request}}, w.cli.unwritten)
}

func TestDecisionInFlightIsDeliveredOnceAcrossHosts(t *testing.T) {
	for _, written := range []bool{false, true} {
		w := inTurn(t, agent.Spec{})
		w.asks("make")
		require.NoError(t, w.apply(Decide{ID: w.pending()[0], Decision: agent.Decision{Action: agent.Allow}}))
		if written {
			w.cli.write()
		}
		w.replaceHost(func() {})
		w.replaceHost(func() {})
		w.drain()
		assert.Equal(t, []string{"make"}, w.ran)
		assert.Len(t, seen[agent.ApprovalDelivered](w), 1)
		assert.Empty(t, seen[agent.TurnInterrupted](w))
	}
}

func TestAdoptionDoesNotDeliverADecisionThatDiedWithAnEarlierProcess(t *testing.T) {
	w := inTurn(t, agent.Spec{})
	w.asks("make")
	require.NoError(t, w.apply(Decide{ID: w.pending()[0], Decision: agent.Decision{Action: agent.Allow}}))
	w.cli.unwritten = nil // the write fails, and the news of that dies with the host
	w.cli.exit(nil)
	w.settle()
	w.replaceHost(func() {})
	w.drain()
	assert.Empty(t, seen[agent.ApprovalDelivered](w))
	assert.Empty(t, w.state.Asks)
}
