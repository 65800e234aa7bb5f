package runtime

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/store"
)

// Retention says what is dropped, in the background, once a minute. A zero field
// drops nothing, so by default all is kept until its session is deleted, and the
// audit log for good. Pending approvals, the events of unfinished turns and each
// session's newest events are always kept.
type Retention struct {
	// EventAge is how long events are kept.
	EventAge time.Duration `json:"event_age,omitzero"`
	// EventBytes bounds the stored events of all tenants together. The oldest go
	// first, and only from tenants that have more than an equal share.
	EventBytes int64 `json:"event_bytes,omitzero"`
	// AuditAge is how long audit records and settled approvals are kept, whatever
	// the other two say.
	AuditAge time.Duration `json:"audit_age,omitzero"`
}

func (r Retention) validate() error {
	if r.EventBytes < 0 || min(r.EventAge, r.AuditAge) < 0 {
		return agent.Errorf(agent.ErrInvalid, "Config.Retention has a negative limit")
	}
	return nil
}

func (rt *Runtime) retain() { rt.system.Retain(store.Retention(rt.config.Retention)) }

// Summary is the outcome of a backup or a restore.
type Summary struct {
	Sessions int `json:"sessions"`
	// Notes are for a person to read: what was left out, or is not as it was.
	Notes []string `json:"notes,omitzero"`
}

// Backup writes a gzipped tar file of all tenants' records as of one moment, with
// their sessions' homes and the workspaces that Drover made. Work goes on
// meanwhile, however slow the writer is. It needs room for a copy of the store in
// the data directory. After an error, what was written cannot be restored.
func (rt *Runtime) Backup(ctx context.Context, to io.Writer) (Summary, error) {
	summary, err := actors.Backup(ctx, rt.system.Store().Reader(), rt.config.Dir, to)
	return Summary(summary), err
}

// Backup is Runtime.Backup for a data directory that is not open. It starts no agent.
func Backup(ctx context.Context, dir string, to io.Writer) (Summary, error) {
	return atRest(dir, func(source *store.Reader, dir string) (Summary, error) {
		summary, err := actors.Backup(ctx, source, dir, to)
		return Summary(summary), err
	})
}

func atRest[T any](dir string, use func(source *store.Reader, realDir string) (T, error)) (result T, err error) {
	source, err := store.OpenReader(dir)
	if err != nil {
		return result, err
	}
	defer source.Close()
	if dir, err = realPath(dir); err != nil {
		return result, err
	}
	return use(source, dir)
}

// Restore unpacks a backup into a new or empty folder, which may be at another
// path than the original. It refuses an archive that unpacks to more than
// maxBytes, and after an error leaves the folder empty. It starts no agent; the
// next Open takes up the turns that were under way.
func Restore(ctx context.Context, from io.Reader, dir string, maxBytes int64) (Summary, error) {
	if dir == "" || maxBytes <= 0 {
		return Summary{}, agent.Errorf(agent.ErrInvalid, "a restore needs a folder and a positive limit on its size")
	}
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		dir, err = realPath(dir)
	}
	if err != nil {
		return Summary{}, fmt.Errorf("make the data directory: %w", err)
	}
	summary, err := actors.Restore(ctx, from, dir, maxBytes)
	if err != nil {
		return Summary{}, err
	}
	integrity, err := Verify(ctx, dir)
	if summary.Notes = append(summary.Notes, integrity.Problems...); err != nil {
		summary.Notes = append(summary.Notes, "it was restored, but not verified: "+err.Error())
	}
	return Summary(summary), nil
}

// Integrity is what Verify has found.
type Integrity struct {
	// Problems are the first hundred. With none, the data directory is sound.
	Problems []string `json:"problems,omitzero"`
	// Unchecked says why the store's pages were not checked, if they were not.
	Unchecked string `json:"unchecked,omitzero"`
	Sessions  int    `json:"sessions"`
	Events    int    `json:"events"`
	// FileBytes is the size of the store. Compact leaves about UsedBytes, or less.
	FileBytes int64 `json:"file_bytes"`
	UsedBytes int64 `json:"used_bytes"`
}

// Verify reads the whole store, and looks for each session's conversation and
// workspace, while work goes on. It repairs nothing.
func (rt *Runtime) Verify(ctx context.Context) (Integrity, error) {
	report, err := actors.Check(ctx, rt.system.Store().Reader(), rt.config.Dir)
	return Integrity(report), err
}

// Verify is Runtime.Verify for a data directory that is not open. A store that
// cannot be opened at all gives ErrDamaged or ErrNewerFormat.
func Verify(ctx context.Context, dir string) (Integrity, error) {
	return atRest(dir, func(source *store.Reader, dir string) (Integrity, error) {
		report, err := actors.Check(ctx, source, dir)
		return Integrity(report), err
	})
}

// Compact shrinks the store of a data directory that is not open to what it holds,
// and returns its sizes in bytes. It needs room for the new file beside the old
// one, which a crash, a full disk or damage leaves as it was.
func Compact(ctx context.Context, dir string) (before, after int64, err error) {
	return store.Compact(ctx, dir)
}
