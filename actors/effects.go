package actors

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/review"
	"github.com/drover-runtime/drover/internal/session"
)

// bind ties an effect to the process and state of this moment. What it returns
// runs on the store's goroutine, after the commit, and must not block.
func (a *sessionActor) bind(effect session.Effect) func() {
	p := a.process
	call := func(send func(*autohand.Client) autohand.Sent) func() {
		return func() { p.call(send, nil) }
	}
	switch e := effect.(type) {
	case session.Launch:
		a.process = a.newProcess(e)
		return a.process.start
	case session.End:
		return p.end
	case session.Kill:
		return p.kill
	case session.SendPrompt:
		return func() { p.prompt(e) }
	case session.SendAbort:
		return call((*autohand.Client).Abort)
	case session.Acknowledge:
		return call(func(c *autohand.Client) autohand.Sent { return c.Acknowledge(e.Kind, e.RequestID) })
	case session.Answer:
		return func() { p.answer(e) }
	case session.WriteThrough:
		return call(func(c *autohand.Client) autohand.Sent { return c.WriteThrough(e.BatchID) })
	case session.DiscardChanges:
		return call(func(c *autohand.Client) autohand.Sent { return c.DiscardChanges(e.BatchID) })
	case session.Invoke:
		return call(func(c *autohand.Client) autohand.Sent {
			return c.RefuseInvocation(e.Request.RequestID, "the host has no such tool")
		})
	case session.Consult:
		return func() { a.tenant.system.work.run(func() { a.tenant.consult(e) }) }
	case session.PrepareReview:
		return a.reviewJob(func(files []review.File, _ string) session.Input {
			ready := session.ReviewReady{}
			for _, file := range files {
				ready.Changes = append(ready.Changes, file.Change())
			}
			return ready
		})
	case session.ApplyChanges:
		return a.reviewJob(func(files []review.File, workspace string) session.Input {
			return session.ChangesApplied{Conflicts: review.Apply(files, e.Selected, workspace)}
		})
	}
	panic(fmt.Sprintf("no way to perform %T", effect))
}

// job returns an effect that works off the actor, and answers with an input.
func (a *sessionActor) job(work func() session.Input) func() {
	a.busy++
	send := a.mailbox()
	return func() { a.tenant.system.work.run(func() { send(delivery{input: work(), job: true}) }) }
}

func (a *sessionActor) reviewJob(work func(files []review.File, workspace string) session.Input) func() {
	workspace := a.state.Info.Workspace
	return a.job(func() session.Input {
		staged, err := a.tenant.Store.Staged(a.id)
		if err != nil {
			a.log().Error("cannot read the staged edits; the review resumes when the host restarts", "error", err)
			return nil
		}
		return work(review.Files(staged, workspace), workspace)
	})
}

// consult asks an external decider. Anything but a valid decision in time denies.
func (t *Tenant) consult(e session.Consult) {
	config := t.system.config
	// The stored form has its secrets masked.
	approval, err := t.Store.Approval(e.Approval.ID)
	var decision agent.Decision
	if decide := config.Deciders[e.Decider]; err == nil && decide == nil {
		err = errors.New("the runtime has no such decider")
	} else if err == nil {
		decision, err = callSafely(t.system.ctx, config.DeciderTimeout, func(ctx context.Context) (agent.Decision, error) {
			return decide(ctx, approval)
		})
	}
	by := "decider"
	if e.Decider != "" {
		by += " " + e.Decider
	}
	if err == nil {
		if decision.By != "" {
			by += ": " + decision.By
		}
		decision.By = by
		err = t.Do(t.system.ctx, e.Approval.Session, session.Decide{ID: e.Approval.ID, Decision: decision})
	}
	if err != nil && !errors.Is(err, session.ErrNotPending) {
		denial := agent.Decision{Action: agent.Deny, By: by, Reason: fmt.Sprintf("the decider failed: %.1000v", err)}
		// If this fails too, the approval stays pending, and is consulted again after a restart.
		_ = t.Do(t.system.ctx, e.Approval.Session, session.Decide{ID: e.Approval.ID, Decision: denial})
	}
}

// callSafely runs a user's callback, which may panic, or outstay its context.
func callSafely[T any](ctx context.Context, timeout time.Duration, callback func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		result := outcome{err: errors.New("it exited its goroutine")}
		defer func() {
			if cause := recover(); cause != nil {
				result.err = fmt.Errorf("it panicked: %v", cause)
			}
			done <- result
		}()
		result.value, result.err = callback(ctx)
	}()
	select {
	case result := <-done:
		return result.value, result.err
	case <-ctx.Done():
		var zero T
		return zero, fmt.Errorf("it gave no answer within %s: %w", timeout, ctx.Err())
	}
}
