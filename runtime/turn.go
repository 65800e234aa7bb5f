package runtime

import (
	"context"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/session"
)

// Turn is a handle on one prompt and the work that follows from it.
type Turn struct {
	session *Session
	id      agent.TurnID
}

// ID returns the turn's number in its session.
func (t *Turn) ID() agent.TurnID { return t.id }

// Info returns the turn as last committed.
func (t *Turn) Info(context.Context) (agent.TurnInfo, error) {
	return t.session.tenant.store.Turn(t.session.id, t.id)
}

// Wait returns the turn once it is over. A failed turn's Fault is also the
// error. If the session is parked with the turn still queued, the error is
// ErrParked, and the turn runs once the session is revived.
func (t *Turn) Wait(ctx context.Context) (info agent.TurnInfo, err error) {
	err = t.session.tenant.until(ctx, t.session.id, func() (done bool, err error) {
		if info, err = t.Info(ctx); err != nil || info.Status.Done() {
			return true, err
		}
		return false, t.stuck(ctx, info)
	})
	if err == nil && info.Fault != nil {
		err = info.Fault
	}
	return info, err
}

// stuck returns ErrParked if the turn waits behind a parked session.
func (t *Turn) stuck(ctx context.Context, turn agent.TurnInfo) error {
	if turn.Status != agent.TurnStatusQueued {
		return nil
	}
	info, err := t.session.Info(ctx)
	if err != nil || info.State != agent.StateParked {
		return err
	}
	// It may have run, and failed, since it was read.
	if turn, err = t.Info(ctx); err != nil || turn.Status.Done() {
		return err
	}
	return session.ParkedError(info)
}

// Abort ends the turn, whether it is queued or under way. Wait tells when it is over.
func (t *Turn) Abort(ctx context.Context) error {
	if _, err := t.Info(ctx); err != nil {
		return err
	}
	return t.session.do(ctx, session.Abort{Turn: t.id})
}
