package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/yamlfile"
	"github.com/drover-runtime/drover/policy"
	"github.com/drover-runtime/drover/supervisor"
)

const versionPatience = 30 * time.Second

// check is everything that can be known before the data directory is touched.
func (f *Fleet) check(options Options) error {
	config := options.Runtime
	if config.Dir == "" {
		return agent.Errorf(agent.ErrInvalid, "Options.Runtime.Dir is required")
	}
	if options.Server != nil && options.Server.Client == nil {
		return agent.Errorf(agent.ErrInvalid, "Options.Server.Client is required")
	}
	if err := f.validateFor(options); err != nil {
		return err
	}
	var found yamlfile.Problems
	var notFound error
	for _, variant := range f.variants() {
		for i := range f.Tasks {
			t := f.under(&variant, f.Tasks[i])
			if name := t.Spec.Policy.Decider; t.external() && config.Deciders[name] == nil {
				t.checker(&found).check("policy.mode", "", fmt.Errorf(
					"external mode needs a decider, and there is none named %.100q; deciders are given to a fleet that is run from Go", name))
			}
		}
		if options.Server == nil {
			_, err := autohand.Find(f.cli(&variant))
			notFound = cmp.Or(notFound, err)
		}
	}
	return cmp.Or(found.Err(), f.CheckDataDir(config.Dir), notFound)
}

func (f *Fleet) validateFor(options Options) error {
	if err := f.Validate(); err != nil {
		return err
	}
	return f.checkHost(options)
}

func (t *Task) external() bool {
	mode, _ := policy.ParseMode(t.Spec.Policy.Mode)
	return mode == agent.ModeExternal
}

var probeSpec = agent.Spec{Name: "start-up check", Recovery: agent.Recovery{MaxRestarts: 2}}

// tryOut starts a CLI. If that outlasts the tasks' timeouts, it is left for them to report.
func tryOut(ctx context.Context, due []*cell, start func(context.Context) error) error {
	var longest time.Duration
	for _, c := range due {
		longest = max(longest, cmp.Or(c.task.Timeout, DefaultTimeout))
	}
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	if err := start(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

// prepare starts each CLI that has trials to run.
func (h *localHost) prepare(ctx context.Context, due []*cell) error {
	for _, info := range h.abandoned {
		if h.OnAbandoned != nil {
			h.OnAbandoned(info)
		}
	}
	return tryOut(ctx, due, func(ctx context.Context) error {
		probed := map[string]string{}
		for _, c := range due {
			if _, done := h.versions[c.variant.Name]; done {
				continue
			}
			cli := h.fleet.cli(c.variant)
			key := digest([]any{cli, cli.ConfigJSON})
			if _, seen := probed[key]; !seen {
				if err := h.probe(ctx, c.variant.Name); err != nil {
					return err
				}
				probed[key] = h.version(ctx, cli)
			}
			h.versions[c.variant.Name] = probed[key]
		}
		return nil
	})
}

// version is empty if the CLI does not tell.
func (r *runner) version(ctx context.Context, cli agent.CLI) string {
	path, _ := autohand.Find(cli) // it was found before
	env := autohand.Environment(cli)
	env["HOME"] = r.scratch
	ctx, cancel := context.WithTimeout(ctx, versionPatience)
	defer cancel()
	exit, err := supervisor.Run(ctx, supervisor.Command{
		Path: path, Args: append(slices.Clone(cli.Args), "--version"), Env: autohand.Environ(env), Dir: r.scratch, Mark: r.scratch,
	})
	if err != nil || exit.Code != 0 {
		return ""
	}
	return fmt.Sprintf("%.100s", r.plan.secrets.Text(strings.TrimSpace(exit.Tail)))
}
