package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet/internal/rows"
	"github.com/drover-runtime/drover/server/client"
)

// What became of a task's Setup and Verify commands.
const (
	ErrSetupFailed  agent.Code = "setup_failed"
	ErrVerifyFailed agent.Code = "verify_failed"
	ErrNoVerdict    agent.Code = "verify_gave_no_verdict"
)

// noVerdict are a verifier's own word that it could not judge (125, as for git
// bisect), and the shell's for a command that it could not run, or that was
// killed, as when memory runs out.
var noVerdict = []int{125, 126, 127, 128 + 9}

const (
	// maxVariable is well within what the kernel takes for one.
	maxVariable = 64 << 10
	fileSuffix  = "_FILE"
	// errorTail is how much of a command's output goes into an error.
	errorTail = 8 << 10
)

var variableName = regexp.MustCompile(`\bTASK_\w+`)

func variable(column string) string { return "TASK_" + strings.ToUpper(rows.Name(column)) }

func fitsVariable(value string) bool {
	return len(value) <= maxVariable && !strings.ContainsRune(value, 0)
}

// command is a task's Setup or Verify.
type command struct {
	key, line, dir, log string
	timeout             time.Duration
	data                map[string]string
}

func (t *Task) setup() command {
	return command{"setup", t.Setup, t.SetupDir, SetupFile, cmp.Or(t.SetupTimeout, DefaultSetupTimeout), t.visibleData()}
}

func (t *Task) verifier() command {
	return command{"verify", t.Verify, t.VerifyDir, VerifyFile, cmp.Or(t.VerifyTimeout, DefaultVerifyTimeout), t.Data}
}

func (c command) mentions(name string) bool {
	return slices.Contains(variableName.FindAllString(c.line, -1), name)
}

// prepare hands data over as variables and files, and never as shell text.
func (c command) prepare(trial Trial, files string) (agent.Exec, error) {
	exec := agent.Exec{Line: c.line, Env: map[string]string{"TRIAL_ID": trial.ID, "TRIAL_VARIANT": trial.Variant, "TRIAL_REPEAT": fmt.Sprint(trial.Repeat)}}
	if c.dir != "" {
		dir := realPath(c.dir)
		exec.Read, exec.Env[strings.ToUpper(c.key)+"_DIR"] = []string{dir}, dir
	}
	for column, value := range c.data {
		name := variable(column)
		if fitsVariable(value) {
			exec.Env[name] = value
		}
		if _, taken := c.data[column+"_file"]; !taken && (!fitsVariable(value) || c.mentions(name+fileSuffix)) {
			path := filepath.Join(files, name)
			if err := cmp.Or(os.MkdirAll(files, 0o700), os.WriteFile(path, []byte(value), 0o600)); err != nil {
				return exec, err
			}
			exec.Read, exec.Env[name+fileSuffix] = union(exec.Read, []string{files}), path
		}
	}
	return exec, nil
}

// execute logs a command's output, and returns the end of it on a line of its own.
func (a *attempt) execute(ctx context.Context, c command) (exit agent.ExecResult, tail string, err error) {
	files := filepath.Join(a.scratch, a.info.ID)
	defer os.RemoveAll(files)
	exec, err := c.prepare(a.result.Trial, files)
	if err != nil {
		return exit, "", err
	}
	exit, err = a.session.exec(ctx, exec, c.timeout)
	tail = strings.ToValidUTF8(exit.Output[max(len(exit.Output)-errorTail, 0):], "\uFFFD")
	return exit, strings.TrimRight("\n"+tail, " \t\r\n"), cmp.Or(err, a.draft.addText(c.log, exit.Output))
}

func (a *attempt) setUp(ctx context.Context) error {
	if a.task.Setup == "" {
		return nil
	}
	a.announce(Progress{Stage: StageSettingUp})
	switch exit, tail, err := a.execute(ctx, a.task.setup()); {
	case err != nil:
		return fmt.Errorf("%w: %w%s", ErrSetupFailed, err, tail)
	case exit.Code != 0:
		return fmt.Errorf("%w (%s)%s", ErrSetupFailed, exit.Status, tail)
	case !a.task.Spec.OwnsWorkspace():
		return nil
	}
	return a.session.rebase(ctx) // what setup made is not the agent's work
}

// verify asks a verifier that gave no verdict again, but not where it has left
// changes: it might trip over them, and say no to a right answer. Nor where
// it is unknown how it ended, since it may be running still.
func (a *attempt) verify(ctx context.Context) error {
	for a.task.Verify != "" {
		a.announce(Progress{Stage: StageVerifying})
		err := a.judge(ctx)
		if !errors.Is(err, ErrNoVerdict) || isAny(err, client.ErrOutcomeUnknown, ErrRolledBack) || ctx.Err() != nil || !a.untouched(ctx) || !a.retry(ctx, err) {
			return err
		}
		a.result.Attempts++
	}
	return nil
}

func (a *attempt) untouched(ctx context.Context) bool {
	now, err := a.session.diff(ctx) // an error in place, where there is no telling
	return err == nil && now.Checkpoint == a.diff.Checkpoint
}

func (a *attempt) judge(ctx context.Context) error {
	switch exit, tail, err := a.execute(ctx, a.task.verifier()); {
	case err != nil:
		return fmt.Errorf("%w: %w%s", ErrNoVerdict, err, tail)
	case exit.Code == 0:
		return nil
	case exit.Code < 0 || slices.Contains(noVerdict, exit.Code):
		return fmt.Errorf("%w (%s)%s", ErrNoVerdict, exit.Status, tail)
	default:
		return fmt.Errorf("%w (%s)%s", ErrVerifyFailed, exit.Status, tail)
	}
}
