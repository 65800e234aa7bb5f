package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/internal/sse"
)

// ErrOutcomeUnknown means that a command may have run wholly, partly or not at all.
const ErrOutcomeUnknown agent.Code = "outcome_unknown"

// Workspace is a handle on a session's files.
type Workspace struct{ session Session }

// Workspace returns a handle. It makes no request.
func (s Session) Workspace() Workspace { return Workspace{s} }

// Diff returns the work in a workspace that Drover made, with its patch's exact bytes.
func (w Workspace) Diff(ctx context.Context) (agent.Diff, error) {
	c, path := w.session.client, w.session.path
	diff, err := call[agent.Diff](ctx, c, http.MethodGet, path+"/diff", nil)
	if err != nil || !strings.ContainsRune(diff.Patch, utf8.RuneError) {
		return diff, err
	}
	// JSON has lost what was not UTF-8.
	response, err := c.send(ctx, http.MethodGet, path+"/workspace/patch"+params{"checkpoint": diff.Checkpoint}.String(), nil)
	if err != nil {
		return agent.Diff{}, err
	}
	defer response.Body.Close()
	patch, err := io.ReadAll(response.Body)
	if err != nil {
		return agent.Diff{}, unreachable(ctx, err)
	}
	diff.Patch = string(patch)
	return diff, nil
}

// Rebase makes the workspace's present content the start of its Diff.
func (w Workspace) Rebase(ctx context.Context) error {
	return w.session.client.Call(ctx, http.MethodPost, w.session.path+"/workspace/rebase", nil, nil)
}

// Upload fills the scratch workspace of a hibernated session that has had no turn,
// from a gzipped tar file of the given size. It is safe to repeat.
func (w Workspace) Upload(ctx context.Context, archive io.Reader, size int64) error {
	_, err := w.errand(ctx, http.MethodPut, "", &outgoing{from: archive, left: size}, &struct{}{})
	return err
}

// Exec runs a command, and takes an archive for each of its Folders. The command
// ends with ctx. After any error but ErrOutcomeUnknown, it has not begun.
// With a transport that has no ExpectContinueTimeout, a 503 is that error too.
func (w Workspace) Exec(ctx context.Context, command api.Exec, archives ...io.Reader) (api.Exit, error) {
	head := codec.MustMarshal(command)
	body := &outgoing{from: io.MultiReader(append([]io.Reader{bytes.NewReader(head)}, archives...)...), left: int64(len(head))}
	for _, folder := range command.Folders {
		body.left += folder.Bytes
	}
	var exit api.Exit
	begun, err := w.errand(ctx, http.MethodPost, "/exec", body, &exit)
	// Only the server gives these codes, and never once a command has started.
	refusals := []error{agent.ErrInvalid, agent.ErrQuota, agent.ErrDenied}
	refused := !begun && slices.ContainsFunc(refusals, func(code error) bool { return errors.Is(err, code) })
	if err == nil || refused || !body.seal() {
		return exit, err
	}
	// The cause is not wrapped, so that nobody takes it for a reason to try again.
	return api.Exit{}, agent.Errorf(ErrOutcomeUnknown, "it is unknown how the command ended: %v", err)
}

// errand reports whether the answer had begun well.
func (w Workspace) errand(ctx context.Context, method, path string, body *outgoing, result any) (begun bool, err error) {
	config := w.session.client.config
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(config.Silence, func() { cancel(errSilent) })
	defer watchdog.Stop()
	body.alive = func() { watchdog.Reset(config.Silence) }
	defer body.seal()
	request, err := http.NewRequestWithContext(ctx, method, config.URL+w.session.path+"/workspace"+path, body)
	if err != nil {
		return false, fmt.Errorf("%w: %w", agent.ErrInvalid, err)
	}
	request.ContentLength = body.left
	request.Header.Set("Expect", "100-continue") // a refusal then costs no upload
	response, err := w.session.client.do(request)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	for frame, err := range sse.Frames(watched{response.Body, watchdog, config.Silence}) {
		switch {
		case err != nil:
			return true, unreachable(ctx, err)
		case string(frame.Name) == api.StreamEnd:
			return true, codec.Unmarshal(frame.Data, result)
		case len(frame.Name) > 0:
			return true, problemOf(http.StatusInternalServerError, frame.Data)
		}
	}
	return true, unreachable(ctx, io.ErrUnexpectedEOF)
}

// outgoing is a body, which net/http may go on reading after its request has failed.
type outgoing struct {
	mu     sync.Mutex
	from   io.Reader
	left   int64
	alive  func()
	sealed bool
}

func (o *outgoing) Read(buffer []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.left == 0:
		return 0, io.EOF
	case o.sealed:
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := o.from.Read(buffer[:min(int64(len(buffer)), o.left)])
	o.left -= int64(n)
	o.alive()
	return n, err
}

// seal lets no more out, and reports whether all of it has gone.
func (o *outgoing) seal() (whole bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sealed = true
	return o.left == 0
}
