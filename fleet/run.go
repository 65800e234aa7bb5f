package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/workspace"
	"github.com/drover-runtime/drover/runtime"
)

// Options sets up a run. Only Runtime.Dir is required.
type Options struct {
	// Runtime is the runtime that the run opens and closes. The fleet's CLI takes
	// the place of its CLI and profiles.
	Runtime runtime.Config
	// Server, if set, runs the sessions. Runtime then has only Dir, for the results.
	Server *Server
	// Only and Variants narrow the run to the task IDs and variant names that
	// match any of their patterns, as of path.Match.
	Only, Variants []string
	// RerunErrors runs the trials that ended in OutcomeError again.
	RerunErrors bool
	// Keep leaves each trial's session and workspace in the data directory, or on the Server.
	Keep bool

	// Approve answers what policy asks about. It may be called for several
	// approvals at once, and must return when its context ends. An error denies,
	// and so does a nil Approve.
	Approve func(context.Context, *Task, agent.Approval) (agent.Decision, error)
	// OnPlan is called once, when nothing stands in the way of the first trial.
	OnPlan func(*Plan)
	// OnProgress is called for one piece of news at a time.
	OnProgress func(Progress)
	// OnAbandoned is told of each session that a killed run had left unfinished
	// in the data directory or on the Server, once it has been removed.
	OnAbandoned func(agent.SessionInfo)
}

type runner struct {
	Options
	fleet   *Fleet
	plan    *Plan
	host    host
	results *Results
	// dir is the data directory, and scratch is in it. Exports lies beside it, since
	// no session can be made from a folder inside.
	dir, scratch, exports string
	// versions has the CLI's, by variant.
	versions map[string]string
	pace     pace
	spent    atomic.Int64
	// stopStarting lets the running trials finish, and starts no others.
	stopStarting context.CancelCauseFunc

	reporting sync.Mutex
	summary   Summary
	fault     error
}

// Run is Stream for a fleet whose results fit in memory. It returns them in the
// order of the plan, and none if no trial could be started.
func (f *Fleet) Run(ctx context.Context, options Options) (results []Result, err error) {
	collecting, places := options, map[Trial]int{}
	collecting.OnPlan = func(plan *Plan) {
		for planned := range plan.Trials() {
			places[planned.Trial] = len(places)
		}
		if results = make([]Result, plan.Len()); options.OnPlan != nil {
			options.OnPlan(plan)
		}
	}
	collecting.OnProgress = func(progress Progress) {
		if progress.Result != nil {
			results[places[progress.Trial]] = *progress.Result
		}
		if options.OnProgress != nil {
			options.OnProgress(progress)
		}
	}
	_, err = f.Stream(ctx, collecting)
	return results, err
}

// Stream runs the trials that the data directory has no result for, and returns
// once no process is left. Every result, an earlier run's too, goes to OnProgress
// once it is on disk. When ctx ends, the unfinished trials are cancelled.
//
// A trial's failure is in its Result. An error with an empty Summary means that
// none was started: the fleet is invalid, the data directory is unusable, or the
// CLI cannot start, as with agent.ErrCLINotFound and agent.ErrNotSignedIn.
func (f *Fleet) Stream(ctx context.Context, options Options) (summary Summary, err error) {
	if err := f.check(options); err != nil {
		return summary, err
	}
	// Even a run that is already cancelled gives each trial its result.
	uncancelled := context.WithoutCancel(ctx)
	r := &runner{Options: options, fleet: f, plan: &Plan{fleet: f, Counts: map[Standing]int{}}, versions: map[string]string{}}
	if err := r.plan.lay(uncancelled, options); err != nil {
		return summary, err
	}
	if r.host, err = r.openHost(uncancelled); err != nil {
		return summary, err
	}
	defer func() { err = errors.Join(err, r.tidy(), r.host.close()) }()
	if err := r.prepare(ctx); err != nil {
		return summary, err
	}
	r.runAll(ctx)
	return r.summary, r.fault
}

func (r *runner) tidy() error {
	return errors.Join(workspace.RemoveAll(r.scratch), workspace.RemoveAll(r.exports))
}

// prepare does what needs the data directory's lock.
func (r *runner) prepare(ctx context.Context) error {
	if err := cmp.Or(r.tidy(), os.Mkdir(r.scratch, 0o700), r.plan.compare(r.Options)); err != nil {
		return err
	}
	if err := r.host.prepare(ctx, r.plan.due()); err != nil && ctx.Err() == nil {
		return err
	}
	r.plan.manifest.StartedAt = time.Now().UTC()
	if err := draft(r.scratch).publishManifest(r.plan.secrets.JSON(codec.MustMarshal(r.plan.manifest)), r.dir); err != nil {
		return fmt.Errorf("%w: %w", agent.ErrStorage, err)
	}
	if r.OnPlan != nil {
		r.OnPlan(r.plan)
	}
	return nil
}

func (r *runner) runAll(ctx context.Context) {
	starting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r.stopStarting = stop
	r.pace.most = r.plan.Parallel
	r.pace.now = r.pace.most
	r.spend(r.plan.Spent)

	var due []*step
	var folders []string
	for i := range r.plan.steps {
		s := &r.plan.steps[i]
		t := r.newTrial(s)
		if s.standing == StandingFinished {
			t.recall()
			continue
		}
		folder := ""
		if spec := t.task.Spec; spec.Workspace != "" && spec.Isolation == agent.InPlace {
			folder = realPath(spec.Workspace)
		}
		due, folders = append(due, s), append(folders, folder)
	}
	for _, i := range schedule(starting, folders, r.pace.parallel, func(i int) { r.newTrial(due[i]).run(ctx) }) {
		t := r.newTrial(due[i])
		t.result.Outcome, t.result.Err = OutcomeCancelled, fmt.Errorf("not started: %w", context.Cause(starting))
		t.finish()
	}
}

// spend counts tokens, and reports whether the budget has any left.
func (r *runner) spend(tokens agent.Tokens) bool {
	budget := r.fleet.TokenBudget
	if r.spent.Add(tokens.Total) < budget || budget == 0 {
		return true
	}
	r.stopStarting(agent.Errorf(agent.ErrTokenBudget, "the fleet's budget of %d tokens is spent", budget))
	return false
}

// halt is for a fault that would waste every later trial, such as a full disk.
func (r *runner) halt(fault error) {
	r.reporting.Lock()
	defer r.reporting.Unlock()
	r.fault = cmp.Or(r.fault, fault)
	r.stopStarting(fault)
}

func (r *runner) report(progress Progress) {
	r.reporting.Lock()
	defer r.reporting.Unlock()
	if progress.Result != nil {
		r.summary.Add(*progress.Result)
	}
	if progress.Parallel = r.pace.parallel(); r.OnProgress != nil {
		r.OnProgress(progress)
	}
}
