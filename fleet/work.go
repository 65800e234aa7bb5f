package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/drover-runtime/drover/agent"
)

// ErrTimeout is an agent that ran past its task's Timeout.
const ErrTimeout agent.Code = "timeout"

// clock ends an agent's work, and charges it for neither the CLI's first start,
// the provider's rate limits, nor a move to another node.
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
	prompt, err := a.task.prompt(a.fleet.simulated, a.session.root(a.info))
	if err != nil {
		return err
	}
	if a.prompted = true; a.task.Automode != nil {
		err = a.session.startRun(ctx, a.task.run(prompt.Text))
	} else {
		err = a.session.send(ctx, prompt)
	}
	if err != nil {
		return err
	}
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	c := &clock{limit: cmp.Or(a.task.Timeout, DefaultTimeout)}
	c.timer = time.AfterFunc(c.limit, cancel)
	defer c.timer.Stop()
	questions, heard := newQuestions(limited, a.trial), map[uint64]int64{}
	defer questions.close()
	switch err := rereading(func() error { return a.follow(questions, c, heard) }); {
	case err == nil || limited.Err() == nil || ctx.Err() != nil:
		return err
	case c.deadline.IsZero():
		return agent.Errorf(agent.ErrStalled, "the CLI was not ready within %s", c.limit)
	}
	return fmt.Errorf("%w: the agent did not finish within %s", ErrTimeout, c.limit)
}

// rereading starts over when a journal's end has been replaced, as it is when a
// session loses its node. One that keeps doing so is a fault.
func rereading(read func() error) error {
	err := read()
	for left := 10; left > 0 && errors.Is(err, agent.ErrCursorExpired); left-- {
		err = read()
	}
	return err
}

// follow reads the session's events from the first, until the turn or run is over,
// and any changes under review have been dealt with. Heard has the time of each
// event that an earlier reading met, by its number.
func (a *attempt) follow(questions *questions, c *clock, heard map[uint64]int64) error {
	a.result.Output, a.result.Denied = "", 0
	var finished, staged bool
	var review string
	var before time.Time
	for event, err := range a.session.follow(questions.ctx) {
		if err != nil {
			return err
		}
		payload := event.Payload()
		a.count(payload)
		if at, known := heard[event.Seq]; at != event.Time.UnixNano() {
			if known {
				maps.DeleteFunc(heard, func(seq uint64, _ int64) bool { return seq > event.Seq })
				questions.forget(event.Seq)
			}
			heard[event.Seq] = event.Time.UnixNano()
			a.time(payload, before, event.Time, c)
			a.announce(Progress{Stage: StageWorking, Event: payload})
		}
		before = event.Time
		switch e := payload.(type) {
		case agent.ChangeStaged:
			// The question about it may come only after the turn has finished.
			staged = staged || a.task.Spec.ReviewChanges && !finished
		case agent.ApprovalRequested:
			if e.Approval.Kind == agent.ApprovalChanges {
				review = e.Approval.ID
			}
			questions.ask(e.Approval, event.Seq)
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

// time takes from a new event what the clock and the pace need.
func (a *attempt) time(payload agent.Payload, before, at time.Time, c *clock) {
	switch e := payload.(type) {
	case agent.SessionMoved:
		if !c.deadline.IsZero() { // what the agent did since the last event that came along is lost
			c.extend(max(at.Sub(before), 0))
		}
	case agent.ProcessReady:
		c.ready()
	case agent.TurnThrottled:
		a.wasThrottled = true
		wait := e.ResumeAt.Sub(at) // a server's clock may differ from this one
		a.pace.throttled(time.Now(), time.Now().Add(wait))
		c.extend(wait)
	}
}

// count takes from an event what the result needs.
func (a *attempt) count(payload agent.Payload) {
	switch e := payload.(type) {
	case agent.AgentStarted:
		a.result.Model = cmp.Or(a.result.Model, e.Model)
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
