package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

// settlePatience bounds stopping a session and saving its work, which need a working disk.
const settlePatience = 10 * time.Minute

// attempt is one session of a trial, from its workspace to the verdict.
type attempt struct {
	*trial
	session session
	info    agent.SessionInfo
	diff    agent.Diff
	// prompted is whether the agent was given the task, and uncollected whether
	// it may have done work that diff lacks.
	prompted, uncollected bool
}

func (a *attempt) run(ctx context.Context) {
	began := time.Now()
	a.result.Attempts++
	a.result.Output, a.result.Denied, a.result.Model = "", 0, a.task.Spec.Model
	err := a.create(ctx)
	if err == nil {
		err = a.setUp(ctx)
	}
	if err == nil {
		err = a.work(ctx)
	}
	// The agent's processes are gone before its work is judged.
	if unsettled := a.settle(ctx); unsettled != nil || isLimit(err) && a.task.Verify != "" {
		err = unsettled
	}
	if err == nil {
		err = a.verify(ctx)
	}

	switch a.result.Err = err; {
	case err == nil:
		a.result.Outcome = OutcomeCompleted
	case errors.Is(err, ErrTimeout) || isLimit(err):
		a.result.Outcome = OutcomeTimeout
	case errors.Is(err, ErrVerifyFailed):
		a.result.Outcome = OutcomeFailed
	case ctx.Err() != nil:
		a.result.Outcome, a.result.Err = OutcomeCancelled, context.Cause(ctx)
	default:
		a.result.Outcome = OutcomeError
	}
	a.result.Session, a.result.SavedSession, a.result.Node, a.result.Duration = a.info.ID, a.info.SavedSession, a.info.Node, time.Since(began)
}

func isLimit(err error) bool {
	code, _ := errors.AsType[agent.Code](err)
	return code.IsLimit() && code != agent.ErrQuota // that one is the host's
}

func (a *attempt) create(ctx context.Context) (err error) {
	spec := a.task.Spec
	spec.Key, spec.Name, spec.Revision = "", fmt.Sprintf("%.*s", agent.MaxNameBytes/4, a.result.Label()), a.step.commit
	if a.session, err = a.host.create(ctx, a.step.variant, spec); err == nil {
		a.info, err = a.session.info(ctx)
	}
	return err
}

// settle stops the session for good, and takes what is on record about it.
func (a *attempt) settle(ctx context.Context) (err error) {
	if !a.prompted {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settlePatience)
	defer cancel()
	a.uncollected = a.task.Spec.OwnsWorkspace()
	// A session that is out of reach may still be at work, so it is left to be swept up.
	defer func() {
		a.uncollected = a.uncollected && !passing(err) && !cutOff(err) && !errors.Is(err, ErrRolledBack)
	}()
	info := a.info
	if err = a.session.stop(ctx); err == nil {
		info, err = a.session.info(ctx)
	}
	if err != nil {
		a.result.Tokens.Incomplete = true
		return fmt.Errorf("stop the session: %w", err)
	}
	a.info, a.result.Restarts, a.result.Tokens = info, a.result.Restarts+info.Restarts, a.result.Tokens.Plus(info.Tokens)
	a.spend(info.Tokens)
	err = rereading(func() error {
		return a.draft.add(TranscriptFile, func(w io.Writer) error { return a.transcribe(ctx, w) })
	})
	if err != nil {
		return fmt.Errorf("save the transcript: %w", err)
	}
	if a.uncollected {
		if a.diff, err = a.session.diff(ctx); err != nil {
			return fmt.Errorf("take the patch: %w", err)
		}
	}
	a.uncollected = false
	return nil
}

func (a *attempt) transcribe(ctx context.Context, w io.Writer) error {
	for event, err := range a.session.journal(ctx) {
		if err == nil {
			_, err = w.Write(append(codec.MustMarshal(event), '\n'))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *attempt) discard(ctx context.Context) {
	if a.session != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settlePatience)
		defer cancel()
		_ = a.session.discard(ctx) // the next run sweeps up what is left
	}
}
