package runtime

import (
	"context"
	"errors"
	"time"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/session"
)

func (s *Session) view(ctx context.Context) (actors.View, error) {
	return s.tenant.actors.View(ctx, s.id)
}

// serving returns the session once it has a ready CLI, waking it if need be.
func (s *Session) serving(ctx context.Context) (actors.View, error) {
	for {
		view, err := s.view(ctx)
		if err != nil || view.Client != nil {
			return view, err
		}
		if err := s.Wake(ctx); err != nil {
			return view, err
		}
	}
}

// query makes a call that is safe to repeat, and repeats it if the CLI goes away.
func query[T any](ctx context.Context, s *Session, call func(actors.View) (T, error)) (result T, err error) {
	const tries = 3
	for range tries {
		var view actors.View
		if view, err = s.serving(ctx); err != nil {
			break
		}
		if result, err = call(view); !errors.Is(err, agent.ErrCrashed) {
			break
		}
		if err := s.outlive(ctx, view.Info.PID); err != nil {
			return result, err
		}
	}
	return result, err
}

// outlive waits until a CLI process is no longer the session's.
func (s *Session) outlive(ctx context.Context, pid int) error {
	return s.tenant.until(ctx, s.id, func() (bool, error) {
		info, err := s.Info(ctx)
		return pid == 0 || info.PID != pid, err
	})
}

// holding runs work while an idle session begins no turn.
func (s *Session) holding(ctx context.Context, work func(actors.View) error) error {
	release, err := s.tenant.actors.Hold(ctx, s.id)
	if err != nil {
		return err
	}
	defer release()
	view, err := s.view(ctx)
	if err != nil {
		return err
	}
	return work(view)
}

const slowCallTimeout = 10 * time.Minute

// slowCall is for calls that keep the CLI from answering anything else. Prompts
// wait behind one, even if its caller does not.
func slowCall[T any](ctx context.Context, s *Session, writesSkills bool, call func(context.Context, actors.View) (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	s.tenant.actors.Go(func(hostCtx context.Context) {
		done <- s.holding(ctx, func(actors.View) error {
			view, err := s.serving(ctx)
			if err != nil {
				return err
			}
			bounded, cancel := context.WithTimeoutCause(hostCtx, slowCallTimeout, agent.Errorf(agent.ErrStalled, "the CLI gave no answer within %s", slowCallTimeout))
			defer cancel()
			if result, err = call(bounded, view); errors.Is(err, agent.ErrStalled) {
				view.Kill()
			}
			return errors.Join(err, s.do(hostCtx, session.Learned{Restart: writesSkills}))
		})
	})
	select {
	case err := <-done:
		return masked(s.tenant, result, err)
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// masked hides known secrets in what comes from a session's home.
func masked[T any](t *Tenant, value T, err error) (T, error) {
	if err != nil {
		return value, err
	}
	encoded, err := codec.Marshal(value)
	if secrets := t.actors.Secrets(); err == nil && secrets.Found(encoded) {
		var clean T
		return clean, codec.Unmarshal(secrets.JSON(encoded), &clean)
	}
	return value, err
}

// configure changes the session's spec. With restart, the change holds from the
// next turn, in a new process on the same conversation.
func (s *Session) configure(ctx context.Context, restart bool, change func(*agent.Spec)) error {
	return s.tenant.actors.Plan(ctx, s.id, func(state *session.State) (session.Input, error) {
		spec := state.FullSpec()
		change(&spec)
		spec, err := s.tenant.checkSettings(spec)
		return session.Configure{Spec: spec, Restart: restart}, err
	})
}

// configureLive is configure for the settings that a running CLI takes.
func (s *Session) configureLive(ctx context.Context, change func(*agent.Spec)) error {
	if err := s.configure(ctx, false, change); err != nil {
		return err
	}
	view, err := s.view(ctx)
	if err == nil && view.Client != nil {
		err = view.Client.Configure(ctx, view.Spec, false)
	}
	if errors.Is(err, agent.ErrCrashed) {
		return nil // the next process is given them
	}
	return err
}
