package runtime

import (
	"context"
	"encoding/json"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
)

// Settings changes parts of a session's spec. Each change survives restarts.
type Settings struct{ session *Session }

// Settings returns the session's settings. Info has their present values.
func (s *Session) Settings() Settings { return Settings{s} }

// SetModel holds from the next turn. The CLI is restarted on the same
// conversation, since it ignores a change of model while it runs.
func (s Settings) SetModel(ctx context.Context, model string) error {
	return s.session.configure(ctx, true, func(spec *agent.Spec) { spec.Model = model })
}

// SetPlanMode has the agent plan without changing anything, or ends that.
func (s Settings) SetPlanMode(ctx context.Context, enabled bool) error {
	return s.session.configureLive(ctx, func(spec *agent.Spec) { spec.PlanMode = enabled })
}

// SetCompaction turns the summarising of a long conversation on or off. It is
// an error if a running CLI does not confirm it.
func (s Settings) SetCompaction(ctx context.Context, enabled bool) error {
	return s.session.configureLive(ctx, func(spec *agent.Spec) { spec.NoCompaction = !enabled })
}

// SetBudgets replaces the budgets, of the turn under way too.
func (s Settings) SetBudgets(ctx context.Context, budgets agent.Budgets) error {
	return s.session.configure(ctx, false, func(spec *agent.Spec) { spec.Budgets = budgets })
}

// Inspect asks a session's CLI about itself, waking it if need be.
type Inspect struct{ session *Session }

// Inspect returns the session's inspection calls.
func (s *Session) Inspect() Inspect { return Inspect{s} }

// Tools lists the tools that were added to the CLI's own, with diagnostics.
func (i Inspect) Tools(ctx context.Context) (agent.ToolRegistry, error) {
	return query(ctx, i.session, func(v actors.View) (agent.ToolRegistry, error) { return v.Client.ToolRegistry(ctx) })
}

// Context reports how full the model's window is.
func (i Inspect) Context(ctx context.Context) (agent.ContextUsage, error) {
	return query(ctx, i.session, func(v actors.View) (agent.ContextUsage, error) { return v.Client.ContextUsage(ctx) })
}

// Raw calls a method that has no typed form, once. One that would get round
// policy or change the conversation is ErrDenied.
func (i Inspect) Raw(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	if err := autohand.CheckRaw(method, params); err != nil {
		return nil, err
	}
	view, err := i.session.serving(ctx)
	if err != nil {
		return nil, err
	}
	result, err := view.Client.Raw(ctx, method, params)
	return i.session.tenant.actors.Secrets().JSON(result), err
}
