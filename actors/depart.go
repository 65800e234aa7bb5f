package actors

import (
	"context"
	"path/filepath"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/session"
	"github.com/drover-runtime/drover/internal/workspace"
)

// AwaitPause keeps a session from beginning more work, and returns once it could
// leave with nothing cut short. Resume undoes that.
func (t *Tenant) AwaitPause(ctx context.Context, id string) error {
	changed, stop := t.Store.Watch(id)
	defer stop()
	for {
		paused := false
		err := t.ask(id, newRequest(ctx, func(a *sessionActor, r *request) {
			a.apply(session.Pause{On: true}, nil)
			paused = a.state.AtPause()
			r.reply(nil)
		}))
		if err != nil || paused {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Seal ends a session's process, and has all requests for it refused until Resume.
// When it returns nil, the session's records and files change no more.
func (t *Tenant) Seal(ctx context.Context, id string) error {
	sealed := make(chan struct{})
	t.system.actors.Root.Send(t.pid, seal{id, sealed})
	select {
	case <-sealed:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-t.Done():
		return agent.ErrClosed
	}
}

// Resume lets a session that was paused, sealed or admitted go on with its work.
func (t *Tenant) Resume(id string) {
	t.system.actors.Root.Send(t.pid, unseal{id})
	t.route(id, newRequest(t.system.ctx, func(a *sessionActor, _ *request) { a.apply(session.Pause{}, nil) }))
}

// Forget removes this node's copy of a session that is another's, or nobody's.
func (t *Tenant) Forget(ctx context.Context, id string) error {
	if err := t.Seal(ctx, id); err != nil {
		return err
	}
	if files, err := t.Files(id); err == nil { // a damaged one can be forgotten too
		t.DropSpare(filepath.Base(files.Folder))
		if err := (workspace.Made{Folder: files.Folder}).Remove(ctx); err != nil {
			t.system.config.Log.Warn("the folder of a session that has left was not removed", "folder", files.Folder, "error", err)
		}
	}
	if err := t.Store.ForgetSession(id); err != nil {
		return err // and it stays sealed
	}
	t.system.actors.Root.Send(t.pid, unseal{id})
	return nil
}
