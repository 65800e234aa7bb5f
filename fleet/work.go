package fleet

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/drover-runtime/drover/agent"
)

// ErrTimeout is an agent that ran past its task's Timeout.
const ErrTimeout agent.Code = "timeout"

// clock ends an agent's work, and charges it for neither the CLI's first start
// nor the provider's rate limits.
type clock struct {
	timer *time.Timer
	limit time.Duration
	// deadline is zero until the CLI is ready.
	deadline time.Time
}

func (c *clock) extend(by time.Duration) {
	c.deadline = c.deadline.Add(by)
	c.timer.Reset(time.Until(c.deadline))
}

func (c *clock) ready() {
	if c.deadline.IsZero() {
		c.deadline = time.Now()
		c.extend(c.limit)
	}
}

// work gives the agent its task, and returns when it is done.
func (a *attempt) work(ctx context.Context) error {
	prompt, err := a.task.prompt(a.fleet.simulated, a.info.Workspace)
	if err != nil {
		return err
	}
	// A cancelled call may still queue the turn, whose tokens would go uncounted.
	if a.prompted = true; a.task.Automode != nil {
		err = a.session.startRun(context.WithoutCancel(ctx), a.task.run(prompt.Text))
	} else {
		err = a.session.send(context.WithoutCancel(ctx), prompt)
	}
	if err != nil {
		return err
	}
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	c := &clock{limit: cmp.Or(a.task.Timeout, DefaultTimeout)}
	c.timer = time.AfterFunc(c.limit, cancel)
	defer c.timer.Stop()
	switch err := a.follow(limited, c); {
	case err == nil || limited.Err() == nil || ctx.Err() != nil:
		return err
	case c.deadline.IsZero():
		return agent.Errorf(agent.ErrStalled, "the CLI was not ready within %s", c.limit)
	}
	return fmt.Errorf("%w: the agent did not finish within %s", ErrTimeout, c.limit)
}

// follow reads the session's events until the turn or run is over, and any changes
// under review have been dealt with.
func (a *attempt) follow(ctx context.Context, c *clock) error {
	questions := newQuestions(ctx, a.trial)
	defer questions.close()
	var finished, staged bool
	var review string
	for event, err := range a.session.follow(questions.ctx) {
		if err != nil {
			return err
		}
		payload := event.Payload()
		a.note(payload, event.Time, c)
		a.announce(Progress{Stage: StageWorking, Event: payload})
		switch e := payload.(type) {
		case agent.ChangeStaged:
			// The question about it may come only after the turn has finished.
			staged = staged || a.task.Spec.ReviewChanges && !finished
		case agent.ApprovalRequested:
			if e.Approval.Kind == agent.ApprovalChanges {
				review = e.Approval.ID
			}
			questions.ask(e.Approval)
		case agent.ApprovalResolved:
			questions.withdraw(e.ID)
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
			if e.Run != "" {
				continue
			}
			if e.Fault != nil {
				return e.Fault
			}
			if finished = true; e.Status != agent.TurnStatusCompleted {
				return agent.Errorf(agent.ErrInterrupted, "the CLI aborted the turn")
			}
		}
		if finished && !staged {
			return nil
		}
	}
	return agent.ErrClosed
}

// note takes from an event what the result, the clock and the pace need.
func (a *attempt) note(payload agent.Payload, at time.Time, c *clock) {
	switch e := payload.(type) {
	case agent.AgentStarted:
		a.result.Model = cmp.Or(a.result.Model, e.Model)
	case agent.ProcessReady:
		c.ready()
	case agent.TurnThrottled:
		a.wasThrottled = true
		a.pace.throttled(at, e.ResumeAt)
		c.extend(e.ResumeAt.Sub(at))
	case agent.ToolDecided:
		if e.Action == agent.Deny {
			a.result.Denied++
		}
	case agent.ApprovalResolved:
		if e.Decision != nil && e.Decision.Action == agent.Deny {
			a.result.Denied++
		}
	case agent.TurnFinished:
		a.result.Output = cmp.Or(e.Output, a.result.Output)
	}
}
