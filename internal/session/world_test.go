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

// world stands in for the actor, the store and the clock. Its ledger checks the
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
	ledger

	held  bool
	quota *agent.Fault // why the tenant may begin no turn

	requests  map[string]agent.ToolCall
	ran, used []string // commands, and the approvals that let them run
}

func newWorld(t require.TestingT, spec agent.Spec) *world {
	w := &world{
		t: t, now: time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC), saved: map[string]*conversation{},
		turns: map[agent.TurnID]agent.TurnInfo{}, approvals: map[string]agent.Approval{}, requests: map[string]agent.ToolCall{},
		ledger: ledger{toolCalls: map[agent.TurnID]int{}},
		state:  &State{Info: agent.SessionInfo{ID: "session", Spec: spec, Workspace: "/"}},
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

func (w *world) Quota(time.Time, []agent.TurnInfo) *agent.Fault { return w.quota }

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
	if w.cli != nil {
		w.state.Written(w.cli.written)
	}
	before, private := w.snapshot(), string(codec.MustMarshal(w.state))
	result := w.state.Apply(w, w.now, input)
	if result.Err != nil {
		require.Equal(w.t, before, w.snapshot(), durable+"a rejected input changes nothing")
		require.Equal(w.t, Result{Err: result.Err}, result)
		return result.Err
	}
	w.commit(result.Change)
	// What Recover leaves uncommitted, the next Recover does again.
	if _, recovers := input.(Recover); result.Change.Info == nil && !recovers {
		require.Equal(w.t, private, string(codec.MustMarshal(w.state)), durable+"%T changed the state and committed nothing", input)
	}
	for _, effect := range result.Effects {
		w.checkEffect(effect, result.Change)
		w.perform(effect)
	}
	if w.record.Info.State.Dormant() {
		require.Nil(w.t, w.cli, contained+"a dormant session has no process")
	}
	return nil
}

func (w *world) commit(change store.Change) {
	w.checkChange(change)
	if change.Info != nil {
		w.record.Info, w.record.Private = agent.SessionInfo{}, change.Private
		require.NoError(w.t, codec.Unmarshal(codec.MustMarshal(change.Info), &w.record.Info))
	}
	for _, turn := range change.Turns {
		w.turns[turn.ID] = turn
	}
	for _, approval := range change.Approvals {
		w.approvals[approval.ID] = approval
	}
	for _, event := range change.Events {
		w.record.Seq++
		w.record.Offset = change.Offset
		w.events = append(w.events, event.Payload())
		w.checkEvent(event)
	}
}

func (w *world) perform(effect Effect) {
	switch e := effect.(type) {
	case Launch:
		w.cli = &cli{world: w, launch: e}
	case PrepareReview:
		w.jobs = append(w.jobs, ReviewReady{Changes: []agent.Change{{ID: "c1", Path: "file"}}})
	case ApplyChanges:
		w.jobs = append(w.jobs, ChangesApplied{Conflicts: map[string]string{"c1": ""}})
	case Checkpoint:
		w.jobs = append(w.jobs, Checkpointed{Name: "checkpoint"})
	case Consult:
	default:
		require.NotNil(w.t, w.cli, "%T needs a process", effect)
		w.cli.unwritten = append(w.cli.unwritten, effect)
	}
}

// hear gives the session the next thing that the CLI said, if there is one.
func (w *world) hear() bool {
	if w.cli == nil || len(w.cli.said) == 0 {
		return false
	}
	c, input := w.cli, w.cli.said[0]
	c.said = c.said[1:]
	if _, exited := input.(Exited); exited {
		for c.write() {
		}
		require.Equal(w.t, c.sent, c.journaled, gapless+"all output comes before the exit")
		w.loseProcess(input)
	} else {
		require.NoError(w.t, w.apply(input))
	}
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

func (w *world) step() bool {
	return w.hear() || w.finishJob() || w.cli != nil && (w.cli.write() || w.cli.obey())
}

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

// loseHost drops all that is not committed.
func (w *world) loseHost() {
	var err error
	w.jobs, w.held = nil, false
	w.state, err = Restore(w.record)
	require.NoError(w.t, err)
}

// restartHost is the death of the host, and of the process with it.
func (w *world) restartHost() {
	w.loseHost()
	w.loseProcess(Recover{})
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
