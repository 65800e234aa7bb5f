package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/internal/termtext"
	"github.com/drover-runtime/drover/internal/workspace"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/supervisor"
)

const checkPatience = 30 * time.Second

type checkStatus string

const (
	checkOK      checkStatus = "ok"
	checkWarning checkStatus = "warning"
	checkFailed  checkStatus = "failed"
	checkSkipped checkStatus = "skipped"
)

type finding struct {
	Check  string      `json:"check"`
	Status checkStatus `json:"status"`
	Detail string      `json:"detail"`
}

// doctor examines a set-up from a scratch folder, and changes nothing else.
type doctor struct {
	fleet   *fleet.Fleet
	scratch string
	report  func(finding)
}

func doctorCommand() *cobra.Command {
	var flags runFlags
	var cli string
	cmd := &cobra.Command{
		Use:   "doctor [flags] [FLEET.yaml]",
		Short: "Check that this machine can run a fleet",
		Long: `Check that this machine can run a fleet, and say what to do if not.

It starts the CLI once, as the fleet file sets it up, and sends it no prompt.
It reads the whole store, also while that is served, and changes nothing in it.
Exits 1 if a check failed.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			d := doctor{fleet: &fleet.Fleet{}}
			if len(args) > 0 {
				if d.fleet, err = fleet.Load(args[0]); err != nil {
					return err
				}
			}
			d.fleet.CLI.Path = cmp.Or(cli, d.fleet.CLI.Path)
			if flags.simulate {
				d.fleet = d.fleet.Simulated()
			}
			var failure error
			d.report = func(f finding) {
				line := fmt.Sprintf("%-7s  %-9s  %s\n", f.Status, f.Check, termtext.Line(f.Detail))
				if flags.json {
					line = jsonLine(f)
				}
				if fmt.Fprint(cmd.OutOrStdout(), line); f.Status == checkFailed {
					failure = errReported
				}
			}
			err = untilSignal(cmd.Context(), func(ctx context.Context) error { return d.examine(ctx, flags) })
			return cmp.Or(err, failure)
		},
	}
	cmd.Flags().StringVar(&cli, "cli", "", "the CLI's name or `PATH` (default: the fleet file's, or autohand)")
	cmd.Flags().BoolVar(&flags.simulate, "simulate", false, "check the simulator instead of the CLI")
	cmd.Flags().StringVar(&flags.data, "data", "", "the data `DIR` to check (default: those of run and serve)")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print one JSON object for each check")
	return cmd
}

func (d *doctor) examine(ctx context.Context, flags runFlags) (err error) {
	if d.scratch, err = os.MkdirTemp("", "drover-doctor-"); err != nil {
		return err
	}
	if d.checkCLI(ctx) {
		d.checkStart(ctx)
	} else {
		d.report(finding{"signed in", checkSkipped, "it needs the CLI"})
		d.report(finding{"start", checkSkipped, "it needs the CLI"})
	}
	if version, err := d.version(ctx, "git"); err != nil {
		d.report(finding{"git", checkWarning, err.Error() + "; install git, or the agents' git tools will fail"})
	} else {
		d.report(finding{"git", checkOK, version})
	}
	d.checkData(flags.data)
	d.checkStore(ctx, flags.data, flags.simulate)
	limitations := supervisor.Limitations()
	for _, limitation := range limitations {
		d.report(finding{"platform", checkWarning, limitation + "; use Linux for unattended runs"})
	}
	if len(limitations) == 0 {
		d.report(finding{"platform", checkOK, "every process ends with its session"})
	}
	return workspace.RemoveAll(d.scratch)
}

func (d *doctor) version(ctx context.Context, program string, args ...string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, checkPatience, fmt.Errorf("%s --version gave no answer in %s", path, checkPatience))
	defer cancel()
	env := autohand.Environment(d.fleet.CLI)
	env["HOME"] = d.scratch
	exit, err := supervisor.Run(ctx, supervisor.Command{
		Path: path, Args: slices.Concat(args, []string{"--version"}), Env: autohand.Environ(env), Dir: d.scratch, Mark: d.scratch,
	})
	if err == nil && exit.Code != 0 {
		err = fmt.Errorf("%s --version failed (%s): %.300s", path, exit.Status, strings.TrimSpace(exit.Tail))
	}
	return fmt.Sprintf("%.100s, at %s", strings.TrimSpace(exit.Tail), path), err
}

func (d *doctor) checkCLI(ctx context.Context) (found bool) {
	path, err := autohand.Find(d.fleet.CLI)
	if err != nil {
		d.report(finding{"cli", checkFailed, err.Error()})
		return false
	}
	if version, err := d.version(ctx, path, d.fleet.CLI.Args...); err != nil {
		d.report(finding{"cli", checkFailed, err.Error() + "; check cli and cli_args, or install Autohand Code again"})
	} else {
		d.report(finding{"cli", checkOK, version})
	}
	return true
}

func (d *doctor) checkStart(ctx context.Context) {
	began := time.Now()
	rt, err := runtime.Open(ctx, runtime.Config{Dir: filepath.Join(d.scratch, "data"), CLI: d.fleet.CLI, StartTimeout: checkPatience})
	if err == nil {
		_, err = rt.Start(ctx, agent.Spec{Recovery: agent.Recovery{MaxRestarts: -1}})
		err = errors.Join(err, rt.Close())
	}
	switch {
	case err == nil:
		d.report(finding{"signed in", checkOK, "the CLI accepted its config; the provider's key is first tried by a prompt"})
		d.report(finding{"start", checkOK, "a session started and stopped in " + roundTime(time.Since(began))})
	case errors.Is(err, agent.ErrNotSignedIn):
		d.report(finding{"signed in", checkFailed, err.Error()})
		d.report(finding{"start", checkSkipped, "it needs a signed-in CLI"})
	default:
		d.report(finding{"signed in", checkSkipped, "the CLI did not get that far"})
		d.report(finding{"start", checkFailed, err.Error()})
	}
}

// checkData opens no runtime there, which would take up unfinished sessions.
func (d *doctor) checkData(dir string) {
	var err error
	if dir == "" {
		dir, err = runsDir()
	}
	if err == nil {
		err = cmp.Or(d.fleet.CheckDataDir(dir), checkWritable(dir))
	}
	if err != nil {
		d.report(finding{"data", checkFailed, err.Error() + "; pass another folder with --data"})
	} else {
		d.report(finding{"data", checkOK, dir + " can be written"})
	}
}

// checkWritable tries the folder, or the nearest above it that exists.
func checkWritable(dir string) error {
	probe, err := os.MkdirTemp(dir, ".doctor-")
	if parent := filepath.Dir(dir); errors.Is(err, os.ErrNotExist) && parent != dir {
		if _, err := os.Stat(dir); err != nil {
			return checkWritable(parent)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", dir, err)
	}
	return os.Remove(probe)
}
