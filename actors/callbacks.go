package actors

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/session"
)

type sessionKey struct{}

// Origin is the session that a callback is called for.
type Origin struct{ Tenant, Session string }

func forSession(ctx context.Context, t *Tenant, id string) context.Context {
	return context.WithValue(ctx, sessionKey{}, Origin{t.Store.Name, id})
}

// OriginOf reads a callback's context.
func OriginOf(ctx context.Context) Origin {
	origin, _ := ctx.Value(sessionKey{}).(Origin)
	return origin
}

// toolTimeout is a little under the 30 seconds that the CLI waits for a tool.
const toolTimeout = 28 * time.Second

// runTool runs one of the host's Go tools, if policy has just allowed it.
func (p *process) runTool(ctx context.Context, name string, run func(context.Context) error) error {
	if err := p.tenant.Do(ctx, p.session, session.Claim{Tool: autohand.HostTool(name)}); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(forSession(ctx, p.tenant, p.session))
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()
	_, err := callSafely(ctx, toolTimeout, func(ctx context.Context) (struct{}, error) { return struct{}{}, run(ctx) })
	return err
}

// invoke answers an invocation exactly once, whatever the invoker does.
func (p *process) invoke(e session.Invoke) {
	config := p.tenant.system.config
	result, err := "", errors.New("the host cannot run it, or was restarted while it ran")
	if config.Invoker != nil && e.InTurn {
		result, err = callSafely(forSession(p.ctx, p.tenant, p.session), config.DeciderTimeout, func(ctx context.Context) (string, error) {
			return config.Invoker(ctx, e.Request)
		})
	}
	p.call(func(c *autohand.Client) autohand.Sent { return c.AnswerInvocation(e.Request.RequestID, result, err) }, nil)
}

// judgeStep stops the turn unless its condition says, in time, to go on.
func (p *process) judgeStep(e session.JudgeStep) {
	config := p.tenant.system.config
	stop, err := true, errors.New("the runtime has no such stop condition")
	if condition := config.StopConditions[e.StopWhen]; condition != nil {
		stop, err = callSafely(forSession(p.ctx, p.tenant, p.session), config.DeciderTimeout, func(ctx context.Context) (bool, error) {
			return condition(ctx, e.Step.Step)
		})
	}
	if err != nil {
		config.Log.Warn("a stop condition failed, which stops its turn", "session", p.session, "error", p.tenant.Secrets().Text(err.Error()))
	}
	p.call(func(c *autohand.Client) autohand.Sent { return c.DecideStep(e.Step.StepID, stop || err != nil) }, nil)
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
		decision, err = callSafely(forSession(t.system.ctx, t, e.Approval.Session), config.DeciderTimeout, func(ctx context.Context) (agent.Decision, error) {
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
