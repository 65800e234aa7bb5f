package session

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/drover-runtime/drover/agent"
)

var (
	somePolicy = rapid.SampledFrom([]agent.Policy{
		{AllowPatterns: []string{"ls"}, DenyPatterns: []string{"sudo"}},
		{Mode: agent.ModeExternal, ApprovalTimeout: time.Minute},
		{DenyPatterns: []string{"make"}},
		{Yolo: "allow:shell", YoloTimeout: time.Minute, AllowSetup: true},
	})
	someDecision = rapid.SampledFrom([]agent.Decision{
		{Action: agent.Allow}, {Action: agent.Deny}, {Action: agent.Deny, Advice: "try ls"},
		{Action: agent.Allow, RunInstead: "ls"}, {Action: agent.Allow, RunInstead: "sudo"}, {Action: agent.Ask},
	})
)

// work makes one move of those that a healthy session is made of.
func (w *world) work(t *rapid.T) {
	c := w.cli
	switch move := rapid.IntRange(0, 9).Draw(t, "move"); {
	case move == 9 && w.finishJob(), move > 6 && c != nil && c.obey(), move < 6 && w.step():
	case c != nil && c.running && !c.dead && !c.hung:
		c.endTool()
	case c != nil && c.thinking():
		switch reply := rapid.SampledFrom([]string{"make", "make", "touch", "ls", "sudo", "edit", "answer", "fail"}).Draw(t, "reply"); reply {
		case "edit":
			c.say(agent.ChangeStaged{Change: agent.StagedChange{FilePath: "file"}})
		case "answer":
			c.answer()
		case "fail":
			c.say(agent.AgentError{Message: "no"})
			c.endTurn("completed")
		default:
			c.ask(reply)
		}
	case w.step():
	case !w.state.hasWork():
		_ = w.apply(Prompt{})
	}
}

func (w *world) disturb(t *rapid.T) {
	c := w.cli
	switch what := rapid.SampledFrom([]string{
		"decide", "decide", "decide", "crash", "deadline", "prompt", "abort", "restart host", "time", "policy",
		"hibernate", "hang", "close host", "revive", "stop", "overflow", "sign out", "give up", "refuse",
	}).Draw(t, "disturbance"); {
	case what == "decide":
		_ = w.apply(Decide{ID: rapid.SampledFrom(append(w.pending(), "approval0001")).Draw(t, "approval"), Decision: someDecision.Draw(t, "decision")})
	case what == "deadline":
		w.tick(w.now.Add(time.Hour))
	case what == "time":
		w.now = w.now.Add(rapid.SampledFrom([]time.Duration{time.Second, time.Minute, time.Hour}).Draw(t, "passes"))
	case what == "prompt":
		_ = w.apply(Prompt{})
	case what == "abort":
		require.NoError(t, w.apply(Abort{Turn: agent.TurnID(rapid.IntRange(0, int(w.state.LastTurn)).Draw(t, "turn"))}))
	case what == "policy":
		require.NoError(t, w.apply(SetPolicy{Policy: somePolicy.Draw(t, "policy")}))
	case what == "hibernate":
		_ = w.apply(Hibernate{})
	case what == "stop":
		require.NoError(t, w.apply(Stop{}))
	case what == "revive":
		w.revive()
	case what == "close host":
		require.NoError(t, w.apply(Shutdown{}))
		w.wait(Grace)
		require.True(t, w.state.Settled())
		w.restartHost()
	case what == "restart host":
		w.restartHost()
	case c == nil || c.dead:
	case what == "crash":
		c.exit(nil)
	case what == "sign out" && !c.ready:
		c.exit(agent.Errorf(agent.ErrNotSignedIn, "signed out"))
	case what == "hang":
		c.hung = c.ready // the actor bounds a start
	case what == "give up":
		c.request = ""
	case what == "refuse":
		c.refusing = true
	case what == "overflow":
		c.overflow()
	}
}

// drain has people answer and the CLI behave, until nothing is left to do.
func (w *world) drain() {
	for range 200 {
		w.settle()
		switch c, pending := w.cli, w.pending(); {
		case len(pending) > 0:
			require.NoError(w.t, w.apply(Decide{ID: pending[0], Decision: agent.Decision{Action: agent.Deny}}))
		case c != nil && c.running && !c.hung:
			c.endTool()
		case c != nil && c.thinking():
			c.answer()
		case w.tick(w.now.Add(24 * time.Hour)):
		case w.state.Goal == Parked:
			w.revive()
		default:
			return
		}
	}
	require.Fail(w.t, "the work never ends")
}

func TestPromisesHoldWhateverHappens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, agent.Spec{
			Policy: somePolicy.Draw(t, "policy"), QueueLimit: 2, ReviewChanges: rapid.Bool().Draw(t, "review"),
			Recovery: agent.Recovery{MaxRestarts: 2, MaxContinues: 2, FailInterrupted: rapid.IntRange(0, 4).Draw(t, "fail") == 4},
		})
		for range rapid.IntRange(1, 30).Draw(t, "rounds") {
			for range rapid.SampledFrom([]int{8, 0, 1, 2, 3}).Draw(t, "moves") {
				w.work(t)
			}
			w.disturb(t)
		}
		w.drain()
		require.Len(t, w.finished, int(w.state.LastTurn), "every accepted turn finishes")
		require.Contains(t, []agent.State{agent.StateIdle, agent.StateHibernated, agent.StateStopped}, w.record.Info.State)
		require.Empty(t, w.state.Asks)
		require.Nil(t, w.state.Review)
		if saved := w.saved[w.record.Info.SavedSession]; saved != nil {
			require.LessOrEqual(t, w.record.Info.Tokens.Total, saved.Tokens.Total, "no token is counted twice")
		}
	})
}
