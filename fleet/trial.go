package fleet

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/drover-runtime/drover/agent"
)

const maxRetryDelay = 5 * time.Minute

// incurable are the faults that another attempt would meet again.
var incurable = []agent.Code{
	agent.ErrInvalid, agent.ErrConflict, agent.ErrProviderAuth, agent.ErrNotSignedIn, agent.ErrCLINotFound,
	agent.ErrBadWorkspace, agent.ErrBadFlag, agent.ErrBadConfig, agent.ErrUntrustedWorkspace, agent.ErrStorage,
}

// trial makes attempts until one gives an outcome that stands, and puts that on record.
type trial struct {
	*runner
	step    *step
	task    *Task
	draft   draft
	result  Result
	retries int
	// wasThrottled is whether it has met a rate limit.
	wasThrottled bool
}

func (r *runner) newTrial(s *step) *trial {
	return &trial{runner: r, step: s, task: r.fleet.under(s.variant, *s.task), result: Result{Trial: s.trial(), Simulated: r.fleet.simulated}}
}

func (t *trial) announce(progress Progress) {
	progress.Trial, progress.Task = t.result.Trial, t.task
	t.report(progress)
}

func (t *trial) finish() { t.announce(Progress{Stage: StageFinished, Result: &t.result}) }

// recall reports the result of an earlier run.
func (t *trial) recall() {
	if result, err := t.results.read(t.result.Trial, t.step.fingerprint); err != nil {
		t.result.Outcome, t.result.Err = OutcomeError, err
	} else {
		t.result, t.result.Resumed = result, true
	}
	t.finish()
}

func (t *trial) run(ctx context.Context) {
	defer t.finish()
	t.announce(Progress{Stage: StageStarting})
	if err := t.record(ctx); err != nil {
		err = fmt.Errorf("%w: cannot put %s on record: %w", agent.ErrStorage, t.result.Label(), err)
		t.result.Outcome, t.result.Err = OutcomeError, err
		t.halt(err)
	} else if cutOff(t.result.Err) {
		t.halt(t.result.Err)
	}
	if !t.wasThrottled {
		t.pace.unhindered(time.Now())
	}
}

// record discards the last session only once the result is on disk.
func (t *trial) record(ctx context.Context) error {
	earlier, err := t.results.read(t.result.Trial, t.step.fingerprint)
	if err != nil {
		return err
	}
	t.result.Attempts, t.result.Restarts, t.result.Tokens = earlier.Attempts, earlier.Restarts, earlier.Tokens
	t.result.CLIVersion = t.versions[t.result.Variant]
	dir, err := os.MkdirTemp(t.scratch, "trial-")
	if err != nil {
		return err
	}
	t.draft = draft(dir)
	for {
		a := &attempt{trial: t}
		a.run(ctx)
		// Nothing is done twice in the user's own folder.
		if t.result.Outcome == OutcomeError && t.task.Spec.OwnsWorkspace() && t.spend(agent.Tokens{}) && t.retry(ctx, t.result.Err) {
			a.discard(ctx)
			continue
		}
		if a.info.ID != "" && (t.Keep || len(a.diff.Repositories) > 0 || a.uncollected) {
			if err := t.keep(a.info); err != nil {
				return err
			}
			if a.session = nil; t.task.Spec.OwnsWorkspace() {
				t.result.Workspace = a.info.Workspace
			}
		}
		folder := t.results.folder(t.result.Trial, t.step.fingerprint)
		if err := t.draft.addText(PatchFile, a.diff.Patch); err != nil {
			return err
		}
		if err := t.draft.publish(t.result, folder); err != nil {
			return err
		}
		t.result.Artifacts = folder
		a.discard(ctx)
		return nil
	}
}

// retry waits, and reports whether a fault is to be given another try.
func (t *trial) retry(ctx context.Context, fault error) bool {
	if t.retries >= cmp.Or(t.task.Retries, DefaultRetries) || isAny(fault, incurable...) || cutOff(fault) {
		return false
	}
	t.announce(Progress{Stage: StageRetrying, Fault: fault})
	delay := cmp.Or(t.task.RetryDelay, DefaultRetryDelay)
	select {
	case <-time.After(max(delay, min(delay<<min(t.retries, 16), maxRetryDelay))):
		t.retries++
		return true
	case <-ctx.Done():
		// The retries were not used up, so the next run takes the trial up again.
		t.result.Outcome, t.result.Err = OutcomeCancelled, context.Cause(ctx)
		return false
	}
}
