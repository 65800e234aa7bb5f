package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
)

// stopPatience bounds the wait for a session to stop, which needs a working disk.
const stopPatience = 30 * time.Second

// trial is one attempt at a task.
type trial struct {
	*runner
	task    *Task
	session *runtime.Session
	result  Result
}

func (t *trial) run(ctx context.Context) Result {
	began := time.Now()
	t.report(Progress{Task: t.task, Stage: StageStarting})
	limit := cmp.Or(t.task.Timeout, DefaultTimeout)
	late := fmt.Errorf("the agent did not finish within %s: %w", limit, context.DeadlineExceeded)
	workCtx, cancel := context.WithTimeoutCause(ctx, limit, late)
	err := t.work(workCtx)
	if err != nil && workCtx.Err() != nil {
		err = context.Cause(workCtx)
	}
	cancel()
	// The agent's processes are gone before its work is judged.
	if unsettled := t.settle(ctx); unsettled != nil || isLimit(err) && t.task.Verify != "" {
		err = unsettled
	}
	if err == nil && t.task.Verify != "" {
		t.report(Progress{Task: t.task, Stage: StageVerifying})
		err = t.verify(ctx)
	}

	switch t.result.Err = err; {
	case err == nil:
		t.result.Outcome = OutcomeCompleted
	case errors.Is(err, late) || isLimit(err):
		t.result.Outcome = OutcomeTimeout
	case errors.Is(err, ErrVerifyFailed):
		t.result.Outcome = OutcomeFailed
	case ctx.Err() != nil && errors.Is(err, context.Cause(ctx)):
		t.result.Outcome = OutcomeCancelled
	default:
		t.result.Outcome = OutcomeError
	}
	t.result.Duration = time.Since(began)
	return t.result
}

func isLimit(err error) bool {
	code, _ := errors.AsType[agent.Code](err)
	return code.IsLimit()
}

func (t *trial) work(ctx context.Context) error {
	prompt, err := t.task.prompt(t.fleet.simulated)
	if err != nil {
		return err
	}
	spec := t.task.Spec
	spec.Name, spec.Profile = t.task.ID, t.profile
	if t.session, err = t.rt.Create(ctx, spec); err != nil {
		return err
	}
	// A cancelled Send may still queue the turn, whose tokens would go uncounted.
	if t.task.Automode != nil {
		_, err = t.session.Automode().Start(context.WithoutCancel(ctx), t.task.run(prompt.Text))
	} else {
		_, err = t.session.Send(context.WithoutCancel(ctx), prompt)
	}
	if err != nil {
		return err
	}
	return t.follow(ctx)
}

// follow reads the session's events until the turn or run is over, and any changes
// under review have been dealt with.
func (t *trial) follow(ctx context.Context) error {
	questions := newQuestions(ctx, t)
	defer questions.close()
	var finished, staged bool
	var review string
	for event, err := range t.session.Events(questions.ctx) {
		if err != nil {
			return err
		}
		payload := event.Payload()
		t.report(Progress{Task: t.task, Stage: StageWorking, Event: payload})
		switch e := payload.(type) {
		case agent.ToolDecided:
			if e.Action == agent.Deny {
				t.result.Denied++
			}
		case agent.ChangeStaged:
			// The question about it may come only after the turn has finished.
			staged = staged || t.task.Spec.ReviewChanges && !finished
		case agent.ApprovalRequested:
			if e.Approval.Kind == agent.ApprovalChanges {
				review = e.Approval.ID
			}
			questions.ask(e.Approval)
		case agent.ApprovalResolved:
			questions.withdraw(e.ID)
			if e.Decision != nil && e.Decision.Action == agent.Deny {
				t.result.Denied++
			}
		case agent.ApprovalDelivered:
			if staged = staged && e.ID != review; len(e.Conflicts) > 0 {
				return agent.Errorf(agent.ErrConflict, "accepted changes could not be applied to %q", e.Conflicts)
			}
		case agent.StateChanged:
			if e.State == agent.StateParked && e.Fault != nil && !finished {
				return e.Fault
			}
		case agent.RunChanged:
			if e.Fault != nil {
				return e.Fault
			}
			if finished = e.Status.Done(); e.Status == agent.RunCancelled {
				return agent.Errorf(agent.ErrInterrupted, "the CLI aborted the run")
			}
		case agent.TurnFinished:
			if t.result.Output = cmp.Or(e.Output, t.result.Output); e.Run != "" {
				continue
			}
			if e.Fault != nil {
				return e.Fault
			}
			if e.Status != agent.TurnStatusCompleted {
				return agent.Errorf(agent.ErrInterrupted, "the CLI aborted the turn")
			}
			finished = true
		}
		if finished && !staged {
			return nil
		}
	}
	return agent.ErrClosed
}

// settle stops the session for good, and notes what is on record about it.
func (t *trial) settle(ctx context.Context) error {
	if t.session == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopPatience)
	defer cancel()
	t.result.Session, t.result.Tokens.Incomplete = t.session.ID(), true
	if err := t.session.Stop(ctx); err != nil {
		return fmt.Errorf("stop the session: %w", err)
	}
	info, err := t.session.Info(ctx)
	if err != nil {
		return err
	}
	t.result.SavedSession, t.result.Workspace, t.result.Restarts, t.result.Tokens = info.SavedSession, info.Workspace, info.Restarts, info.Tokens
	return nil
}
