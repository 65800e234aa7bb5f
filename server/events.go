package server

import (
	"cmp"
	"context"
	"net/http"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/internal/query"
)

type turnStreamQuery struct {
	Turn agent.TurnID `path:"turn"`
	query.Stream
}

// journal is a tenant, a session or a turn.
type journal interface {
	Events(context.Context, ...runtime.EventOption) runtime.Events
}

func (s *Server) eventRoutes() {
	const mediaType = "text/event-stream"
	produce[agent.Event](s, viewer("GET /v1/events", "Follow the tenant's events"), mediaType, func(c call, in *query.Stream, w http.ResponseWriter) error {
		return s.stream(c, *in, w, c.tenant, c.tenant.Latest)
	})
	produce[agent.Event](s, viewer("GET ~/events", "Follow a session's events"), mediaType, func(c call, in *query.Stream, w http.ResponseWriter) error {
		return s.stream(c, *in, w, c.session, c.session.Latest)
	})
	produce[agent.Event](s, viewer("GET ~/turns/{turn}/events", "Follow a turn's events"), mediaType, func(c call, in *turnStreamQuery, w http.ResponseWriter) error {
		return s.stream(c, in.Stream, w, c.session.Turn(in.Turn), c.session.Latest)
	})
}

func (s *Server) stream(c call, q query.Stream, w http.ResponseWriter, from journal, latest func(context.Context) (agent.Cursor, error)) error {
	kinds, err := q.Wanted()
	if err != nil {
		return err
	}
	var after agent.Cursor
	if text := cmp.Or(q.Resume, q.After); text == "latest" {
		after, err = latest(c)
	} else {
		after, err = agent.ParseCursor(text)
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
	out := newEventWriter(w, after, s.config.Heartbeat, fail)
	defer out.close()

	options := []runtime.EventOption{runtime.After(after), runtime.WhenCaughtUp(out.flush)}
	if !q.Follow {
		options = append(options, runtime.NoFollow())
	}
	for event, err := range from.Events(ctx, options...) {
		if err == nil {
			out.event(&event, kinds == nil || kinds[event.Kind])
			continue
		}
		// Until something is sent, the error can still be the status.
		if !out.begun() {
			return err
		}
		out.problem(s.explain(err))
		return nil
	}
	out.end()
	return nil
}
