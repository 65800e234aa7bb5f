package runtime

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/archive"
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
	return w.saved(ctx, made.Rebase(ctx))
}

// Collected notes that the caller has kept a Diff, by its Checkpoint. Delete
// then goes ahead, unless the workspace has changed since.
func (w Workspace) Collected(ctx context.Context, checkpoint string) error {
	made, err := w.made(ctx)
	if err != nil {
		return err
	}
	return w.saved(ctx, made.Collect(checkpoint))
}

// saved has a cluster checkpoint the session's files, unless changing them failed.
func (w Workspace) saved(ctx context.Context, failure error) error {
	if failure != nil {
		return failure
	}
	return w.session.tenant.actors.SaveFiles(ctx, w.session.id)
}

// MaxUploadBytes bounds what an archive unpacks to. Each file, folder and link
// counts for 4 KiB more than it holds.
const MaxUploadBytes = 2 << 30

// Upload makes a scratch workspace a copy of the files in a gzipped tar file, in
// place of all that it holds, and starts its Diff there. Once the session has been
// prompted, or while it is awake, that is ErrConflict.
func (w Workspace) Upload(ctx context.Context, files io.Reader) error {
	t := w.session.tenant.actors
	dir, done, err := t.Errand(w.session.id)
	if err != nil {
		return err
	}
	defer done()
	release, err := t.Hold(ctx, w.session.id)
	if err != nil {
		return err
	}
	defer release()
	view, err := w.session.view(ctx)
	turns, turnsErr := w.session.Turns(ctx, agent.Paging{Limit: 1})
	if err := cmp.Or(err, turnsErr); err != nil {
		return err
	}
	if view.Spec.Workspace != "" || len(turns.Items) > 0 || view.Info.State != agent.StateHibernated {
		return agent.Errorf(agent.ErrConflict, "only a hibernated session with a scratch workspace and no turn yet takes an upload")
	}
	if err := archive.Extract(ctx, files, dir, MaxUploadBytes); err != nil {
		return err
	}
	made := workspace.Made{Folder: view.Folder}
	if err := w.vacate(made, autohand.HasProjectSettings(dir)); err != nil {
		return err
	}
	// Git is run on the caller's repository, which could point anywhere.
	return w.saved(ctx, t.Confined([]string{dir, made.Folder}, func() error {
		_, err := made.Fill(ctx, agent.Spec{Workspace: dir, Isolation: agent.Copy})
		return err
	}))
}

// vacate empties a workspace. A CLI that was started there ahead of need is kept,
// unless it would miss the settings that are coming, which it reads only once.
func (w Workspace) vacate(made workspace.Made, newSettings bool) error {
	entries, err := os.ReadDir(made.Root())
	origin, originErr := made.Origin()
	onlyTheCLIs := len(entries) == 0 || len(entries) == 1 && autohand.HasProjectSettings(made.Root())
	if cmp.Or(err, originErr) == nil && origin.Base == "" && onlyTheCLIs && !newSettings {
		return nil
	}
	w.session.tenant.actors.DropSpare(filepath.Base(made.Folder))
	return cmp.Or(workspace.RemoveAll(made.Root()), os.Mkdir(made.Root(), 0o700))
}
