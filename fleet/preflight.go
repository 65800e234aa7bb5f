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
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/supervisor"
)

const versionPatience = 30 * time.Second

// check is everything that can be known before the data directory is touched.
func (f *Fleet) check(config runtime.Config) error {
	if config.Dir == "" {
		return agent.Errorf(agent.ErrInvalid, "Options.Runtime.Dir is required")
	}
	if err := f.Validate(); err != nil {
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
		_, err := autohand.Find(f.cli(&variant))
		notFound = cmp.Or(notFound, err)
	}
	return cmp.Or(found.Err(), f.CheckDataDir(config.Dir), notFound)
}

func (t *Task) external() bool {
	mode, _ := policy.ParseMode(t.Spec.Policy.Mode)
	return mode == agent.ModeExternal
}

// probe starts each CLI that has trials to run, so that what would stop them all
// is one error. If it outlasts the tasks' timeouts, that is left for them to report.
func (r *runner) probe(ctx context.Context) error {
	var longest time.Duration
	var variants []*Variant
	for _, s := range r.plan.steps {
		if s.standing == StandingFinished {
			continue
		}
		if longest = max(longest, cmp.Or(s.task.Timeout, DefaultTimeout)); !slices.Contains(variants, s.variant) {
			variants = append(variants, s.variant)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	probed := map[string]string{}
	for _, variant := range variants {
		cli := r.fleet.cli(variant)
		key := digest([]any{cli, cli.ConfigJSON})
		if _, seen := probed[key]; !seen {
			if err := r.host.probe(ctx, variant.Name); err != nil && ctx.Err() == nil {
				return err
			}
			probed[key] = r.version(ctx, cli)
		}
		r.versions[variant.Name] = probed[key]
	}
	return nil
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
