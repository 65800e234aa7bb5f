package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/suggest"
	"github.com/drover-runtime/drover/internal/yamlfile"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
)

// checkHost refuses the settings that would have no effect where the run is to be.
func (f *Fleet) checkHost(options Options) error {
	var found yamlfile.Problems
	top := checker{problems: &found, origin: f.origin}
	top.launch(f.CLI, f.Profile, f.simulated, options.Server != nil)
	for _, v := range f.Variants {
		v.checker(&found).launch(v.CLI, v.Profile, f.simulated, options.Server != nil)
	}
	if options.Server == nil {
		return found.Err()
	}
	if options.Runtime.Dir = ""; !reflect.ValueOf(options.Runtime).IsZero() {
		return agent.Errorf(agent.ErrInvalid, "with a Server, Options.Runtime takes only Dir")
	}
	top.refuse("confinement", !reflect.ValueOf(f.Confinement).IsZero(), "the server's config decides it")
	for i := 0; i < len(f.Tasks) && !found.Full(); i++ {
		t := f.under(&f.variants()[0], f.Tasks[i])
		t.checker(&found).portable(t)
	}
	return found.Err()
}

func (c checker) refuse(key string, used bool, why string) {
	if used {
		c.check(key, "", errors.New("it does not work on a server: "+why))
	}
}

func (c checker) launch(cli agent.CLI, profile string, simulated, remote bool) {
	if !remote {
		if profile != "" {
			c.check("profile", "", errors.New("it names one of a server's profiles, so it needs --server"))
		}
		return
	}
	const why = "its profiles decide that, so name one with profile"
	c.refuse("env", len(cli.Env) > 0, why)
	c.refuse("pass_env", len(cli.PassEnv) > 0, why)
	if !simulated { // the simulator takes their place anywhere
		c.refuse("cli", cli.Path != "", why)
		c.refuse("cli_args", len(cli.Args) > 0, why)
		c.refuse("cli_config", cli.Config != "" || cli.ConfigJSON != nil, why)
		c.refuse("wrapper", len(cli.Wrapper) > 0, why)
	}
}

// portable refuses what a task needs of this machine, and cannot be sent.
func (c checker) portable(t *Task) {
	spec := t.Spec
	c.refuse("isolation", !spec.OwnsWorkspace(), "no agent there can work in a folder here; set it to copy or worktree, and apply the patch")
	c.refuse("add_dirs", len(spec.AddDirs) > 0, "only the workspace is sent")
	c.refuse("files", slices.ContainsFunc(t.filesIn("."), filepath.IsAbs), "only those in the workspace are sent")
	c.refuse("mcp_servers", len(spec.MCPServers) > 0, "no caller can choose one")
	c.refuse("trust_workspace", spec.TrustWorkspace, "no caller can let a workspace's extensions run")
	c.refuse("skills", slices.ContainsFunc(spec.Skills, func(skill string) bool { return strings.Contains(skill, "/") }), "add the skill to the tenant's library, and name it without a path")
	for _, command := range []command{t.setup(), t.verifier()} {
		c.refuse(command.key+"_timeout", command.timeout > runtime.MaxExecTime, fmt.Sprint("a command gets at most ", runtime.MaxExecTime))
	}
}

func (h *remoteHost) prepare(ctx context.Context, due []*cell) error {
	err := h.greet(ctx, due)
	if err == nil && h.usedBefore {
		err = h.sweep(ctx, false)
	}
	if err == nil {
		err = h.packAhead(ctx, due)
	}
	if err == nil {
		err = h.probe(ctx, due)
	}
	if isAny(err, api.ErrUnauthenticated, agent.ErrDenied, agent.ErrNotFound) {
		return fmt.Errorf("%w for this server: %w", agent.ErrInvalid, err)
	}
	return err
}

// greet does not persist at first, since the address may simply be wrong.
func (h *remoteHost) greet(ctx context.Context, due []*cell) error {
	var me api.Identity
	err := within(ctx, answerPatience, func(ctx context.Context) (err error) {
		me, err = h.server.Client.Me(ctx)
		return err
	})
	if passing(err) && !cutOff(err) {
		me, err = fetch(ctx, &h.link, h.server.Client.Me)
	}
	if err != nil {
		return err
	}
	tenant, err := fetch(ctx, &h.link, h.server.Client.Tenant)
	switch {
	case err != nil:
		return err
	case !me.Role.Includes(api.Admin):
		return agent.Errorf(agent.ErrDenied, "a run uploads files and deletes sessions, which needs an admin's token, and this one's role is %.40q", me.Role)
	case tenant.Simulated && !h.fleet.simulated:
		return agent.Errorf(agent.ErrInvalid, "the server runs the simulator, so the run needs --simulate")
	case !tenant.Simulated && h.fleet.simulated:
		return agent.Errorf(agent.ErrInvalid, "--simulate needs a server that runs the simulator, and this one would call a real model")
	}
	for _, c := range due {
		if profile := h.fleet.profile(c.variant); profile != "" && !slices.Contains(tenant.Profiles, profile) {
			return agent.Errorf(agent.ErrInvalid, "the server has no profile %.100q%s", profile, suggest.Hint(profile, tenant.Profiles))
		}
	}
	// A trial beyond a quota would only wait, with its clock running.
	for _, most := range []int{tenant.Quota.LiveProcesses, tenant.Quota.Sessions} {
		h.plan.Parallel = min(h.plan.Parallel, cmp.Or(most, MaxParallel))
	}
	return nil
}

// packAhead finds what cannot be sent. Of a repository's commits, which may be
// hundreds, it takes the first, and leaves the others to their trials.
func (h *remoteHost) packAhead(ctx context.Context, due []*cell) error {
	seen := map[source]bool{}
	for _, c := range due {
		t := h.fleet.under(c.variant, *c.task)
		var sources []source
		if t.Spec.Workspace != "" {
			sources = append(sources, sourceOf(t.Spec, c.commit))
		}
		for _, command := range []command{t.setup(), t.verifier()} {
			if command.line != "" && command.dir != "" {
				sources = append(sources, source{dir: realPath(command.dir)})
			}
		}
		for _, from := range sources {
			kind := source{from.dir, min(from.commit, "0"), from.isolation} // any commit, or none
			if !seen[kind] {
				if _, err := h.packs.get(ctx, from); err != nil {
					return fmt.Errorf("task %s: %w", t.ID, err)
				}
			}
			seen[kind] = true
		}
	}
	return nil
}

// probe makes a session for each distinct set of what the server may refuse. It
// starts each profile's CLI once, and runs a command if any task has one.
func (h *remoteHost) probe(ctx context.Context, due []*cell) error {
	commands := slices.ContainsFunc(due, func(c *cell) bool { return c.task.Setup+c.task.Verify != "" })
	probed, woken := map[string]bool{}, map[string]bool{}
	for _, c := range due {
		own, profile := h.fleet.under(c.variant, *c.task).Spec, h.fleet.profile(c.variant)
		spec := probeSpec
		spec.Skills, spec.Tools = own.Skills, own.Tools
		spec.Policy = agent.Policy{AllowSetup: own.Policy.AllowSetup, EnableTools: own.Policy.EnableTools, Commands: own.Policy.Commands}
		key := digest([]any{spec, profile})
		if probed[key] {
			continue
		}
		s, err := h.start(ctx, c.variant, spec)
		if err != nil {
			return fmt.Errorf("task %s: %w", c.task.ID, err)
		}
		if commands {
			if _, err = s.exec(ctx, agent.Exec{Line: "true"}, time.Minute); errors.Is(err, client.ErrOutcomeUnknown) {
				err = nil // it was not refused
			}
		}
		if err == nil && !woken[profile] {
			err = tryOut(ctx, due, func(ctx context.Context) error { return h.wake(ctx, s) })
		}
		if err := cmp.Or(err, s.discard(context.WithoutCancel(ctx))); err != nil {
			return err
		}
		probed[key], woken[profile], commands = true, true, false
	}
	return nil
}
