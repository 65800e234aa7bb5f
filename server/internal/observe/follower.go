package observe

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
)

// follower reads one tenant's events. Its spans have the events' own times, and
// never a prompt, an argument or output.
type follower struct {
	metrics
	tenant *runtime.Tenant
	tracer trace.Tracer
	stop   func()
	// turns are those under way, by session.
	turns  map[string]*turn
	swept  time.Time
	recent activity
}

type turn struct {
	span  trace.Span
	tools map[string]tool
}

type tool struct {
	span  trace.Span
	began time.Time
}

// handlers spare all other events the cost of decoding.
var handlers = map[agent.Kind]func(*follower, agent.Event){}

func on[P agent.Payload](handle func(*follower, agent.Event, P)) {
	var zero P
	handlers[zero.Kind()] = func(f *follower, e agent.Event) {
		if payload, ok := e.Payload().(P); ok {
			handle(f, e, payload)
		}
	}
}

func init() {
	on(func(f *follower, e agent.Event, _ agent.TurnStarted) { f.turn(e, e.Time) })
	on((*follower).turnInterrupted)
	on((*follower).turnFinished)
	on((*follower).toolStarted)
	on(func(f *follower, e agent.Event, p agent.ToolEnded) {
		f.endTool(f.turns[e.Session], p.ToolID, map[bool]string{true: "ok", false: "error"}[p.Success], e.Time)
	})
	on(func(f *follower, _ agent.Event, _ agent.ApprovalRequested) { f.asked.Inc() })
	on(func(f *follower, _ agent.Event, p agent.ToolDecided) {
		f.decided.WithLabelValues(string(p.Action), "policy").Inc()
	})
	on(func(f *follower, _ agent.Event, p agent.ApprovalResolved) {
		if p.Decision != nil {
			f.decided.WithLabelValues(string(p.Decision.Action), "approval").Inc()
		}
	})
	on(func(f *follower, _ agent.Event, p agent.ProcessExited) {
		f.exits.WithLabelValues(string(cmp.Or(p.Fault, &agent.Fault{Code: "requested"}).Code)).Inc()
	})
}

func (f *follower) run(ctx context.Context, after agent.Cursor) error {
	defer func() {
		for session := range f.turns {
			f.endTurn(session, time.Now())
		}
	}()
	for {
		err := f.read(ctx, after)
		if !errors.Is(err, agent.ErrCursorExpired) {
			return err
		}
		if after, err = f.tenant.Latest(ctx); err != nil {
			return err
		}
	}
}

func (f *follower) read(ctx context.Context, after agent.Cursor) error {
	for event, err := range f.tenant.Events(ctx, runtime.After(after), runtime.WithoutHistory(), runtime.WhenCaughtUp(func() { f.sweep(ctx) })) {
		if err != nil {
			return err
		}
		f.events.Inc()
		if handle := handlers[event.Kind]; handle != nil {
			handle(f, event)
		}
	}
	return nil
}

// sweep ends the turns of sessions that were deleted before their last events were read.
func (f *follower) sweep(ctx context.Context) {
	if time.Since(f.swept) < time.Minute {
		return
	}
	f.swept = time.Now()
	for session := range f.turns {
		if _, err := f.tenant.Get(ctx, session); errors.Is(err, agent.ErrNotFound) {
			f.endTurn(session, f.swept)
		}
	}
}

// turn returns the session's turn, which may have begun under an earlier host.
func (f *follower) turn(e agent.Event, began time.Time) *turn {
	if f.turns[e.Session] == nil {
		_, span := f.tracer.Start(context.Background(), "invoke_agent", trace.WithTimestamp(began), trace.WithAttributes(
			attribute.String("gen_ai.operation.name", "invoke_agent"), attribute.String("gen_ai.conversation.id", e.Session),
			attribute.String("drover.tenant", f.tenant.Name()), attribute.Int64("drover.turn", int64(e.Turn))))
		f.turns[e.Session] = &turn{span, map[string]tool{}}
	}
	return f.turns[e.Session]
}

func (f *follower) turnInterrupted(e agent.Event, _ agent.TurnInterrupted) {
	t := f.turn(e, e.Time)
	t.span.AddEvent("interrupted", trace.WithTimestamp(e.Time))
	f.abandonTools(t, e.Time)
}

func (f *follower) turnFinished(e agent.Event, p agent.TurnFinished) {
	f.finished.WithLabelValues(string(p.Status)).Inc()
	if p.StartedAt.IsZero() {
		return // it never left the queue, and another turn may be under way
	}
	f.recent.add(e.Time, api.Activity{Turns: 1, Tokens: max(0, p.Tokens.Total)})
	f.tokens.WithLabelValues("input").Add(float64(max(0, p.Tokens.Input)))
	f.tokens.WithLabelValues("output").Add(float64(max(0, p.Tokens.Output)))
	f.queueTime.Observe(p.StartedAt.Sub(p.QueuedAt).Seconds())
	f.turnTime.Observe(p.EndedAt.Sub(p.StartedAt).Seconds())
	span := f.turn(e, p.StartedAt).span
	span.SetAttributes(attribute.String("drover.status", string(p.Status)),
		attribute.Int64("gen_ai.usage.input_tokens", p.Tokens.Input), attribute.Int64("gen_ai.usage.output_tokens", p.Tokens.Output))
	if p.Fault != nil {
		span.SetStatus(codes.Error, string(p.Fault.Code))
	}
	f.endTurn(e.Session, e.Time)
}

func (f *follower) endTurn(session string, at time.Time) {
	t := f.turns[session]
	f.abandonTools(t, at)
	t.span.End(trace.WithTimestamp(at))
	delete(f.turns, session)
}

func (f *follower) toolStarted(e agent.Event, p agent.ToolStarted) {
	if e.Turn == 0 {
		return
	}
	t := f.turn(e, e.Time)
	f.endTool(t, p.ToolID, "unknown", e.Time) // in case the ID is used again
	_, span := f.tracer.Start(trace.ContextWithSpan(context.Background(), t.span), "execute_tool "+p.ToolName, trace.WithTimestamp(e.Time),
		trace.WithAttributes(attribute.String("gen_ai.operation.name", "execute_tool"),
			attribute.String("gen_ai.tool.name", p.ToolName), attribute.String("gen_ai.tool.call.id", p.ToolID)))
	t.tools[p.ToolID] = tool{span, e.Time}
}

func (f *follower) abandonTools(t *turn, at time.Time) {
	for id := range t.tools {
		f.endTool(t, id, "unknown", at)
	}
}

func (f *follower) endTool(t *turn, id, outcome string, at time.Time) {
	if t == nil || t.tools[id].span == nil {
		return
	}
	call := t.tools[id]
	delete(t.tools, id)
	f.tools.WithLabelValues(outcome).Inc()
	f.toolTime.Observe(at.Sub(call.began).Seconds())
	if outcome != "ok" {
		call.span.SetStatus(codes.Error, outcome)
	}
	call.span.End(trace.WithTimestamp(at))
}
