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
	asked  map[string]question
	asking sync.WaitGroup
}

type question struct {
	// seq is the number of the event that brought it.
	seq      uint64
	withdraw context.CancelFunc
}

func newQuestions(ctx context.Context, t *trial) *questions {
	q := &questions{trial: t, asked: map[string]question{}}
	q.ctx, q.fail = context.WithCancelCause(ctx)
	return q
}

// ask puts each question once, however often its event is read.
func (q *questions) ask(approval agent.Approval, seq uint64) {
	if _, asked := q.asked[approval.ID]; asked || q.trial.task.external() { // then the runtime asks the decider
		return
	}
	ctx, cancel := context.WithCancel(q.ctx)
	q.asked[approval.ID] = question{seq, cancel}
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
	if asked, ok := q.asked[id]; ok {
		asked.withdraw()
	}
}

// forget withdraws the questions from an event on, since those events were replaced.
func (q *questions) forget(seq uint64) {
	for id, asked := range q.asked {
		if asked.seq >= seq {
			asked.withdraw()
			delete(q.asked, id)
		}
	}
}

func (q *questions) close() {
	q.fail(nil)
	q.asking.Wait()
}
