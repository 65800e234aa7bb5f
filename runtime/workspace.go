package runtime

import (
	"context"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/workspace"
)

// Workspace is the work in a scratch folder, worktree or copy that Drover made.
// Info has its path and branch.
type Workspace struct{ session *Session }

// Workspace returns the session's workspace.
func (s *Session) Workspace() Workspace { return Workspace{s} }

func (w Workspace) made(ctx context.Context) (workspace.Made, error) {
	view, err := w.session.view(ctx)
	if err == nil && !view.Spec.OwnsWorkspace() {
		err = agent.Errorf(agent.ErrConflict, "session %s works in place, so Drover does not know its changes; use git there", view.Info.ID)
	}
	return workspace.Made{Folder: view.Folder}, err
}

// Diff returns all that has changed since the workspace was made, committed or not.
func (w Workspace) Diff(ctx context.Context) (agent.Diff, error) { return w.DiffAt(ctx, "") }

// DiffAt is Diff as of a checkpoint.
func (w Workspace) DiffAt(ctx context.Context, checkpoint string) (agent.Diff, error) {
	made, err := w.made(ctx)
	if err != nil {
		return agent.Diff{}, err
	}
	var diff agent.Diff
	err = w.session.tenant.actors.WithinRoot(func() (err error) { diff, err = made.Diff(ctx, checkpoint); return err })
	diff.Patch = w.session.tenant.actors.Secrets().Text(diff.Patch)
	return diff, err
}

// Rebase makes the workspace's present content the start of its Diff, as after
// a set-up whose files are not the agent's work.
func (w Workspace) Rebase(ctx context.Context) error {
	made, err := w.made(ctx)
	if err != nil {
		return err
	}
	return made.Rebase(ctx)
}

// Collected notes that the caller has kept a Diff, by its Checkpoint. Delete
// then goes ahead, unless the workspace has changed since.
func (w Workspace) Collected(ctx context.Context, checkpoint string) error {
	made, err := w.made(ctx)
	if err != nil {
		return err
	}
	return made.Collect(checkpoint)
}
