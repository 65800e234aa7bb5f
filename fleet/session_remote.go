package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
	"github.com/drover-runtime/drover/supervisor"
)

// ErrRolledBack means that a node was lost after the agent had finished, and before
// all its work was in a checkpoint.
const ErrRolledBack agent.Code = "rolled_back"

type remoteSession struct {
	host   *remoteHost
	id     string
	handle client.Session
	// followed is the last event that follow gave.
	followed agent.Cursor
}

func (s *remoteSession) path(route string) string {
	return "/v1/sessions/" + url.PathEscape(s.id) + route
}

// root is relative, since the workspace's path changes when the session moves.
func (*remoteSession) root(agent.SessionInfo) string { return "." }

func (s *remoteSession) info(ctx context.Context) (agent.SessionInfo, error) {
	return fetch(ctx, &s.host.link, s.handle.Info)
}

func (s *remoteSession) stop(ctx context.Context) error {
	_, err := fetch(ctx, &s.host.link, s.handle.Stop)
	return err
}

func (s *remoteSession) rebase(ctx context.Context) error {
	return s.host.call(ctx, gitPatience, s.handle.Workspace().Rebase)
}

func (s *remoteSession) discard(ctx context.Context) error {
	err := s.host.call(ctx, answerPatience, func(ctx context.Context) error { return s.handle.Delete(ctx, true) })
	if err == nil || errors.Is(err, agent.ErrNotFound) {
		return nil
	}
	s.host.littered.Store(true)
	return err
}

func (s *remoteSession) send(ctx context.Context, prompt agent.Prompt) error {
	prompt.Key = "task"
	_, err := fetch(ctx, &s.host.link, func(ctx context.Context) (agent.TurnInfo, error) { return s.handle.Send(ctx, prompt) })
	return err
}

// startRun has no key to give, so it looks for the run before it asks again.
func (s *remoteSession) startRun(ctx context.Context, run agent.Automode) error {
	asked := false
	return s.host.call(ctx, answerPatience, func(ctx context.Context) error {
		if asked {
			if info, err := s.handle.Info(ctx); err != nil || info.Run != "" {
				return err
			}
		}
		err := s.host.server.Client.Call(ctx, http.MethodPost, s.path("/automode"), run, nil)
		if asked && errors.Is(err, agent.ErrConflict) { // the earlier request has only now taken effect
			return nil
		}
		asked = true
		return err
	})
}

func (s *remoteSession) follow(ctx context.Context) runtime.Events {
	s.followed = agent.Cursor{}
	return s.events(ctx, client.Stream{}, &s.followed)
}

func (s *remoteSession) journal(ctx context.Context) runtime.Events {
	return s.events(ctx, client.Stream{NoFollow: true}, new(agent.Cursor))
}

// events also persists where the client does not, as with a stream that it could not open.
func (s *remoteSession) events(ctx context.Context, from client.Stream, at *agent.Cursor) runtime.Events {
	return func(yield func(agent.Event, error) bool) {
		for again := true; again; {
			err := s.host.persist(ctx, func() error {
				from.After, again = *at, false
				for event, err := range s.handle.Events(ctx, from) {
					if again = passing(err) && *at != from.After; again { // with its patience renewed
						return nil
					} else if err != nil {
						return err
					}
					if *at = event.Cursor; !yield(event, nil) {
						break
					}
				}
				return nil
			})
			if err != nil {
				yield(agent.Event{}, err)
				return
			}
		}
	}
}

// intact checks that the session still has the history that was followed. If not,
// its files may be from before the agent's work, which must not be judged by them.
func (s *remoteSession) intact(ctx context.Context) error {
	if s.followed.IsZero() {
		return nil
	}
	from := s.followed
	for _, err := range s.events(ctx, client.Stream{NoFollow: true}, &from) {
		if errors.Is(err, agent.ErrCursorExpired) {
			return agent.Errorf(ErrRolledBack, "the session lost its node, and went back to before the agent had finished")
		}
		return err
	}
	return nil
}

func (s *remoteSession) diff(ctx context.Context) (diff agent.Diff, err error) {
	err = s.host.call(ctx, gitPatience, func(ctx context.Context) (err error) {
		diff, err = s.handle.Workspace().Diff(ctx)
		return err
	})
	if err == nil {
		err = s.intact(ctx)
	}
	if err != nil {
		return agent.Diff{}, err
	}
	return diff, nil
}

func (s *remoteSession) upload(ctx context.Context, files packed) error {
	file, err := os.Open(files.path)
	if err != nil {
		return err
	}
	defer file.Close()
	return s.host.persist(ctx, func() error {
		return s.handle.Workspace().Upload(ctx, io.NewSectionReader(file, 0, files.size), files.size)
	})
}

// exec sends what the command reads along with it, so that those files are on no
// node while the agent works. It is repeated only if it has surely not begun.
func (s *remoteSession) exec(ctx context.Context, command agent.Exec, timeout time.Duration) (result agent.ExecResult, err error) {
	wanted := api.Exec{Line: command.Line, Env: maps.Clone(command.Env), Timeout: timeout}
	var files []*os.File
	for _, dir := range command.Read {
		archive, done, err := s.host.packs.folder(ctx, dir)
		if err != nil {
			return result, err
		}
		defer done()
		file, err := os.Open(archive.path)
		if err != nil {
			return result, err
		}
		defer file.Close()
		files, wanted.Folders = append(files, file), append(wanted.Folders, api.Folder{Bytes: archive.size, Variables: takePaths(wanted.Env, dir)})
	}
	var exit api.Exit
	err = s.host.persist(ctx, func() (err error) {
		var archives []io.Reader
		for i, file := range files {
			archives = append(archives, io.NewSectionReader(file, 0, wanted.Folders[i].Bytes))
		}
		exit, err = s.handle.Workspace().Exec(ctx, wanted, archives...)
		return err
	})
	if err == nil {
		if err = s.intact(ctx); err != nil && !errors.Is(err, ErrRolledBack) {
			err = fmt.Errorf("%w: %w", client.ErrOutcomeUnknown, err)
		}
	}
	if exit.TimedOut {
		err = cmp.Or(err, errOverdue(timeout))
	}
	return agent.ExecResult{Code: exit.Code, Status: exit.Status, Output: exit.Output}, err
}

// takePaths removes the variables that name something in dir, and returns them relative to it.
func takePaths(env map[string]string, dir string) map[string]string {
	taken := map[string]string{}
	for name, value := range env {
		if inside, err := filepath.Rel(dir, value); err == nil && supervisor.Within(value, dir) && filepath.IsLocal(inside) {
			taken[name] = inside
			delete(env, name)
		}
	}
	return taken
}
