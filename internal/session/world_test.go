package session

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/policy"
	"github.com/drover-runtime/drover/store"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can choose another
	_ = flag.Set("rapid.nofailfile", "true")
	_ = flag.Set("rapid.checks", "1000")
	goleak.VerifyTestMain(m)
}

const holdTimeout = 50 * time.Minute

var catalog = autohand.Catalog()

// world stands in for the actor, the store and the clock, and checks the
// session's promises after every input.
type world struct {
	t     require.TestingT
	now   time.Time
	state *State
	ids   int

	cli   *cli
	saved map[string]*conversation
	jobs  []Input // answers that do not come through the CLI's output

	record    store.Record
	events    []agent.Payload
	turns     map[agent.TurnID]agent.TurnInfo
	approvals map[string]agent.Approval
	started   agent.TurnID
	finished  []agent.TurnID
	restarts  []time.Time // since the last revival

	requests  map[string]agent.ToolCall
	ran, used []string // commands, and the approvals that let them run
}

func newWorld(t require.TestingT, spec agent.Spec) *world {
	w := &world{
		t: t, now: time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC), saved: map[string]*conversation{},
		turns: map[agent.TurnID]agent.TurnInfo{}, approvals: map[string]agent.Approval{}, requests: map[string]agent.ToolCall{},
		state: &State{Info: agent.SessionInfo{ID: "session", Spec: spec, Workspace: "/"}},
	}
	require.NoError(t, w.apply(Create{}))
	return w
}

func (w *world) NewID() string {
	w.ids++
	return fmt.Sprintf("approval%04d", w.ids)
}

func (*world) HoldTimeout() time.Duration { return holdTimeout }

func (*world) IdleTimeout() time.Duration { return 1000 * time.Hour }

func (*world) Quota(time.Time, []agent.TurnInfo) *agent.Fault { return nil }

func (*world) Describe(request agent.HookPermissionRequest) agent.ToolCall {
	return autohand.Home{}.Describe(request, "/")
}

func (*world) Grant(call agent.ToolCall, scope agent.Scope) agent.Grant {
	return agent.Grant{Scope: scope, Subject: call.Command}
}

func (w *world) Judge(call agent.ToolCall, now time.Time) agent.Verdict {
	info := w.state.Info
	rules, err := policy.Compile(info.Spec.Policy, catalog, info.Workspace)
	require.NoError(w.t, err)
	return rules.Evaluate(call, policy.Situation{YoloLapsed: !info.YoloUntil.IsZero() && !now.Before(info.YoloUntil)})
}

func (w *world) snapshot() string {
	return string(codec.MustMarshal([]any{w.state, w.state.Info, w.state.Seq}))
}

func (w *world) apply(input Input) error {
	before, private := w.snapshot(), string(codec.MustMarshal(w.state))
	result := w.state.Apply(w, w.now, input)
	if result.Err != nil {
		require.Equal(w.t, before, w.snapshot(), "a rejected input changes nothing")
		require.Equal(w.t, Result{Err: result.Err}, result)
		return result.Err
	}
	w.commit(result.Change)
	// What Recover leaves uncommitted, the next Recover does again.
	if _, recovers := input.(Recover); result.Change.Info == nil && !recovers {
		require.Equal(w.t, private, string(codec.MustMarshal(w.state)), "%T changed the state and committed nothing", input)
	}
	for _, effect := range result.Effects {
		w.perform(effect, result.Change)
	}
	if w.record.Info.State.Dormant() {
		require.Nil(w.t, w.cli, "a dormant session has no process")
	}
	return nil
}

func (w *world) commit(change store.Change) {
	if change.Info != nil {
		w.record.Info, w.record.Private = agent.SessionInfo{}, change.Private
		require.NoError(w.t, codec.Unmarshal(codec.MustMarshal(change.Info), &w.record.Info))
	}
	for _, turn := range change.Turns {
		require.False(w.t, w.turns[turn.ID].Status.Done() && w.turns[turn.ID].ID != 0, "an outcome is final")
		w.turns[turn.ID] = turn
	}
	for _, approval := range change.Approvals {
		if old := w.approvals[approval.ID]; old.Decision != nil {
			require.Equal(w.t, old.Decision, approval.Decision, "a decision is final")
		}
		w.approvals[approval.ID] = approval
	}
	for _, event := range change.Events {
		w.record.Seq++
		require.Equal(w.t, w.record.Seq, event.Seq)
		require.NotContains(w.t, w.finished, event.Turn, "%s after the turn's last event", event.Kind)
		w.observe(event)
	}
}

func (w *world) observe(event agent.Event) {
	payload := event.Payload()
	w.events = append(w.events, payload)
	switch p := payload.(type) {
	case agent.TurnStarted:
		for id := agent.TurnID(1); id < event.Turn; id++ {
			require.Contains(w.t, w.finished, id, "turns run one at a time, in order")
		}
		require.Greater(w.t, event.Turn, w.started)
		w.started = event.Turn
	case agent.TurnFinished:
		require.Equal(w.t, event.Seq, p.LastSeq)
		w.finished = append(w.finished, event.Turn)
	case agent.ProcessExited:
		if p.Fault != nil {
			require.NotEqual(w.t, agent.ErrUngoverned, p.Fault.Code, "the model starts only what was allowed")
		}
	case agent.RestartScheduled:
		limits := w.state.Info.Spec.Recovery.WithDefaults()
		w.restarts = append(slices.DeleteFunc(w.restarts, func(at time.Time) bool { return w.now.Sub(at) >= limits.Window }), w.now)
		require.LessOrEqual(w.t, len(w.restarts), limits.MaxRestarts)
	}
}

func (w *world) perform(effect Effect, change store.Change) {
	switch e := effect.(type) {
	case Launch:
		require.Nil(w.t, w.cli, "at most one process")
		require.Equal(w.t, w.record.Info.SavedSession, e.SavedID)
		w.cli = &cli{world: w, launch: e}
		return
	case PrepareReview:
		w.jobs = append(w.jobs, ReviewReady{Changes: []agent.Change{{ID: "c1", Path: "file"}}})
		return
	case ApplyChanges:
		ask := w.state.Asks[slices.IndexFunc(w.state.Asks, func(ask *Ask) bool { return ask.Kind == agent.ApprovalChanges })]
		require.Equal(w.t, agent.Allow, w.approvals[ask.ID].Decision.Action)
		w.jobs = append(w.jobs, ChangesApplied{Conflicts: map[string]string{"c1": ""}})
		return
	case Consult:
		return
	case SendPrompt:
		require.Equal(w.t, w.cli.launch.SavedID, w.record.Info.SavedSession, "the saved ID is committed before any prompt")
	case Answer:
		w.checkAnswer(e, change)
	}
	require.NotNil(w.t, w.cli, "%T needs a process", effect)
	w.cli.told = append(w.cli.told, effect)
	if _, kill := effect.(Kill); kill || w.cli.dead {
		w.cli.exit(nil)
	}
}

func (w *world) checkAnswer(e Answer, change store.Change) {
	call := w.requests[e.RequestID]
	switch approval := w.approvals[e.Approval]; {
	case e.Approval != "":
		require.Equal(w.t, approval.Decision, &e.Decision)
		require.Equal(w.t, approval.Call, call, "a decision holds for the identical call alone")
		require.True(w.t, e.Decision.Action == agent.Deny || w.Judge(effective(call, e.Decision), w.now).Action != agent.Deny)
	case e.Decision.Action == agent.Allow:
		require.Equal(w.t, agent.Allow, w.Judge(call, w.now).Action)
		fallthrough
	default:
		require.True(w.t, slices.ContainsFunc(change.Audit, func(r agent.AuditRecord) bool { return r.Action == e.Decision.Action }), "every answer is on record")
	}
}

// hear gives the session the next thing that the CLI said, if there is one.
func (w *world) hear() bool {
	if w.cli == nil || len(w.cli.said) == 0 {
		return false
	}
	input := w.cli.said[0]
	w.cli.said = w.cli.said[1:]
	if _, exited := input.(Exited); exited {
		w.cli = nil
	}
	require.NoError(w.t, w.apply(input))
	return true
}

func (w *world) finishJob() bool {
	if len(w.jobs) == 0 {
		return false
	}
	input := w.jobs[0]
	w.jobs = w.jobs[1:]
	require.NoError(w.t, w.apply(input))
	return true
}

func (w *world) step() bool { return w.hear() || w.finishJob() || w.cli != nil && w.cli.obey() }

// settle runs until the next move is the model's, a person's or the clock's.
func (w *world) settle() {
	for steps := 0; w.step(); steps++ {
		require.Less(w.t, steps, 1000, "the session spins")
	}
}

// tick moves the clock to the next deadline, if that is no later than limit.
func (w *world) tick(limit time.Time) bool {
	at := w.state.Deadline(w)
	if at.IsZero() || at.After(limit) {
		return false
	}
	if at.After(w.now) {
		w.now = at
	}
	require.NoError(w.t, w.apply(Tick{}))
	return true
}

// wait lets time pass, in which all that is under way is quick.
func (w *world) wait(d time.Duration) {
	until := w.now.Add(d)
	for w.settle(); w.tick(until); {
		w.settle()
	}
	w.now = until
}

// restartHost loses all that is not committed.
func (w *world) restartHost() {
	var err error
	w.cli, w.jobs = nil, nil
	w.state, err = Restore(w.record)
	require.NoError(w.t, err)
	require.NoError(w.t, w.apply(Recover{}))
}

func (w *world) revive() {
	if goal := w.state.Goal; goal == Stopped || goal == Parked {
		w.restarts = nil
	}
	require.NoError(w.t, w.apply(Wake{Revive: true}))
}

func (w *world) pending() (ids []string) {
	for id, approval := range w.approvals {
		if approval.Status == agent.ApprovalPending {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

func seen[P agent.Payload](w *world) (payloads []P) {
	for _, event := range w.events {
		if payload, ok := event.(P); ok {
			payloads = append(payloads, payload)
		}
	}
	return payloads
}
