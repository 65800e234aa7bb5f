package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/internal/termtext"
	"github.com/drover-runtime/drover/internal/workspace"
)

type runFlags struct {
	simulate, json, plan bool
	data                 string
	parallel, repeats    int
	tokenBudget          int64
	remote               remoteFlags
	options              fleet.Options
}

func runCommand() *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "run [--simulate] [--server URL] [--data DIR] [--json] FLEET.yaml",
		Short: "Run the tasks of a fleet file",
		Long: `Run the tasks of a fleet file, each trial in a supervised session of its own.
With the --data of an earlier run, trials that have finished are not run again.
With --server, the sessions run on that server or cluster, and results stay here.

Results go to stdout, and progress and questions to stderr. Without a terminal,
whatever policy would ask about is denied.

Exits 0 if every trial completed, 1 if not, and 2 for bad input.`,
		Example:               "  orchestrator run --simulate examples/fleet.yaml",
		DisableFlagsInUseLine: true,
		Args:                  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			f, err := fleet.Load(args[0])
			if err != nil {
				return err
			}
			f.Parallel, f.Repeats, f.TokenBudget = cmp.Or(flags.parallel, f.Parallel), cmp.Or(flags.repeats, f.Repeats), cmp.Or(flags.tokenBudget, f.TokenBudget)
			if flags.options.Runtime.Dir = flags.data; flags.simulate {
				f = f.Simulated()
			}
			if flags.options.Server, err = flags.server(cmd); err != nil {
				return err
			}
			if flags.plan {
				return flags.printPlan(cmd, f)
			}
			return untilSignal(cmd.Context(), func(ctx context.Context) error { return flags.run(ctx, cmd, f) })
		},
	}
	set := cmd.Flags()
	set.BoolVar(&flags.simulate, "simulate", false, "use the simulator, which needs no CLI, account or model")
	set.StringVar(&flags.data, "data", "", "keep results in `DIR`, and resume from those that it has (default: a new folder)")
	set.StringVar(&flags.remote.server, "server", "", "run the sessions on the server at `URL`, with an admin's $DROVER_TOKEN")
	flags.remote.addCredentials(cmd)
	set.BoolVar(&flags.json, "json", false, "print one JSON object for each trial")
	set.BoolVar(&flags.plan, "plan", false, "print the trials, and run none")
	set.StringSliceVar(&flags.options.Only, "only", nil, "run the tasks whose id matches a `PATTERN`, such as 'django*'")
	set.StringSliceVar(&flags.options.Variants, "variant", nil, "run the variants whose name matches a `PATTERN`")
	set.BoolVar(&flags.options.RerunErrors, "rerun-errors", false, "run the trials that ended in an error again")
	set.BoolVar(&flags.options.Keep, "keep", false, "keep each trial's session and workspace")
	set.IntVar(&flags.parallel, "parallel", 0, "run `N` trials at once (default: the file's)")
	set.IntVar(&flags.repeats, "repeats", 0, "try each task `N` times under each variant (default: the file's)")
	set.Int64Var(&flags.tokenBudget, "token-budget", 0, "start no trial once `N` tokens are on record (default: the file's)")
	return cmd
}

// server does not heed $DROVER_SERVER, since a run sends a repository and its answers away.
func (flags runFlags) server(cmd *cobra.Command) (*fleet.Server, error) {
	switch {
	case !cmd.Flags().Changed("server") && flags.remote != remoteFlags{}:
		return nil, agent.Errorf(agent.ErrInvalid, "--token-file and --ca go with --server")
	case !cmd.Flags().Changed("server"):
		return nil, nil
	case flags.plan:
		return &fleet.Server{}, nil
	}
	c, err := flags.remote.overNetwork()
	return &fleet.Server{Client: c}, err
}

func (flags runFlags) printPlan(cmd *cobra.Command, f *fleet.Fleet) error {
	plan, err := f.Plan(cmd.Context(), flags.options)
	if err != nil {
		return err
	}
	out, width := bufio.NewWriter(cmd.OutOrStdout()), labelWidth(plan)
	for trial := range plan.Trials() {
		if flags.json {
			fmt.Fprint(out, jsonLine(trial))
		} else {
			fmt.Fprintf(out, "%-8s  %-*s  %s\n", trial.Standing, width, trial.Label(), termtext.Short(strings.TrimSpace(trial.Prompt), 72))
		}
	}
	err = out.Flush()
	fmt.Fprint(cmd.ErrOrStderr(), describePlan(plan))
	return err
}

func (flags runFlags) run(ctx context.Context, cmd *cobra.Command, f *fleet.Fleet) (err error) {
	options, kept := flags.options, flags.data != "" || !flags.simulate || flags.options.Keep
	dir := flags.data
	var summary fleet.Summary
	if dir == "" {
		if dir, err = defaultDataDir(f, !kept); err != nil {
			return err
		}
		defer func() {
			if !kept || summary.Trials == 0 {
				err = errors.Join(err, workspace.RemoveAll(dir))
			}
		}()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	screen := newScreen(cmd.ErrOrStderr())
	defer screen.close()

	var board *board
	var writeErr error
	emit := func(text string) {
		if err := screen.write(cmd.OutOrStdout(), text); err != nil && writeErr == nil {
			writeErr = fmt.Errorf("write the results: %w", err)
			cancel(writeErr)
		}
	}
	options.Runtime.Dir, options.Approve = dir, newAsker(os.Stdin, screen).approve
	options.OnAbandoned = func(info agent.SessionInfo) {
		screen.log(fmt.Sprintf("Stopped %s (%s), which an earlier run left unfinished.\n", info.ID, termtext.Line(info.Spec.Name)))
	}
	if options.Server != nil {
		options.Server.OnWait = func(why error) { screen.log("Waiting: " + termtext.Short(why.Error(), longestNews) + "\n") }
	}
	// Not before then, so that a CLI that cannot start gives one message.
	options.OnPlan = func(plan *fleet.Plan) {
		if flags.simulate {
			screen.log("Simulated run: a simulator stands in for the CLI and the model.\n")
		}
		if kept {
			screen.log("Data directory: " + termtext.Line(dir) + "\n" + describePlan(plan))
		}
		if plan.Parallel < cmp.Or(f.Parallel, fleet.DefaultParallel) {
			screen.log("The tenant's quota allows " + plural(plan.Parallel, "trial") + " at once.\n")
		}
		board = newBoard(screen, plan, plan.Parallel, flags.simulate)
	}
	options.OnProgress = func(progress fleet.Progress) {
		board.update(progress)
		switch result := progress.Result; {
		case result == nil:
		case flags.json:
			emit(jsonLine(result))
		case !result.Resumed:
			emit(describeResult(*result, board.idWidth, kept))
		}
	}
	began := time.Now()
	summary, err = f.Stream(ctx, options)
	screen.close()
	if summary.Trials == 0 {
		return err
	}
	if text := summarize(summary, f, flags.simulate, time.Since(began)); flags.json {
		screen.log(text)
	} else {
		emit(text)
	}
	if kept {
		screen.log(adviseNext(summary, dir))
	}
	if summary.Outcomes[fleet.OutcomeCompleted] < summary.Trials {
		return cmp.Or(err, writeErr, errReported)
	}
	return cmp.Or(err, writeErr)
}
