package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/workspace"
	"github.com/drover-runtime/drover/supervisor"
)

// What became of a task's Verify command.
var (
	ErrVerifyFailed = errors.New("verify failed")
	ErrNoVerdict    = errors.New("verify gave no verdict")
)

// The shell's statuses for a command that it could not run, or that was killed,
// as when memory runs out.
const (
	statusNotExecutable = 126
	statusNotFound      = 127
	statusKilled        = 128 + 9
)

// verify runs the task's command in the workspace. It may well run the agent's
// code, so it gets the environment that the agent had, and a home of its own.
func (t *trial) verify(ctx context.Context) error {
	home, err := os.MkdirTemp(realPath(t.Runtime.Dir), "verify-")
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoVerdict, err)
	}
	defer func() { _ = workspace.RemoveAll(home) }() // leftovers do not change the verdict
	env := autohand.Environment(t.fleet.CLI)
	env["HOME"], env["TMPDIR"] = home, home+"/tmp"
	if err := os.Mkdir(env["TMPDIR"], 0o700); err != nil {
		return fmt.Errorf("%w: %w", ErrNoVerdict, err)
	}

	limit := cmp.Or(t.task.VerifyTimeout, DefaultVerifyTimeout)
	limited, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it did not finish within %s", limit))
	defer cancel()
	exit, err := supervisor.Run(limited, supervisor.Command{
		Path: "/bin/sh", Args: []string{"-c", t.task.Verify}, Env: autohand.Environ(env), Dir: t.result.Workspace,
		Mark: t.profile + "/" + t.result.Session,
	})
	output := strings.TrimRight("\n"+t.secrets.Text(exit.Tail), " \t\r\n")
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return fmt.Errorf("%w: %w%s", ErrNoVerdict, err, output)
	case exit.Code == 0:
		return nil
	case exit.Code < 0 || exit.Code == statusNotExecutable || exit.Code == statusNotFound || exit.Code == statusKilled:
		return fmt.Errorf("%w (%s)%s", ErrNoVerdict, exit.Status, output)
	}
	return fmt.Errorf("%w (%s)%s", ErrVerifyFailed, exit.Status, output)
}
