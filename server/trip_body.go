package server

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/drover-runtime/drover/agent"
)

const keyHeader = "Idempotency-Key"

// huge reports a body that is passed on as it comes, and so can be sent only once.
func (t *trip) huge() bool {
	return t.op.MaxBodyBytes > maxPromptBody || t.op.Path == importPath
}

// load reads a body that is not huge, once.
func (t *trip) load() (err error) {
	if t.content != nil || t.huge() || t.request.ContentLength == 0 {
		return nil
	}
	t.content, err = io.ReadAll(http.MaxBytesReader(nil, t.request.Body, t.op.MaxBodyBytes))
	switch _, over := errors.AsType[*http.MaxBytesError](err); {
	case over:
		return tooLarge(t.op)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return newProblem(http.StatusRequestTimeout, agent.ErrInvalid, "the body took too long")
	case err != nil:
		return newProblem(http.StatusBadRequest, agent.ErrInvalid, "the body is cut short")
	}
	_ = t.out.control.SetReadDeadline(time.Time{}) // or it would end the request's context
	return nil
}

func (t *trip) replay() io.ReadCloser {
	if len(t.content) == 0 {
		return http.NoBody
	}
	return io.NopCloser(bytes.NewReader(t.content))
}

// key returns the idempotency key of a loaded request, if its route heeds one.
func (t *trip) key() string {
	if t.route.resend != withKey {
		return ""
	}
	var body struct {
		Key string `json:"idempotency_key"`
	}
	_ = json.Unmarshal(bytes.TrimPrefix(t.content, byteOrderMark), &body, strict, json.RejectUnknownMembers(false)) // the route refuses what is wrong
	return cmp.Or(t.request.Header.Get(keyHeader), body.Key)
}

// upload lends a huge body to a transport, which may read on after it has returned.
type upload struct {
	body io.Reader
	out  *response

	mu            sync.Mutex
	touched, over bool
}

func (u *upload) Read(p []byte) (int, error) {
	if !u.allow(time.Now().Add(u.out.patience)) {
		return 0, http.ErrBodyReadAfterClose
	}
	defer u.allow(time.Time{}) // the other node's pace is not the client's fault
	return u.body.Read(p)
}

func (u *upload) allow(until time.Time) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.over {
		u.touched = true
		_ = u.out.control.SetReadDeadline(until)
	}
	return !u.over
}

// takeBack reports whether the body is still whole.
func (u *upload) takeBack() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.over = true; u.touched {
		_ = u.out.control.SetReadDeadline(time.Now().Add(u.out.patience)) // for net/http, which reads the rest
	}
	return !u.touched
}
