package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
)

// host and session are all that a run asks of a runtime, its own or a server's.
// An open host has the data directory's lock.
type host interface {
	// prepare removes what earlier runs left, and tries out what the cells need, so
	// that what would stop them all is one error.
	prepare(ctx context.Context, due []*cell) error
	// create takes a spec whose Revision is a commit. After an error, there may
	// still be a session to discard.
	create(ctx context.Context, variant *Variant, spec agent.Spec) (session, error)
	decide(ctx context.Context, approval string, decision agent.Decision) error
	close() error
}

type session interface {
	info(context.Context) (agent.SessionInfo, error)
	// root is how a prompt names the workspace.
	root(agent.SessionInfo) string
	send(context.Context, agent.Prompt) error
	startRun(context.Context, agent.Automode) error
	// follow and journal start at the first event. After agent.ErrCursorExpired,
	// the events that they gave may have been replaced.
	follow(context.Context) runtime.Events
	journal(context.Context) runtime.Events
	exec(ctx context.Context, command agent.Exec, timeout time.Duration) (agent.ExecResult, error)
	rebase(context.Context) error
	diff(context.Context) (agent.Diff, error)
	stop(context.Context) error
	discard(context.Context) error
}

func errOverdue(timeout time.Duration) error {
	return fmt.Errorf("it did not finish within %s", timeout)
}

func (r *runner) openHost(ctx context.Context) (host, error) {
	if err := os.MkdirAll(r.Runtime.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w data directory: %w", agent.ErrInvalid, err)
	}
	r.dir = realPath(r.Runtime.Dir)
	r.results, r.scratch, r.exports = &Results{dir: r.dir}, filepath.Join(r.dir, "fleet-scratch"), r.dir+".fleet-exports"
	if r.Server != nil {
		return openRemote(r)
	}
	return openLocal(ctx, r)
}

// keptDir has a link to the workspace of each session that is to outlast its trial.
const keptDir = "kept"

// keep spares a session from later sweeps.
func (r *runner) keep(info agent.SessionInfo) error {
	dir := filepath.Join(r.dir, keptDir)
	return errors.Join(os.MkdirAll(dir, 0o700), os.Symlink(info.Workspace, filepath.Join(dir, info.ID)), syncFolders(dir))
}

func (r *runner) isKept(session string) bool {
	_, err := os.Lstat(filepath.Join(r.dir, keptDir, session))
	return err == nil
}
