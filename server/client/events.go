package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/internal/sse"
)

// Events is a stream, which resumes by itself when its connection is lost, with
// no gap and no repeat. One that fails yields one error, last. In a cluster, the
// tenant's fails with agent.ErrCursorExpired when a session changes nodes.
type Events = iter.Seq2[agent.Event, error]

// Stream says where a stream starts and ends. The zero value follows every
// event from the oldest retained.
type Stream struct {
	After agent.Cursor
	// Latest, in place of After, skips all that has happened.
	Latest bool
	// NoFollow ends the stream when it has caught up.
	NoFollow bool
	// Kinds are such as "turn.finished", or groups such as "approval".
	Kinds []string
}

// Events follows all of the tenant's sessions.
func (c *Client) Events(ctx context.Context, s Stream) Events { return c.follow(ctx, "/v1", s) }

// Events follows the session.
func (s Session) Events(ctx context.Context, from Stream) Events {
	return s.client.follow(ctx, s.path, from)
}

// Events yields the turn's events, and ends with it.
func (t Turn) Events(ctx context.Context, from Stream) Events {
	return t.client.follow(ctx, t.path, from)
}

// follower is one stream, across its connections.
type follower struct {
	Stream
	client *Client
	path   string
	yield  func(agent.Event, error) bool
	// heard is when the latest connection was last alive. A stream that never
	// connected is not tried again, since its address may simply be wrong.
	heard time.Time
}

func (c *Client) follow(ctx context.Context, path string, s Stream) Events {
	return func(yield func(agent.Event, error) bool) {
		f := follower{Stream: s, client: c, path: path + "/events", yield: yield}
		for {
			err := f.connect(ctx)
			if err == nil {
				return
			}
			moving := errors.Is(err, agent.ErrUnavailable)
			if moving && f.heard.IsZero() { // only a cluster says so, so the address is right
				f.heard = time.Now()
			}
			lost := time.Since(f.heard)
			if passing := moving || errors.Is(err, ErrUnreachable) || errors.Is(err, agent.ErrClosed); !passing || lost > c.config.Reconnect {
				yield(agent.Event{}, err)
				return
			}
			// Longer as the outage lasts, and spread so that clients do not return as one.
			pause := min(20*time.Millisecond+lost/2, 2*time.Second)
			select {
			case <-time.After(pause + rand.N(pause)):
			case <-ctx.Done():
			}
		}
	}
}

var errSilent = fmt.Errorf("the server is %w: the stream has gone silent", ErrUnreachable)

func (f *follower) connect(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(f.client.config.Silence, func() { cancel(errSilent) })
	defer watchdog.Stop()
	query := params{"after": f.After.String(), "kinds": strings.Join(f.Kinds, ",")}
	if f.Latest {
		query["after"] = "latest"
	}
	if f.NoFollow {
		query["follow"] = "false"
	}
	response, err := f.client.send(ctx, http.MethodGet, f.path+query.String(), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if kind := response.Header.Get("Content-Type"); !strings.HasPrefix(kind, "text/event-stream") {
		return fmt.Errorf("%s answers with %.60q, not with events", f.client.config.URL, kind)
	}
	defer func() { f.heard = time.Now() }()
	return f.read(ctx, watched{response.Body, watchdog, f.client.config.Silence})
}

// watched times only the waits for the server, not the caller's own work.
type watched struct {
	body     io.Reader
	watchdog *time.Timer
	limit    time.Duration
}

func (w watched) Read(p []byte) (int, error) {
	w.watchdog.Reset(w.limit)
	defer w.watchdog.Stop()
	return w.body.Read(p)
}

func (f *follower) read(ctx context.Context, body io.Reader) error {
	for frame, err := range sse.Frames(body) {
		if err != nil {
			return unreachable(ctx, err)
		}
		if over, err := f.dispatch(frame.ID, string(frame.Name), frame.Data); over {
			return err
		}
	}
	return unreachable(ctx, io.ErrUnexpectedEOF)
}

func (f *follower) dispatch(id []byte, name string, data []byte) (over bool, err error) {
	f.Latest = false // the server has said where that was, if not at the start
	switch {
	case name == api.StreamEnd:
		return true, nil
	case name == api.StreamProblem:
		return true, problemOf(http.StatusInternalServerError, data)
	case name == "" && len(data) > 0:
		var event agent.Event
		if err := json.Unmarshal(data, &event, codec.Lenient); err != nil {
			return true, fmt.Errorf("read an event: %w", err)
		}
		f.After = event.Cursor
		return !f.yield(event, nil), nil
	case len(id) > 0:
		f.After, err = agent.ParseCursor(string(id))
	}
	return err != nil, err
}
