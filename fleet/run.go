package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/redact"
	"github.com/drover-runtime/drover/policy"
	"github.com/drover-runtime/drover/runtime"
)

// Options sets up a run. Only Runtime.Dir is required.
type Options struct {
	// Runtime is the runtime that the run opens and closes. The fleet's CLI takes
	// the place of its CLI and profiles.
	Runtime runtime.Config
	// Approve answers what policy asks about. It may be called for several
	// approvals at once, and must return when its context ends. An error denies,
	// and so does a nil Approve.
	Approve func(context.Context, *Task, agent.Approval) (agent.Decision, error)
	// OnProgress is called for one piece of news at a time.
	OnProgress func(Progress)
	// OnAbandoned is told of each session that a killed run had left unfinished
	// in the data directory, once it has been stopped.
	OnAbandoned func(agent.SessionInfo)
}

// Each run has a profile of its own. No later runtime has it, so none can start
// a CLI for a session that the run left behind.
const profilePrefix = "fleet-"

type runner struct {
	Options
	fleet   *Fleet
	rt      *runtime.Runtime
	profile string
	secrets *redact.Redactor

	reporting sync.Mutex
}

// Run runs every task, and returns their results in the fleet's order once no
// process is left. When ctx ends, the unfinished tasks are cancelled.
//
// A task's failure is in its Result. An error with no results means that no task
// was started: the fleet is invalid, the data directory is unusable, or the CLI
// cannot start, as with agent.ErrCLINotFound and agent.ErrNotSignedIn.
func (f *Fleet) Run(ctx context.Context, options Options) (results []Result, err error) {
	if err := f.check(options.Runtime); err != nil {
		return nil, err
	}
	r := &runner{Options: options, fleet: f, profile: profilePrefix + strings.ToLower(rand.Text()[:12])}
	r.secrets = r.secrets.With(slices.Concat(autohand.Secrets(f.CLI), options.Runtime.Secrets)...)
	r.Runtime.CLI, r.Runtime.Profiles = f.CLI, map[string]agent.CLI{r.profile: f.CLI}
	if err := os.MkdirAll(r.Runtime.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w data directory: %w", agent.ErrInvalid, err)
	}
	abandoned, err := findAbandoned(r.Runtime.Dir)
	if err != nil {
		return nil, err
	}
	// Even a run that is already cancelled gives each task its result.
	lasting := context.WithoutCancel(ctx)
	if r.rt, err = runtime.Open(lasting, r.Runtime); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.rt.Close()) }()
	if err := r.stopAbandoned(lasting, abandoned); err != nil {
		return nil, err
	}
	if err := r.probe(ctx); err != nil {
		return nil, err
	}
	return r.runAll(runtime.WithCaller(ctx, "fleet")), nil
}

// check is everything that can be known before the data directory is touched.
func (f *Fleet) check(config runtime.Config) error {
	if config.Dir == "" {
		return agent.Errorf(agent.ErrInvalid, "Options.Runtime.Dir is required")
	}
	if err := f.Validate(); err != nil {
		return err
	}
	var found problems
	for i := range f.Tasks {
		t := &f.Tasks[i]
		if name := t.Spec.Policy.Decider; t.external() && config.Deciders[name] == nil {
			t.checker(&found).check("policy.mode", "", fmt.Errorf(
				"external mode needs a decider, and there is none named %.100q; deciders are given to a fleet that is run from Go", name))
		}
	}
	_, notFound := autohand.Find(f.CLI)
	return cmp.Or(found.err(), f.CheckDataDir(config.Dir), notFound)
}

func (t *Task) external() bool {
	mode, _ := policy.ParseMode(t.Spec.Policy.Mode)
	return mode == agent.ModeExternal
}

// probe starts the CLI once, so that what would stop every task is one error.
// If it outlasts the tasks' timeouts, that is left for them to report.
func (r *runner) probe(ctx context.Context) error {
	var longest time.Duration
	for i := range r.fleet.Tasks {
		longest = max(longest, cmp.Or(r.fleet.Tasks[i].Timeout, DefaultTimeout))
	}
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	s, err := r.rt.Start(ctx, agent.Spec{Name: "start-up check", Profile: r.profile, Recovery: agent.Recovery{MaxRestarts: 2}})
	switch {
	case err == nil:
		return s.Discard(context.WithoutCancel(ctx))
	case ctx.Err() != nil:
		return nil
	}
	return err
}

func (r *runner) runAll(ctx context.Context) []Result {
	tasks := r.fleet.Tasks
	results, folders := make([]Result, len(tasks)), make([]string, len(tasks))
	for i := range tasks {
		if dir := tasks[i].Spec.Workspace; dir != "" && tasks[i].Spec.Isolation == agent.InPlace {
			folders[i] = realPath(dir)
		}
	}
	finish := func(i int, result Result) {
		result.ID, result.Simulated = tasks[i].ID, r.fleet.simulated
		results[i] = result
		r.report(Progress{Task: &tasks[i], Stage: StageFinished, Result: &result})
	}
	unstarted := schedule(ctx, folders, cmp.Or(r.fleet.Parallel, DefaultParallel), func(i int) {
		finish(i, (&trial{runner: r, task: &tasks[i]}).run(ctx))
	})
	for _, i := range unstarted {
		finish(i, Result{Outcome: OutcomeCancelled, Err: fmt.Errorf("not started: %w", context.Cause(ctx))})
	}
	return results
}

func (r *runner) report(progress Progress) {
	if r.OnProgress != nil {
		r.reporting.Lock()
		defer r.reporting.Unlock()
		r.OnProgress(progress)
	}
}
