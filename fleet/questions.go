package fleet

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/drover-runtime/drover/agent"
)

// questions gets a trial's approvals answered while its events are still read.
type questions struct {
	trial *trial
	// ctx ends, with the cause, if an answer could not be recorded.
	ctx    context.Context
	fail   context.CancelCauseFunc
	open   map[string]context.CancelFunc
	asking sync.WaitGroup
}

func newQuestions(ctx context.Context, t *trial) *questions {
	q := &questions{trial: t, open: map[string]context.CancelFunc{}}
	q.ctx, q.fail = context.WithCancelCause(ctx)
	return q
}

func (q *questions) ask(approval agent.Approval) {
	if q.trial.task.external() {
		return // the runtime asks the decider
	}
	ctx, cancel := context.WithCancel(q.ctx)
	q.open[approval.ID] = cancel
	q.asking.Go(func() {
		decision := q.answer(ctx, approval)
		if ctx.Err() != nil {
			return
		}
		err := q.trial.host.decide(q.ctx, approval.ID, decision)
		if errors.Is(err, agent.ErrInvalid) || errors.Is(err, agent.ErrDenied) {
			err = q.trial.host.decide(q.ctx, approval.ID, denial(err.Error()))
		}
		if err != nil && !errors.Is(err, agent.ErrConflict) { // it expired, or its turn ended
			q.fail(fmt.Errorf("record a decision: %w", err))
		}
	})
}

func (q *questions) answer(ctx context.Context, approval agent.Approval) (decision agent.Decision) {
	if q.trial.Approve == nil {
		return denial("nobody is there to ask")
	}
	defer func() {
		if cause := recover(); cause != nil {
			decision = denial(fmt.Sprint("Approve panicked: ", cause))
		}
	}()
	decision, err := q.trial.Approve(ctx, q.trial.task, approval)
	if err != nil {
		return denial(err.Error())
	}
	return decision
}

func denial(reason string) agent.Decision {
	return agent.Decision{Action: agent.Deny, Reason: fmt.Sprintf("%.1000s", reason)}
}

func (q *questions) withdraw(id string) {
	if cancel := q.open[id]; cancel != nil {
		cancel()
		delete(q.open, id)
	}
}

func (q *questions) close() {
	q.fail(nil)
	q.asking.Wait()
}
