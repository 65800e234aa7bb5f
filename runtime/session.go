package runtime

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/session"
)

// Session is a handle on one supervised conversation. It stays good across
// crashes of the CLI.
type Session struct {
	tenant *Tenant
	id     string
}

// ID returns Drover's ID for the session, which never changes.
func (s *Session) ID() string { return s.id }

// Info returns the session as last committed. It starts no process.
func (s *Session) Info(context.Context) (agent.SessionInfo, error) {
	return s.tenant.store.Session(s.id)
}

func (s *Session) do(ctx context.Context, input session.Input) error {
	return s.tenant.actors.Do(ctx, s.id, input)
}

// doUntil gives an input, and waits until done says so of the session.
func (s *Session) doUntil(ctx context.Context, input session.Input, done func(agent.SessionInfo) (bool, error)) error {
	if err := s.do(ctx, input); err != nil {
		return err
	}
	return s.tenant.until(ctx, s.id, func() (bool, error) {
		info, err := s.Info(ctx)
		if err != nil {
			return false, err
		}
		return done(info)
	})
}

// Prompt queues a turn with the given text.
func (s *Session) Prompt(ctx context.Context, text string) (*Turn, error) {
	return s.Send(ctx, agent.Prompt{Text: text})
}

// Send queues a turn, waking the session if it is hibernated. With a key that
// was used before, it returns that turn, or ErrConflict if the prompt differs.
func (s *Session) Send(ctx context.Context, prompt agent.Prompt) (*Turn, error) {
	return s.send(ctx, session.Prompt{Prompt: prompt})
}

// Command queues a slash command, such as "/review", as a turn. It is ErrDenied
// unless the command is harmless or the policy's Commands name it.
func (s *Session) Command(ctx context.Context, line string) (*Turn, error) {
	if !strings.HasPrefix(line, "/") {
		return nil, agent.Errorf(agent.ErrInvalid, "a command starts with a slash")
	}
	return s.send(ctx, session.Prompt{Prompt: agent.Prompt{Text: line}, Command: true, By: caller(ctx)})
}

func (s *Session) send(ctx context.Context, input session.Prompt) (*Turn, error) {
	prompt := input.Prompt
	if err := prompt.Validate(); err != nil {
		return nil, err
	}
	if prompt.StopWhen != "" && s.tenant.runtime.config.StopConditions[prompt.StopWhen] == nil {
		return nil, agent.Errorf(agent.ErrInvalid, "the runtime has no stop condition %.100q", prompt.StopWhen)
	}
	if prompt.Key != "" {
		input.Digest = digest(prompt)
	}
	id, err := s.tenant.actors.Prompt(ctx, s.id, input)
	if err != nil {
		return nil, err
	}
	return s.Turn(id), nil
}

// Turn returns a handle on a turn, such as one from before a restart.
func (s *Session) Turn(id agent.TurnID) *Turn { return &Turn{session: s, id: id} }

// Turns returns a page of the session's turns, oldest first.
func (s *Session) Turns(_ context.Context, paging agent.Paging) (agent.Page[agent.TurnInfo], error) {
	return s.tenant.store.Turns(s.id, paging)
}

// Abort ends the oldest unfinished turn, if there is one. Later prompts stay queued.
func (s *Session) Abort(ctx context.Context) error { return s.do(ctx, session.Abort{}) }

// Wake waits until the session has a ready CLI.
func (s *Session) Wake(ctx context.Context) error { return s.doUntil(ctx, session.Wake{}, isReady) }

// Revive is Wake for a session that is parked or stopped. It refills the
// restart budget.
func (s *Session) Revive(ctx context.Context) error {
	return s.doUntil(ctx, session.Wake{Revive: true}, isReady)
}

func isReady(info agent.SessionInfo) (bool, error) {
	switch info.State {
	case agent.StateParked:
		return false, session.ParkedError(info)
	case agent.StateStopped:
		return false, agent.Errorf(agent.ErrStopped, "session %s was stopped before it was ready", info.ID)
	case agent.StateHibernated:
		return true, nil // it was ready, and has already been put to sleep
	}
	return info.PID != 0 && info.State != agent.StateStopping && info.State != agent.StateRestarting, nil
}

// Hibernate ends the process of a session that is idle or waits for a decision,
// and returns once the process is gone. A working session gives ErrConflict.
func (s *Session) Hibernate(ctx context.Context) error {
	return s.settle(ctx, session.Hibernate{})
}

// Stop aborts all turns, and returns once the session's processes are gone.
func (s *Session) Stop(ctx context.Context) error { return s.settle(ctx, session.Stop{}) }

// settle gives an input that ends the session's process, and waits for that and
// for any spare that it has.
func (s *Session) settle(ctx context.Context, input session.Input) error {
	err := s.doUntil(ctx, input, func(info agent.SessionInfo) (bool, error) { return info.State != agent.StateStopping, nil })
	if err != nil {
		return err
	}
	view, err := s.view(ctx)
	if err == nil && view.Info.State.Dormant() {
		s.tenant.actors.DropSpare(filepath.Base(view.Folder))
	}
	return err
}

// Delete stops the session and removes its conversations, journal and approvals,
// and a workspace that Drover made. Its audit records stay, and so does a branch
// with new commits. Work that was not collected is ErrUncollected.
func (s *Session) Delete(ctx context.Context) error {
	if err := s.Stop(ctx); err != nil {
		return err
	}
	if made, err := s.Workspace().made(ctx); err == nil {
		if err := made.CheckCollected(ctx); err != nil {
			return err
		}
	} else if !errors.Is(err, agent.ErrConflict) {
		return err
	}
	return s.tenant.actors.Delete(ctx, s.id)
}

// Discard is Delete whatever the workspace holds.
func (s *Session) Discard(ctx context.Context) error {
	if err := s.Stop(ctx); err != nil {
		return err
	}
	return s.tenant.actors.Delete(ctx, s.id)
}
