// Command orchestrator runs and supervises fleets of Autohand coding agents.
// docs/commands.md is its manual.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/oklog/run"
	"github.com/spf13/cobra"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/termtext"
)

// Exit statuses.
const (
	exitFailure  = 1
	exitBadInput = 2
)

// badInput are the errors that the user has to correct before anything can run.
var badInput = []error{
	agent.ErrInvalid, agent.ErrConflict, agent.ErrLocked, agent.ErrCLINotFound, agent.ErrNotSignedIn,
	agent.ErrBadWorkspace, agent.ErrBadFlag, agent.ErrBadConfig,
}

// errReported is a failure that the command's output has already explained.
var errReported = errors.New("failure")

func main() {
	// A closed pipe becomes a write error, so that a run can clean up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	os.Exit(execute(os.Args[1:], os.Stdout, os.Stderr))
}

func execute(args []string, stdout, stderr io.Writer) int {
	accepted := false
	root := &cobra.Command{
		Use:              "orchestrator",
		Short:            "Run and supervise fleets of Autohand coding agents",
		SilenceErrors:    true,
		SilenceUsage:     true,
		PersistentPreRun: func(*cobra.Command, []string) { accepted = true },
	}
	root.AddCommand(runCommand(), reportCommand(), doctorCommand(), policyCommand(), versionCommand())
	root.AddCommand(serviceCommands()...)
	root.AddCommand(nodesCommand())
	root.AddCommand(upkeepCommands()...)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	command, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if !errors.Is(err, errReported) {
		fmt.Fprint(stderr, termtext.Block("orchestrator: ", strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n\n", "\n")))
	}
	if !accepted {
		fmt.Fprintf(stderr, "Usage: %s\nSee `%s --help`.\n", command.UseLine(), command.CommandPath())
		return exitBadInput
	}
	if slices.ContainsFunc(badInput, func(kind error) bool { return errors.Is(err, kind) }) {
		return exitBadInput
	}
	return exitFailure
}

// untilSignal runs work, whose context ends at the first signal. A second one
// ends the program at once, and the keepers then end the agents.
func untilSignal(ctx context.Context, work func(context.Context) error) (err error) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // listening would undo nohup
		signals = append(signals, syscall.SIGHUP)
	}
	var group run.Group
	group.Add(run.SignalHandler(ctx, signals...))
	workCtx, cancel := context.WithCancelCause(ctx)
	group.Add(func() error {
		err = work(workCtx)
		return err
	}, cancel)
	_ = group.Run() // the first to end may be the signal; what counts is the work's error
	return err
}

// jsonLine is a value as --json prints it.
func jsonLine(value any) string { return termtext.JSON(codec.MustMarshal(value)) + "\n" }
