package runtime

import (
	"context"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/session"
)

// Automode controls a session's unattended runs, one at a time. A run goes on
// after a crash of the CLI or the host, with what is left of its limits.
type Automode struct{ session *Session }

// Automode returns the session's auto-mode controls.
func (s *Session) Automode() Automode { return Automode{s} }

// Start begins a run, and does not wait for it. Prompts that are sent meanwhile
// come between its iterations.
func (a Automode) Start(ctx context.Context, run agent.Automode) (agent.RunInfo, error) {
	if err := run.Validate(); err != nil {
		return agent.RunInfo{}, err
	}
	id := actors.NewID("run_")
	if err := a.session.do(ctx, session.StartRun{ID: id, Automode: run}); err != nil {
		return agent.RunInfo{}, err
	}
	return a.Get(ctx, id)
}

// Status returns the latest run, or ErrNotFound if there has been none.
func (a Automode) Status(ctx context.Context) (agent.RunInfo, error) {
	info, err := a.session.Info(ctx)
	if err != nil {
		return agent.RunInfo{}, err
	}
	if info.Run == "" {
		return agent.RunInfo{}, agent.Errorf(agent.ErrNotFound, "session %s has had no run", info.ID)
	}
	return a.Get(ctx, info.Run)
}

// Get returns a run by its ID.
func (a Automode) Get(_ context.Context, id string) (agent.RunInfo, error) {
	return a.session.tenant.store.Run(a.session.id, id)
}

// List returns a page of the session's runs, oldest first.
func (a Automode) List(_ context.Context, paging agent.Paging) (agent.Page[agent.RunInfo], error) {
	return a.session.tenant.store.Runs(a.session.id, paging)
}

// Log returns a page of a run's iterations, in order.
func (a Automode) Log(ctx context.Context, id string, paging agent.Paging) (agent.Page[agent.Iteration], error) {
	if _, err := a.Get(ctx, id); err != nil {
		return agent.Page[agent.Iteration]{}, err
	}
	return a.session.tenant.store.Iterations(a.session.id, id, paging)
}

// Pause lets the present iteration end, and begins no other.
func (a Automode) Pause(ctx context.Context) error { return a.session.do(ctx, session.PauseRun{}) }

// Resume ends a pause.
func (a Automode) Resume(ctx context.Context) error { return a.session.do(ctx, session.ResumeRun{}) }

// Cancel aborts the present iteration and ends the run. Wait tells when it is over.
func (a Automode) Cancel(ctx context.Context) error { return a.session.do(ctx, session.CancelRun{}) }

// Wait returns the latest run once it is over. A failed run's Fault is also the
// error; reaching a limit is no error.
func (a Automode) Wait(ctx context.Context) (agent.RunInfo, error) {
	run, err := a.Status(ctx)
	if id := run.ID; err == nil {
		err = a.session.tenant.until(ctx, a.session.id, func() (done bool, err error) {
			run, err = a.Get(ctx, id)
			return run.Status.Done(), err
		})
	}
	if err == nil && run.Status == agent.RunFailed {
		err = run.Fault
	}
	return run, err
}
