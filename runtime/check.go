package runtime

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/suggest"
	"github.com/drover-runtime/drover/policy"
	"github.com/drover-runtime/drover/supervisor"
)

// checkSettings returns a valid spec that shares nothing with the caller's.
func (t *Tenant) checkSettings(given agent.Spec) (spec agent.Spec, err error) {
	if err := given.Validate(); err != nil {
		return spec, err
	}
	if spec, err = clone(given); err != nil {
		return spec, err
	}
	if _, ok := t.actors.Settings().Profiles[spec.Profile]; !ok {
		return spec, agent.Errorf(agent.ErrInvalid, "there is no profile %.100q%s", spec.Profile, suggest.Hint(spec.Profile, t.Profiles()))
	}
	for _, name := range spec.Tools {
		if _, ok := t.runtime.tools[name]; !ok {
			return spec, agent.Errorf(agent.ErrInvalid, "the runtime has no tool %.100q%s", name, suggest.Hint(name, slices.Sorted(maps.Keys(t.runtime.tools))))
		}
	}
	return spec, nil
}

func isPath(skill string) bool { return strings.Contains(skill, "/") }

// check is checkSettings with real paths and a checked policy.
func (t *Tenant) check(ctx context.Context, given agent.Spec) (spec agent.Spec, err error) {
	err = cmp.Or(localOnly(ctx, given.TrustWorkspace, "trust_workspace"), localOnly(ctx, len(given.MCPServers) > 0, "mcp_servers"),
		localOnly(ctx, slices.ContainsFunc(given.Skills, isPath), "a skill's path"))
	if err == nil {
		spec, err = t.checkSettings(given)
	}
	if err == nil && spec.Workspace != "" {
		spec.Workspace, err = t.checkFolder(ctx, spec.Workspace)
	}
	for i := 0; err == nil && i < len(spec.AddDirs); i++ {
		spec.AddDirs[i], err = t.checkFolder(ctx, spec.AddDirs[i])
	}
	if err == nil {
		spec.Policy, err = t.checkPolicy(spec.Policy)
	}
	return spec, cmp.Or(err, t.checkCeiling(spec))
}

func clone[T any](value T) (copied T, err error) {
	data, err := codec.Marshal(value)
	if err == nil {
		err = codec.Unmarshal(data, &copied)
	}
	if err != nil {
		return copied, agent.Errorf(agent.ErrInvalid, "%v", err)
	}
	return copied, nil
}

func (t *Tenant) checkFolder(ctx context.Context, dir string) (string, error) {
	settings := t.actors.Settings()
	if settings.Root != "" && !filepath.IsAbs(dir) {
		dir = filepath.Join(settings.Root, dir)
	}
	path, err := realFolder(dir)
	if (settings.Rooted || isRemote(ctx)) && (err != nil || settings.Root == "" || !supervisor.Within(path, settings.Root)) {
		return "", actors.OutsideRoot(settings.Root)
	}
	return path, cmp.Or(err, t.actors.CheckFolder(path))
}

func realFolder(dir string) (string, error) {
	path, err := realPath(dir)
	if err != nil {
		return "", agent.Errorf(agent.ErrBadWorkspace, "the workspace must be an existing folder: %v", err)
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return "", agent.Errorf(agent.ErrBadWorkspace, "the workspace must be a folder, and %s is not", dir)
	}
	return path, nil
}

var catalog = autohand.Catalog()

// checkPolicy returns the policy with its mode spelled the one way.
func (t *Tenant) checkPolicy(p agent.Policy) (agent.Policy, error) {
	_, err := policy.Compile(p, catalog, "/")
	if err := cmp.Or(err, autohand.CheckCommands(p.Commands), t.checkCeiling(agent.Spec{Policy: p})); err != nil {
		return p, err
	}
	p.Mode, _ = policy.ParseMode(p.Mode)
	if p.Mode == agent.ModeExternal && t.runtime.config.Deciders[p.Decider] == nil {
		return p, agent.Errorf(agent.ErrInvalid, "external mode needs a decider, and the runtime has none named %.100q", p.Decider)
	}
	return p, nil
}

func (t *Tenant) checkCeiling(spec agent.Spec) error {
	if _, exceeds := t.actors.Settings().Clamp(spec); exceeds != "" {
		return agent.Errorf(agent.ErrDenied, "the tenant's ceiling does not permit that %s", exceeds)
	}
	return nil
}
