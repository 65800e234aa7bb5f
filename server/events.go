package server

import (
	"cmp"
	"context"
	"net/http"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/internal/query"
)

const eventsType = "text/event-stream"

type turnStreamQuery struct {
	Turn agent.TurnID `path:"turn"`
	query.Stream
}

// journal is a tenant, a session or a turn.
type journal interface {
	Events(context.Context, ...runtime.EventOption) runtime.Events
}

func (s *Server) eventRoutes() {
	produce[agent.Event](s, viewer("GET /v1/events", "Follow the tenant's events"), eventsType, func(c call, in *query.Stream, w http.ResponseWriter) error {
		switch {
		case c.fleet:
			return s.streamOfNodes(c, *in, w)
		case c.peer:
			return s.stream(c, *in, w, share{s.config.Mesh, c.tenant}.after, c.tenant.Latest)
		}
		return s.stream(c, *in, w, after(c.tenant), c.tenant.Latest)
	})
	produce[agent.Event](s, viewer("GET ~/events", "Follow a session's events"), eventsType, func(c call, in *query.Stream, w http.ResponseWriter) error {
		return s.stream(c, *in, w, after(c.session), c.session.Latest)
	})
	produce[agent.Event](s, viewer("GET ~/turns/{turn}/events", "Follow a turn's events"), eventsType, func(c call, in *turnStreamQuery, w http.ResponseWriter) error {
		return s.stream(c, in.Stream, w, after(c.session.Turn(in.Turn)), c.session.Latest)
	})
}

// source yields the events after a cursor.
type source func(context.Context, agent.Cursor, ...runtime.EventOption) runtime.Events

func after(from journal) source {
	return func(ctx context.Context, at agent.Cursor, options ...runtime.EventOption) runtime.Events {
		return from.Events(ctx, append(options, runtime.After(at))...)
	}
}

func following(q query.Stream, caughtUp func()) []runtime.EventOption {
	if q.Follow {
		return []runtime.EventOption{runtime.WhenCaughtUp(caughtUp)}
	}
	return []runtime.EventOption{runtime.WhenCaughtUp(caughtUp), runtime.NoFollow()}
}

func (s *Server) stream(c call, q query.Stream, w http.ResponseWriter, from source, latest func(context.Context) (agent.Cursor, error)) error {
	return s.writeStream(c, q, w, latest, func(ctx context.Context, out *eventWriter, start agent.Cursor, kinds map[agent.Kind]bool) error {
		for event, err := range from(ctx, start, following(q, out.flush)...) {
			if err != nil {
				return err
			}
			out.event(&event, kinds == nil || kinds[event.Kind])
		}
		return nil
	})
}

// writeStream begins and ends a stream, whose events come from fill.
func (s *Server) writeStream(c call, q query.Stream, w http.ResponseWriter, latest func(context.Context) (agent.Cursor, error),
	fill func(ctx context.Context, out *eventWriter, start agent.Cursor, kinds map[agent.Kind]bool) error,
) error {
	kinds, err := q.Wanted()
	if err != nil {
		return err
	}
	var start agent.Cursor
	if text := cmp.Or(q.Resume, q.After); text == "latest" {
		start, err = latest(c)
	} else {
		start, err = agent.ParseCursor(text)
	}
	if err != nil {
		return err
	}
	held, release, err := s.hold(c)
	if err != nil {
		return err
	}
	defer release()
	ctx, fail := context.WithCancelCause(held)
	defer fail(nil)
	out := newEventWriter(w, start, s.config.Heartbeat, fail)
	defer out.close()

	switch err := c.verdict(fill(ctx, out, start, kinds)); {
	case err == nil:
		out.end()
	case out.begun():
		out.problem(s.explain(err))
	default: // until something is sent, the error can still be the status
		return err
	}
	return nil
}
