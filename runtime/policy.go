package runtime

import (
	"context"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/session"
)

// Policy changes a session's policy. A change holds from the next request, is
// applied to the pending ones, and survives restarts.
type Policy struct{ session *Session }

// Policy returns the session's policy controls. Info has the present policy.
func (s *Session) Policy() Policy { return Policy{s} }

// Set replaces the whole policy. An unchanged yolo pattern keeps its deadline.
func (p Policy) Set(ctx context.Context, policy agent.Policy) error {
	policy, err := clone(policy)
	if err != nil {
		return err
	}
	return p.edit(ctx, false, func(old *agent.Policy) { *old = policy })
}

// SetMode changes the mode alone.
func (p Policy) SetMode(ctx context.Context, mode agent.Mode) error {
	return p.edit(ctx, false, func(old *agent.Policy) { old.Mode = mode })
}

// SetYolo approves what the pattern names until the timeout, which must be positive.
func (p Policy) SetYolo(ctx context.Context, pattern string, timeout time.Duration) error {
	if timeout <= 0 {
		return agent.Errorf(agent.ErrInvalid, "the yolo timeout must be positive")
	}
	return p.edit(ctx, true, func(old *agent.Policy) { old.Yolo, old.YoloTimeout = pattern, timeout })
}

// ClearYolo ends the yolo pattern. A timeout that bounds unrestricted mode stays.
func (p Policy) ClearYolo(ctx context.Context) error {
	return p.edit(ctx, false, func(old *agent.Policy) {
		if old.Yolo = ""; old.Mode != agent.ModeUnrestricted {
			old.YoloTimeout = 0
		}
	})
}

func (p Policy) edit(ctx context.Context, restartYolo bool, change func(*agent.Policy)) error {
	tenant := p.session.tenant
	return tenant.actors.Plan(ctx, p.session.id, func(state *session.State) (session.Input, error) {
		policy := state.Info.Spec.Policy
		change(&policy)
		policy, err := tenant.checkPolicy(policy)
		return session.SetPolicy{Policy: policy, By: caller(ctx), RestartYolo: restartYolo}, err
	})
}
