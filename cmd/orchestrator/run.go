package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/internal/termtext"
	"github.com/drover-runtime/drover/internal/workspace"
	"github.com/drover-runtime/drover/runtime"
)

type runFlags struct {
	simulate, json bool
	data           string
}

func runCommand() *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "run [--simulate] [--data DIR] [--json] FLEET.yaml",
		Short: "Run the tasks of a fleet file",
		Long: `Run the tasks of a fleet file, each in a supervised session of its own.

Results go to stdout, and progress and questions to stderr. Without a terminal,
whatever policy would ask about is denied.

Exits 0 if every task completed, 1 if not, and 2 for bad input.`,
		Example:               "  orchestrator run --simulate examples/fleet.yaml",
		DisableFlagsInUseLine: true,
		Args:                  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			f, err := fleet.Load(args[0])
			if err != nil {
				return err
			}
			return untilSignal(cmd.Context(), func(ctx context.Context) error { return flags.run(ctx, cmd, f) })
		},
	}
	cmd.Flags().BoolVar(&flags.simulate, "simulate", false, "use the simulator, which needs no CLI, account or model")
	cmd.Flags().StringVar(&flags.data, "data", "", "keep sessions, journal and audit log in `DIR` (default: a new folder)")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print one JSON object for each task")
	return cmd
}

func (flags runFlags) run(ctx context.Context, cmd *cobra.Command, f *fleet.Fleet) (err error) {
	dir, kept := flags.data, flags.data != "" || !flags.simulate
	var results []fleet.Result
	if dir == "" {
		if dir, err = defaultDataDir(f, !kept); err != nil {
			return err
		}
		defer func() {
			if !kept || results == nil {
				err = errors.Join(err, workspace.RemoveAll(dir))
			}
		}()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	screen := newScreen(cmd.ErrOrStderr())
	defer screen.close()

	var banner string
	if flags.simulate {
		f, banner = f.Simulated(), "Simulated run: a simulator stands in for the CLI and the model.\n"
	}
	if kept {
		banner += "Data directory: " + termtext.Line(dir) + "\n"
	}
	board := newBoard(screen, f, flags.simulate)
	var writeErr error
	emit := func(text string) {
		if err := screen.write(cmd.OutOrStdout(), text); err != nil && writeErr == nil {
			writeErr = fmt.Errorf("write the results: %w", err)
			cancel(writeErr)
		}
	}
	began := time.Now()
	results, err = f.Run(ctx, fleet.Options{
		Runtime: runtime.Config{Dir: dir},
		Approve: newAsker(os.Stdin, screen).approve,
		OnAbandoned: func(info agent.SessionInfo) {
			screen.log(fmt.Sprintf("Stopped %s (%s), which an earlier run left unfinished.\n", info.ID, termtext.Line(info.Spec.Name)))
		},
		OnProgress: func(progress fleet.Progress) {
			// Not before now, so that a CLI that cannot start gives one message.
			screen.log(banner)
			banner = ""
			board.update(progress)
			switch {
			case progress.Result == nil:
			case flags.json:
				emit(jsonLine(progress.Result))
			default:
				emit(describeResult(progress.Task, *progress.Result, board.idWidth, kept))
			}
		},
	})
	screen.close()
	if results == nil {
		return err
	}
	if summary := summarize(results, time.Since(began)); flags.json {
		screen.log(summary)
	} else {
		emit(summary)
	}
	if slices.ContainsFunc(results, func(r fleet.Result) bool { return r.Outcome != fleet.OutcomeCompleted }) {
		return cmp.Or(err, writeErr, errReported)
	}
	return cmp.Or(err, writeErr)
}
