package session

import (
	"errors"
	"maps"
	"slices"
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
		{Mode: agent.ModeUnrestricted},
		{Yolo: "allow:shell", YoloTimeout: time.Minute, AllowSetup: true},
	})
	someBudget   = rapid.SampledFrom([]agent.Budget{{}, {}, {}, {}, {ToolCalls: 2}, {Tokens: 150}, {Time: 30 * time.Minute}})
	someDecision = rapid.SampledFrom([]agent.Decision{
		{Action: agent.Allow}, {Action: agent.Deny}, {Action: agent.Deny, Advice: "try ls"},
		{Action: agent.Allow, RunInstead: "ls"}, {Action: agent.Allow, RunInstead: "sudo"}, {Action: agent.Ask},
	})
)

// work makes one move of those that a healthy session is made of.
func (w *world) work(t *rapid.T) {
	c := w.cli
	switch move := rapid.IntRange(0, 9).Draw(t, "move"); {
	case move == 9 && w.finishJob(), move > 6 && c != nil && (c.obey() || c.write()), move < 6 && w.step():
	case c != nil && c.running && !c.dead && !c.hung:
		c.endTool()
	case c != nil && c.thinking():
		c.reply(t)
	case w.step():
	case len(w.pending()) > 0 && move < 5:
		w.decide(t)
	case w.held && move < 2:
		w.release()
	case w.record.Info.State.Dormant() && move < 3:
		w.quota = nil
		w.revive()
	case !w.state.hasWork():
		_ = w.apply(Prompt{})
	}
}

func (c *cli) reply(t *rapid.T) {
	switch reply := one(t, "make", "make", "touch", "ls", "sudo", "edit", "answer", "fail", "folder", "rate limit", "promise"); reply {
	case "edit":
		c.say(agent.ChangeStaged{Change: agent.StagedChange{FilePath: "file"}})
	case "answer":
		c.answer("done")
	case "promise":
		c.answer("<promise>DONE</promise>")
	case "fail":
		c.say(agent.AgentError{Message: "no"})
		c.endTurn("completed")
	case "folder":
		c.askForFolder(one(t, "/srv/a", "/srv/b"))
	case "rate limit":
		c.meetRateLimit()
	default:
		c.ask(reply)
	}
}

func one[T any](t *rapid.T, choices ...T) T { return rapid.SampledFrom(choices).Draw(t, "choice") }

func (w *world) decide(t *rapid.T) {
	_ = w.apply(Decide{ID: one(t, append(w.pending(), "approval0001")...), Decision: someDecision.Draw(t, "decision")})
}

func (w *world) disturb(t *rapid.T) {
	switch one(t, "host", "user", "process", "decision", "clock", "run", "conversation") {
	case "host":
		w.disturbHost(t)
	case "user":
		w.command(t)
	case "process":
		w.disturbProcess(t)
	case "decision":
		w.decide(t)
	case "clock":
		if w.now = w.now.Add(one(t, 0, time.Second, time.Minute, time.Hour)); rapid.Bool().Draw(t, "tick") {
			w.tick(w.now.Add(time.Hour))
		}
	case "run":
		start := StartRun{ID: w.NewID(), Automode: agent.Automode{MaxIterations: 3, Budget: someBudget.Draw(t, "budget")}}
		_ = w.apply(one[Input](t, start, start, PauseRun{}, ResumeRun{}, CancelRun{}))
	case "conversation":
		w.switchConversation(t)
	}
}

func (w *world) disturbHost(t *rapid.T) {
	switch one(t, "dies", "dies", "dies", "is away", "dies with the keeper", "closes", "is lost", "is fenced", "is drained") {
	case "dies":
		w.replaceHost(func() {})
	case "is away":
		w.replaceHost(func() {
			for range rapid.IntRange(1, 6).Draw(t, "moves") {
				w.cli.workAlone(t)
			}
			w.now = w.now.Add(one(t, time.Second, 10*time.Minute))
		})
	case "dies with the keeper":
		w.restartHost()
	case "closes":
		require.NoError(t, w.apply(Shutdown{}))
		w.wait(Grace)
		require.True(t, w.state.Settled(), contained+"closing ends the process")
		w.restartHost()
	case "is lost":
		w.move(agent.MoveNodeLost)
	case "is fenced":
		if w.cli != nil && !w.cli.dead {
			w.cli.exit(agent.Errorf(agent.ErrUnavailable, "no lease"))
		}
	case "is drained":
		require.NoError(t, w.apply(Pause{On: true}))
		started := len(seen[agent.TurnStarted](w))
		w.settle()
		require.Len(t, seen[agent.TurnStarted](w), started, "a session that is about to move begins no turn")
		require.NoError(t, errors.Join(w.apply(Evict{}), w.apply(Shutdown{})))
		w.wait(Grace)
		w.move(agent.MoveDrained)
	}
}

// move restores the session from what is committed, as another node does.
func (w *world) move(cause agent.MoveCause) {
	w.loseHost()
	w.loseProcess(Arrive{Cause: cause, Workspace: w.state.Info.Workspace})
	w.restartHost()
}

// workAlone makes a move that needs no host.
func (c *cli) workAlone(t *rapid.T) {
	switch {
	case c.dead || c.hung || c.obey():
	case rapid.IntRange(0, 9).Draw(t, "fate") == 9:
		c.exit(nil)
	case c.running:
		c.endTool()
	case c.thinking():
		c.reply(t)
	}
}

func (w *world) command(t *rapid.T) {
	switch one(t, "prompt", "abort", "policy", "evict", "hibernate", "revive", "stop", "quota") {
	case "prompt":
		_ = w.apply(Prompt{})
	case "abort":
		require.NoError(t, w.apply(Abort{Turn: agent.TurnID(rapid.IntRange(0, int(w.state.LastTurn)).Draw(t, "turn"))}))
	case "policy":
		require.NoError(t, w.apply(SetPolicy{Policy: somePolicy.Draw(t, "policy")}))
	case "evict":
		before := w.record.Info.State
		require.NoError(t, w.apply(Evict{}))
		if before == agent.StateRunning {
			require.Equal(t, before, w.record.Info.State, fair+"another's need for room does not end work")
		}
	case "hibernate":
		_ = w.apply(Hibernate{})
	case "revive":
		w.revive()
	case "stop":
		require.NoError(t, w.apply(Stop{}))
	case "quota":
		w.quota = one(t, nil, nil, agent.Errorf(agent.ErrTokenBudget, "the tenant's tokens are spent"))
	}
}

func (w *world) disturbProcess(t *rapid.T) {
	switch c, what := w.cli, one(t, "crash", "crash", "hang", "overflow", "sign out", "give up", "refuse"); {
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

// switchConversation takes the next step of a call that holds the session, and
// may bind it to another conversation.
func (w *world) switchConversation(t *rapid.T) {
	if !w.held {
		if w.held = w.apply(Hold{}) == nil; !w.held || rapid.Bool().Draw(t, "pause") {
			return
		}
	}
	if rapid.Bool().Draw(t, "rebind") {
		rebind := Rebind{SavedID: one(t, append(slices.Sorted(maps.Keys(w.saved)), "")...)}
		if saved := w.saved[rebind.SavedID]; saved != nil {
			rebind.Messages = saved.Messages
		}
		require.NoError(t, w.apply(rebind))
	}
	if rapid.IntRange(0, 3).Draw(t, "stay") < 3 {
		w.release()
	}
}

func (w *world) release() {
	w.held = false
	require.NoError(w.t, w.apply(Release{}))
}

// drain has people answer and the CLI behave, until nothing is left to do.
func (w *world) drain() {
	for range 200 {
		w.settle()
		switch c, pending := w.cli, w.pending(); {
		case w.held:
			w.release()
		case len(pending) > 0:
			require.NoError(w.t, w.apply(Decide{ID: pending[0], Decision: agent.Decision{Action: agent.Deny}}))
		case c != nil && c.running && !c.hung:
			c.endTool()
		case c != nil && c.thinking():
			c.answer("done")
		case w.tick(w.now.Add(24 * time.Hour)):
		case w.state.Goal == Parked:
			w.revive()
		case w.state.Run != nil:
			require.NoError(w.t, w.apply(ResumeRun{}))
		default:
			return
		}
	}
	require.Fail(w.t, durable+"the work never ends")
}

// A failure prints its seed, and the shortest history that leads to it.
func TestPromisesHoldWhateverHappens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, agent.Spec{
			Policy: somePolicy.Draw(t, "policy"), QueueLimit: 2, ReviewChanges: rapid.Bool().Draw(t, "review"),
			Budgets:  agent.Budgets{Turn: someBudget.Draw(t, "turn"), Session: one(t, agent.Budget{}, agent.Budget{}, someBudget.Draw(t, "session"))},
			Recovery: agent.Recovery{RateLimitPatience: time.Minute, MaxRestarts: 2, MaxContinues: 2, FailInterrupted: rapid.IntRange(0, 4).Draw(t, "fail") == 4},
		})
		for range rapid.IntRange(1, 60).Draw(t, "rounds") {
			for range one(t, 8, 0, 1, 2, 3, 13) {
				w.work(t)
			}
			w.disturb(t)
		}
		w.drain()
		w.checkEnd()
	})
}
