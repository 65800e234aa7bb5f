package session

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent"
)

// Drover drives a run itself, one ordinary turn an iteration. The CLI's own loop
// keeps no log, cannot be taken up after a crash, reports no tokens, and commits
// whatever lies in the workspace.

const maxActions = 200

// Run is an auto-mode run that has not ended.
type Run struct {
	agent.RunInfo
	// Deadline is when its time is up. It moves on by the length of each pause.
	Deadline time.Time `json:"deadline"`
	// RestingSince is when a pause took hold, which is between iterations.
	RestingSince time.Time `json:"resting_since,omitzero"`
	// Turn is the present iteration's, queued or under way.
	Turn    agent.TurnID `json:"turn,omitzero"`
	Actions []string     `json:"actions,omitzero"`
	// Ended is an iteration that waits for its checkpoint.
	Ended *agent.Iteration `json:"ended,omitzero"`
	// Cancelled means that no more iterations follow.
	Cancelled bool `json:"cancelled,omitzero"`
}

func (r *Run) allowance() allowance {
	return allowance{"run", r.Automode.Budget, r.ToolCalls, r.Tokens.Total, r.Deadline}
}

func (r *Run) promise() string { return "<promise>" + r.Automode.CompletionPromise + "</promise>" }

// StartRun begins a run.
type StartRun struct {
	ID       string
	Automode agent.Automode
}

func (StartRun) wakes() {}

func (in StartRun) apply(m *machine) error {
	if err := m.admit(); err != nil {
		return err
	}
	if m.Run != nil {
		return agent.Errorf(agent.ErrConflict, "session %s already has the run %s; wait for it, or cancel it", m.Info.ID, m.Run.ID)
	}
	m.Run = &Run{RunInfo: agent.RunInfo{ID: in.ID, Automode: in.Automode.WithDefaults(), StartedAt: m.now}, Deadline: m.now.Add(in.Automode.Budget.Time)}
	m.Info.Run = in.ID
	m.setRun(agent.RunRunning)
	return nil
}

func (m *machine) needRun() error {
	if m.Run == nil || m.Run.Cancelled {
		return agent.Errorf(agent.ErrConflict, "session %s has no run under way", m.Info.ID)
	}
	return nil
}

// PauseRun lets the present iteration end, and begins no other.
type PauseRun struct{}

func (PauseRun) apply(m *machine) error {
	err := m.needRun()
	if err == nil && m.Run.Status != agent.RunPaused {
		m.setRun(agent.RunPaused)
	}
	return err
}

// ResumeRun ends a pause.
type ResumeRun struct{}

func (ResumeRun) wakes() {}

func (ResumeRun) apply(m *machine) error {
	if err := m.needRun(); err != nil || m.Run.Status == agent.RunRunning {
		return err
	}
	if err := m.usable(); err != nil {
		return err
	}
	if r := m.Run; !r.RestingSince.IsZero() {
		r.Deadline, r.RestingSince = r.Deadline.Add(m.now.Sub(r.RestingSince)), never
	}
	m.setRun(agent.RunRunning)
	return nil
}

// CancelRun aborts the present iteration, and ends the run.
type CancelRun struct{}

func (CancelRun) apply(m *machine) error {
	if err := m.needRun(); err != nil {
		return err
	}
	m.Run.Cancelled = true
	if m.Run.Turn == 0 {
		return nil
	}
	return Abort{Turn: m.Run.Turn}.apply(m)
}

func (m *machine) setRun(status agent.RunStatus) {
	r := m.Run
	if r.Status = status; status != agent.RunLimitReached && status != agent.RunFailed {
		r.Fault = nil
	}
	if status.Done() {
		r.EndedAt, m.Run = m.now, nil
	}
	m.out.Change.Runs = append(m.out.Change.Runs, r.RunInfo)
	m.emitFor(0, agent.RunChanged{ID: r.ID, Status: status, Fault: r.Fault})
}

// advanceRun ends the run, or queues its next iteration, once the last is logged.
func (m *machine) advanceRun() {
	r := m.Run
	if r == nil || r.Ended != nil {
		return
	}
	if i := slices.IndexFunc(m.Queue, func(t agent.TurnInfo) bool { return t.ID == r.Turn }); i >= 0 && m.Goal == Parked {
		m.dropQueued(i, m.Info.Fault)
	}
	if r.Turn != 0 {
		return
	}
	limit := r.Fault
	switch {
	case strings.Contains(r.Output, r.promise()) && r.Fault == nil:
		m.setRun(agent.RunCompleted)
		return
	case r.Cancelled || m.Goal == Stopped:
		m.setRun(agent.RunCancelled)
		return
	case limit != nil:
	case r.Iterations >= r.Automode.MaxIterations:
		limit = agent.Errorf(agent.ErrIterationLimit, "the run's %d iterations are spent", r.Automode.MaxIterations)
	case r.Status == agent.RunPaused:
		if r.RestingSince.IsZero() {
			m.quiet, r.RestingSince = false, m.now
		}
		return
	case m.Goal == Parked:
		limit = m.Info.Fault
	default:
		limit = cmp.Or(r.allowance().spent(m.now), m.noRoom())
	}
	switch r.Fault = limit; {
	case limit == nil:
		r.Turn = m.enqueue(agent.Prompt{Text: r.prompt()}, "", agent.TurnInfo{Run: r.ID})
	case limit.Code.IsLimit():
		m.setRun(agent.RunLimitReached)
	default:
		m.setRun(agent.RunFailed)
	}
}

func (r *Run) prompt() string {
	return fmt.Sprintf("%s\n\nThis is iteration %d of at most %d of an unattended run, so nobody will answer questions. "+
		"Take the task further. Only when all of it is done and checked, end your answer with %s.",
		r.Automode.Prompt, r.Iterations+1, r.Automode.MaxIterations, r.promise())
}

func (m *machine) noteAction(tool string) {
	if r := m.Run; r != nil && r.Turn == m.turnID() && len(r.Actions) < maxActions {
		r.Actions = append(r.Actions, tool)
	}
}

// iterationEnded takes any turn that has ended.
func (m *machine) iterationEnded(turn agent.TurnInfo) {
	r := m.Run
	if r == nil || r.Turn != turn.ID {
		return
	}
	r.Turn, r.Fault, r.Cancelled = 0, turn.Fault, r.Cancelled || turn.Status == agent.TurnStatusAborted
	if turn.StartedAt.IsZero() {
		return
	}
	r.Iterations++
	r.Tokens, r.ToolCalls, r.Output = r.Tokens.Plus(turn.Tokens), r.ToolCalls+turn.ToolCalls, turn.Output
	r.Ended, r.Actions = &agent.Iteration{
		Run: r.ID, Number: r.Iterations, Turn: turn.ID, Status: turn.Status, Actions: r.Actions,
		Tokens: turn.Tokens, Interruptions: turn.Interruptions, StartedAt: turn.StartedAt, EndedAt: turn.EndedAt,
	}, nil
	if every := r.Automode.CheckpointInterval; every > 0 && r.Iterations%every == 0 && m.Info.Spec.OwnsWorkspace() {
		m.do(Checkpoint{})
	} else {
		m.logIteration()
	}
}

func (s *State) checkpointing() bool { return s.Run != nil && s.Run.Ended != nil }

// Checkpointed answers a Checkpoint.
type Checkpointed struct{ Name, Error string }

func (in Checkpointed) apply(m *machine) error {
	if m.checkpointing() {
		m.Run.Ended.Checkpoint, m.Run.Ended.CheckpointError = in.Name, in.Error
		m.logIteration()
	}
	return nil
}

func (m *machine) logIteration() {
	r := m.Run
	m.out.Change.Iterations = append(m.out.Change.Iterations, *r.Ended)
	m.out.Change.Runs = append(m.out.Change.Runs, r.RunInfo)
	m.emitFor(0, agent.IterationFinished{Iteration: *r.Ended})
	r.Ended = nil
}
