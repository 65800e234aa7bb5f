package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/archive"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/lazy"
)

// Exec runs the caller's own shell command in the workspace, such as a set-up or
// a verifier, with the agent's environment and confinement.
// Policy is not asked. The command and
// all its descendants end with ctx. A non-zero status is no error.
func (w Workspace) Exec(ctx context.Context, command agent.Exec) (agent.ExecResult, error) {
	view, err := w.session.view(ctx)
	if err := cmp.Or(localOnly(ctx, true, "Exec"), err); err != nil {
		return agent.ExecResult{}, err
	}
	result, err := w.session.tenant.actors.Exec(ctx, view, command)
	return result, w.saved(ctx, err)
}

// Limits on a RemoteCommand.
const (
	MaxExecTime    = 6 * time.Hour
	MaxExecFolders = 4
)

// RemoteCommand is a command from a caller who does not share the host's disk.
type RemoteCommand struct {
	// Line is given to /bin/sh.
	Line string
	// Env is added to the agent's environment. Its names, and those of a Folder's
	// Variables, start with TASK_, TRIAL_, SETUP_ or VERIFY_.
	Env map[string]string
	// Timeout is required, and counts from when the Folders have been read.
	Timeout time.Duration
	Folders []RemoteFolder
}

// RemoteFolder holds files that a command can read while it runs, and no agent can.
type RemoteFolder struct {
	// Archive is a gzipped tar file, within MaxUploadBytes.
	Archive io.Reader
	// Variables are each set to the full path of a name in it, or with "." to its own.
	Variables map[string]string
}

// A variable such as LD_PRELOAD would take effect in a wrapper, before that has
// confined anything.
var remoteVariable = lazy.Regexp(`^(TASK|TRIAL|SETUP|VERIFY)_[^=\x00]*$`)

func (c RemoteCommand) validate() error {
	switch {
	case strings.TrimSpace(c.Line) == "" || strings.ContainsRune(c.Line, 0):
		return agent.Errorf(agent.ErrInvalid, "line is not a shell command")
	case c.Timeout <= 0 || c.Timeout > MaxExecTime:
		return agent.Errorf(agent.ErrInvalid, "a command needs a timeout, of at most %s", MaxExecTime)
	case len(c.Folders) > MaxExecFolders:
		return agent.Errorf(agent.ErrInvalid, "a command has at most %d folders", MaxExecFolders)
	}
	sets := []map[string]string{c.Env}
	for _, folder := range c.Folders {
		sets = append(sets, folder.Variables)
	}
	for i, variables := range sets {
		for name, value := range variables {
			switch {
			case !remoteVariable().MatchString(name) || strings.ContainsRune(value, 0):
				return agent.Errorf(agent.ErrInvalid, "the variable %.100q must start with TASK_, TRIAL_, SETUP_ or VERIFY_, and hold no NUL; set others in the command", name)
			case i > 0 && !filepath.IsLocal(value):
				return agent.Errorf(agent.ErrInvalid, "the variable %.100q names a path outside its folder", name)
			}
		}
	}
	return nil
}

// RemoteExec is Exec for a caller who is not trusted with the host. It is
// ErrDenied unless the TenantConfig turns it on, and goes in the audit log as the
// tool "exec". A command that reaches its Timeout gives context.DeadlineExceeded
// with its output. A session has one command or upload at a time, and a tenant 64;
// more are ErrQuota.
func (w Workspace) RemoteExec(ctx context.Context, command RemoteCommand) (result agent.ExecResult, err error) {
	t := w.session.tenant.actors
	if !t.Settings().RemoteExec {
		return result, agent.Errorf(agent.ErrDenied, "tenant %s cannot run commands of its own; the server's config allows that with remote_exec: true under the tenant", t.Store.Name)
	}
	if err := command.validate(); err != nil {
		return result, err
	}
	dir, done, err := t.Errand(w.session.id)
	if err != nil {
		return result, err
	}
	defer done()
	exec, err := command.unpack(ctx, dir)
	if err != nil {
		return result, err
	}
	view, err := w.session.view(ctx)
	if err != nil {
		return result, err
	}
	record := agent.AuditRecord{Kind: agent.AuditToolStart, Session: w.session.id, Tool: "exec", ToolID: actors.NewID("exe_"), By: caller(ctx)}
	// The values may be a task's answers, and any viewer reads the log.
	record.Args = codec.MustMarshal(map[string]any{"line": command.Line, "variables": slices.Sorted(maps.Keys(exec.Env))})
	if err := t.Audit(ctx, record); err != nil {
		return result, err
	}
	limited, cancel := context.WithTimeout(ctx, command.Timeout)
	defer cancel()
	result, err = t.Exec(limited, view, exec)
	record.Kind, record.Args, record.Outcome, record.Reason = agent.AuditToolEnd, nil, "error", result.Status
	if err == nil && result.Code == 0 {
		record.Outcome = "ok"
	}
	if auditErr := t.Audit(ctx, record); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return result, err
	} else if unsaved := w.saved(ctx, auditErr); unsaved != nil {
		return result, unsaved
	}
	return result, err
}

func (c RemoteCommand) unpack(ctx context.Context, dir string) (agent.Exec, error) {
	exec := agent.Exec{Line: c.Line, Env: map[string]string{}, Read: []string{dir}}
	maps.Copy(exec.Env, c.Env)
	for i, folder := range c.Folders {
		dir := filepath.Join(dir, fmt.Sprint(i))
		if err := os.Mkdir(dir, 0o700); err != nil {
			return exec, err
		}
		if err := archive.Extract(ctx, folder.Archive, dir, MaxUploadBytes); err != nil {
			return exec, err
		}
		for name, path := range folder.Variables {
			exec.Env[name] = filepath.Join(dir, path)
		}
	}
	return exec, nil
}
