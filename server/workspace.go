package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"reflect"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
)

// maxCommand bounds the JSON of an exec, whose variables hold a task's data.
const maxCommand = 4 << 20

func (s *Server) workspaceRoutes() {
	errand(s, admin("PUT ~/workspace", "Upload a workspace"), func(ctx context.Context, w runtime.Workspace, body io.Reader) (nothing, error) {
		return nothing{}, w.Upload(ctx, body)
	})
	errand(s, admin("POST ~/workspace/exec", "Run a command in the workspace"), execute)
	perform(s, admin("POST ~/workspace/rebase", "Start the diff anew"), func(c call, _ *noFields) error { return c.session.Workspace().Rebase(c) })
	produce[string](s, viewer("GET ~/workspace/patch", "Get the workspace's patch"), "application/octet-stream", func(c call, in *diffQuery, w http.ResponseWriter) error {
		diff, err := c.session.Workspace().DiffAt(c, in.Checkpoint)
		if err == nil {
			w.WriteHeader(http.StatusOK)
			_, err = io.WriteString(w, diff.Patch)
		}
		return err
	})

	// Huma would read a body that it knew of into memory.
	spec := s.api.OpenAPI()
	spec.Paths[sessionPath+"/workspace"].Put.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{
		archiveType: {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}},
	}}
	spec.Paths[sessionPath+"/workspace/exec"].Post.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{
		jsonType: {Schema: spec.Components.Schemas.Schema(reflect.TypeFor[api.Exec](), true, "")},
	}}
}

// errand adds a route that streams its body, and may then take long. It ends with
// the request, the caller's credential or the server. It answers with server-sent
// events, whose heartbeats keep a client and its proxies from giving up.
func errand[T any](s *Server, r route, run func(context.Context, runtime.Workspace, io.Reader) (T, error)) {
	produce[T](s, r.takes(runtime.MaxUploadBytes), eventsType, func(c call, _ *nothing, w http.ResponseWriter) error {
		held, release, err := s.hold(c)
		if err != nil {
			return err
		}
		defer release()
		ctx, fail := context.WithCancelCause(held)
		defer fail(nil)
		out := newEventWriter(w, agent.Cursor{}, s.config.Heartbeat, fail)
		defer out.close()
		body := &incoming{
			body:    http.MaxBytesReader(w, c.request.Body, runtime.MaxUploadBytes),
			control: http.NewResponseController(w), patience: s.config.Patience, ended: make(chan struct{}),
		}
		// The stream begins late, so that a refusal has its own status.
		var beginning sync.WaitGroup
		waiting, stop := context.WithCancel(ctx)
		beginning.Go(func() {
			if body.awaitEnd(waiting, s.config.Heartbeat) {
				out.flush()
			}
		})
		result, err := run(ctx, c.session.Workspace(), body)
		stop()
		switch beginning.Wait(); {
		case err == nil:
			out.last(api.StreamEnd, result)
		case out.begun():
			out.problem(s.explain(cmp.Or(context.Cause(ctx), err)))
		default:
			return cmp.Or(context.Cause(ctx), err)
		}
		return nil
	})
}

// incoming bounds the time of each read, and not of the whole body.
type incoming struct {
	body     io.Reader
	control  *http.ResponseController
	patience time.Duration
	ended    chan struct{}
	atEnd    bool
}

// awaitEnd reports whether the body has ended, and some more time passed, before ctx did.
func (u *incoming) awaitEnd(ctx context.Context, more time.Duration) bool {
	select {
	case <-u.ended:
	case <-ctx.Done():
	}
	select {
	case <-time.After(more):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (u *incoming) Read(buffer []byte) (int, error) {
	if u.atEnd {
		return 0, io.EOF
	}
	_ = u.control.SetReadDeadline(time.Now().Add(u.patience))
	n, err := u.body.Read(buffer)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return n, agent.Errorf(agent.ErrInvalid, "the body is larger than the limit of %d MiB", runtime.MaxUploadBytes>>20)
	} else if errors.Is(err, io.EOF) {
		_ = u.control.SetReadDeadline(time.Time{})
		u.atEnd = true
		close(u.ended)
	} else if err != nil {
		return n, agent.Errorf(agent.ErrClosed, "the body was cut off: %v", err)
	}
	return n, err
}

func execute(ctx context.Context, workspace runtime.Workspace, body io.Reader) (api.Exit, error) {
	command, err := readCommand(body)
	if err != nil {
		return api.Exit{}, err
	}
	result, err := workspace.RemoteExec(ctx, command)
	exit := api.Exit{Code: result.Code, Status: result.Status, Output: result.Output}
	if exit.TimedOut = errors.Is(err, context.DeadlineExceeded) && result.Status != ""; exit.TimedOut {
		return exit, nil
	}
	return exit, err
}

// readCommand sees to it that the body has been read to its end before the command
// starts. Only then does net/http notice a client that leaves, and a client that
// has not sent it all knows that nothing ran.
func readCommand(body io.Reader) (command runtime.RemoteCommand, err error) {
	var wanted api.Exec
	head := jsontext.NewDecoder(io.LimitReader(body, maxCommand), codec.Lenient)
	text, err := head.ReadValue()
	if errors.Is(err, agent.ErrClosed) {
		return command, err
	} else if err != nil {
		return command, agent.Errorf(agent.ErrInvalid, "the body must start with JSON of at most %d MiB: %.300v", maxCommand>>20, err)
	}
	if err := decode(text, &wanted); err != nil {
		return command, agent.Errorf(agent.ErrInvalid, "%v", err)
	}
	command = runtime.RemoteCommand{Line: wanted.Line, Env: wanted.Env, Timeout: wanted.Timeout}
	rest := io.MultiReader(bytes.NewReader(head.UnreadBuffer()), body)
	for i, folder := range wanted.Folders {
		archive := rest
		if i < len(wanted.Folders)-1 {
			archive = io.LimitReader(rest, folder.Bytes)
		}
		command.Folders = append(command.Folders, runtime.RemoteFolder{Archive: archive, Variables: folder.Variables})
	}
	if len(wanted.Folders) > 0 {
		return command, nil
	}
	const mostSpace = 64
	more, err := io.ReadAll(io.LimitReader(rest, mostSpace))
	if len(more) == mostSpace || len(bytes.TrimSpace(more)) > 0 {
		return command, agent.Errorf(agent.ErrInvalid, "there is more after the command, which has no folders")
	}
	return command, err
}
