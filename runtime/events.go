package runtime

import (
	"context"
	"errors"
	"iter"

	"github.com/drover-runtime/drover/agent"
)

// Events are read from the journal, after they are committed. A slow reader
// loses nothing and slows nobody. A sequence that fails yields one error, last.
type Events = iter.Seq2[agent.Event, error]

// EventOption changes where a stream of events starts or ends.
type EventOption func(*streamOptions)

type streamOptions struct {
	after    agent.Cursor
	noFollow bool
	caughtUp func()
	ownOnly  bool
}

// After resumes a stream after the event that had the cursor.
func After(cursor agent.Cursor) EventOption { return func(o *streamOptions) { o.after = cursor } }

// NoFollow ends a stream when it has caught up, instead of waiting for more.
func NoFollow() EventOption { return func(o *streamOptions) { o.noFollow = true } }

// WithoutHistory leaves out of a tenant's stream the events that a session brings
// with it when it is imported, or comes from another node.
func WithoutHistory() EventOption { return func(o *streamOptions) { o.ownOnly = true } }

// WhenCaughtUp has a function called each time that the stream is about to
// wait, which is the moment to flush buffered output.
func WhenCaughtUp(flush func()) EventOption { return func(o *streamOptions) { o.caughtUp = flush } }

// source appends the next events. After none, the stream waits.
type source func([]agent.Event) ([]agent.Event, error)

// stream follows a source. Each event goes to pass, which says whether to yield
// it and whether it is the last.
func (t *Tenant) stream(ctx context.Context, session string, options []EventOption,
	open func(streamOptions) (read source, stop func(), err error), pass func(agent.Event) (wanted, last bool),
) Events {
	return func(yield func(agent.Event, error) bool) {
		o := streamOptions{caughtUp: func() {}}
		for _, option := range options {
			option(&o)
		}
		read, stop, err := open(o)
		defer stop()
		var events []agent.Event
		if err == nil {
			err = t.until(ctx, session, func() (done bool, err error) {
				for ctx.Err() == nil {
					clear(events)
					if events, err = read(events[:0]); err != nil {
						return true, err
					}
					if len(events) == 0 {
						o.caughtUp()
						return o.noFollow, nil
					}
					for i := range events {
						if wanted, last := pass(events[i]); wanted && !yield(events[i], nil) || last {
							return true, nil
						}
					}
				}
				return true, context.Cause(ctx)
			})
		}
		if err != nil && !errors.Is(err, errEnded) {
			yield(agent.Event{}, err)
		}
	}
}

var errEnded = errors.New("the stream is over")

func everything(agent.Event) (wanted, last bool) { return true, false }

// Events follows all of the tenant's sessions, in the order of commits, from
// the oldest retained event.
func (t *Tenant) Events(ctx context.Context, options ...EventOption) Events {
	return t.stream(ctx, "", options, func(o streamOptions) (source, func(), error) {
		after, read := o.after, t.store.ReadAll
		if o.ownOnly {
			read = t.store.ReadOwn
		}
		return func(events []agent.Event) ([]agent.Event, error) {
			events, err := read(events, after)
			if len(events) > 0 {
				after = events[len(events)-1].Cursor
			}
			return events, err
		}, func() {}, nil
	}, everything)
}

// Latest returns the cursor after the tenant's newest event, for its Events.
func (t *Tenant) Latest(context.Context) (agent.Cursor, error) { return t.store.Latest("") }

// Events follows the session from its oldest retained event. It starts no process.
func (s *Session) Events(ctx context.Context, options ...EventOption) Events {
	return s.tenant.stream(ctx, s.id, options, func(o streamOptions) (source, func(), error) {
		after, err := s.tenant.store.Seek(s.id, o.after)
		follower := s.tenant.store.Follow(s.id, after)
		return follower.Read, follower.Stop, err
	}, everything)
}

// Latest returns the cursor after the session's newest event.
func (s *Session) Latest(context.Context) (agent.Cursor, error) { return s.tenant.store.Latest(s.id) }

// Events yields the turn's events, from agent.TurnQueued to agent.TurnFinished.
func (t *Turn) Events(ctx context.Context, options ...EventOption) Events {
	s := t.session
	return s.tenant.stream(ctx, s.id, options, func(o streamOptions) (source, func(), error) {
		info, err := t.Info(ctx)
		after := uint64(0)
		if err == nil {
			after, err = s.tenant.store.Seek(s.id, o.after)
		}
		if err == nil && info.Status.Done() && after >= info.LastSeq {
			err = errEnded
		}
		follower := s.tenant.store.Follow(s.id, max(after, info.FirstSeq-1))
		return func(events []agent.Event) ([]agent.Event, error) {
			events, err := follower.Read(events)
			if err == nil && len(events) == 0 && info.Status == agent.TurnStatusQueued {
				if info, err = t.Info(ctx); err == nil {
					err = t.stuck(ctx, info)
				}
			}
			return events, err
		}, follower.Stop, err
	}, func(e agent.Event) (wanted, last bool) {
		return e.Turn == t.id, e.Turn == t.id && e.Kind == agent.TurnFinished{}.Kind()
	})
}
