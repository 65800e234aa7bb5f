package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/drover-runtime/drover/internal/lazy"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/policy"
	"github.com/drover-runtime/drover/supervisor"
)

// TenantConfig is what a tenant's sessions run with. It is never stored.
type TenantConfig struct {
	// CLI has the tenant's own config and credentials. If it is not set, the
	// tenant has the runtime's CLI, and unless it has Profiles, the runtime's too.
	CLI      agent.CLI
	Profiles map[string]agent.CLI
	// Root holds all of the tenant's folders, and relative paths start there.
	// Without one, any tenant but the default can use scratch workspaces only.
	Root string
	// Ceiling is a policy that each call must pass as well as its session's. Its
	// mode defaults to unrestricted, so that a deny list alone is a ceiling.
	Ceiling *agent.Policy
	Quota   agent.Quota
	// RemoteExec turns on Workspace.RemoteExec, whose commands pass neither a
	// policy nor the Ceiling, and see the variables of the tenant's CLI.
	RemoteExec bool
	// Secrets are masked as Config.Secrets are.
	Secrets []string
}

var tenantName = lazy.Regexp(`^[a-z0-9][a-z0-9._-]{0,62}$`)

// CheckTenantName refuses what cannot name a tenant.
func CheckTenantName(name string) error {
	if !tenantName().MatchString(name) {
		return agent.Errorf(agent.ErrInvalid, "%.80q is not a tenant's name: use up to 63 lower-case letters, digits, dots, hyphens and underscores", name)
	}
	return nil
}

// For returns a tenant by its name, asking Config.Tenants about it the first time.
func (rt *Runtime) For(ctx context.Context, name string) (*Tenant, error) {
	rt.mu.RLock()
	t := rt.tenants[name]
	rt.mu.RUnlock()
	if t != nil {
		return t, nil
	}
	return rt.load(ctx, name)
}

// Reload asks Config.Tenants about a tenant again. Its ceiling and quota hold at
// once, and the rest from each session's next start.
func (rt *Runtime) Reload(ctx context.Context, name string) error {
	_, err := rt.load(ctx, name)
	return err
}

func (rt *Runtime) load(ctx context.Context, name string) (*Tenant, error) {
	var config TenantConfig
	err := CheckTenantName(name)
	if err == nil && rt.config.Tenants != nil {
		if config, err = rt.config.Tenants(ctx, name); name == DefaultTenant && errors.Is(err, agent.ErrNotFound) {
			config, err = TenantConfig{}, nil
		}
	}
	if err != nil {
		return nil, err
	}
	settings, err := rt.settings(name, config)
	if err != nil {
		return nil, fmt.Errorf("tenant %s: %w", name, err)
	}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	for _, other := range rt.tenants {
		if root := other.Root(); other.Name() != name && root != "" && settings.Root != "" && supervisor.Overlap(root, settings.Root) {
			return nil, agent.Errorf(agent.ErrInvalid, "the root of tenant %s overlaps another tenant's", name)
		}
	}
	inner, err := rt.system.Tenant(name, settings)
	if cluster := rt.config.Custodian; err == nil && cluster != nil {
		err = cluster.Loaded(inner)
	}
	if err == nil && rt.tenants[name] == nil {
		rt.tenants[name] = &Tenant{runtime: rt, actors: inner, store: inner.Store}
	}
	return rt.tenants[name], err
}

func (rt *Runtime) settings(name string, config TenantConfig) (s actors.Settings, err error) {
	s = actors.Settings{Named: name != DefaultTenant, Quota: config.Quota, Secrets: config.Secrets, RemoteExec: config.RemoteExec}
	s.Rooted = s.Named || config.Root != ""
	if reflect.ValueOf(config.CLI).IsZero() {
		if config.CLI = rt.config.CLI; config.Profiles == nil {
			config.Profiles = rt.config.Profiles
		}
	}
	if s.Profiles, err = checkProfiles(config.CLI, config.Profiles); err != nil {
		return s, err
	}
	unwrapped := slices.ContainsFunc(slices.Collect(maps.Values(s.Profiles)), func(cli agent.CLI) bool { return len(cli.Wrapper) == 0 })
	if why := supervisor.CanConfine(); why != nil && s.Named && unwrapped && !rt.config.Confinement.Off {
		return s, agent.Errorf(agent.ErrDenied, "tenants cannot be kept apart here, because %v; use a wrapper, or turn confinement off", why)
	}
	if why := supervisor.CanLimitMemory(); why != nil && s.Quota.MemoryBytes > 0 {
		return s, agent.Errorf(agent.ErrInvalid, "a memory quota cannot be enforced here: %v", why)
	}
	if config.Root != "" {
		if s.Root, err = realPath(config.Root); err != nil {
			return s, agent.Errorf(agent.ErrBadWorkspace, "its root must be an existing folder: %v", err)
		}
		for _, public := range append([]string{rt.config.Dir}, supervisor.SystemPaths...) {
			if supervisor.Overlap(s.Root, public) {
				return s, agent.Errorf(agent.ErrBadWorkspace, "its root overlaps %s, so it cannot be kept apart; move it", public)
			}
		}
	}
	if config.Ceiling != nil {
		ceiling, err := clone(*config.Ceiling)
		ceiling.Mode = cmp.Or(ceiling.Mode, agent.ModeUnrestricted)
		_, compileErr := policy.Compile(ceiling, catalog, "/")
		if err := cmp.Or(err, compileErr); err != nil {
			return s, fmt.Errorf("its ceiling: %w", err)
		}
		s.Ceiling = &ceiling
	}
	return s, s.Quota.Validate()
}

// Tenants returns those that have data or have been asked for, by name.
func (rt *Runtime) Tenants() []*Tenant {
	rt.mu.RLock()
	defer rt.mu.RUnlock()
	return slices.SortedFunc(maps.Values(rt.tenants), func(a, b *Tenant) int { return cmp.Compare(a.Name(), b.Name()) })
}

// DeleteTenant ends a tenant's processes and removes all its data, with its audit
// log and the workspaces that Drover made. Its root is left alone.
func (rt *Runtime) DeleteTenant(ctx context.Context, name string) error {
	if err := CheckTenantName(name); err != nil {
		return err
	}
	if name == DefaultTenant {
		return agent.Errorf(agent.ErrInvalid, "the default tenant cannot be deleted")
	}
	err := rt.system.DeleteTenant(ctx, name)
	if err == nil {
		rt.mu.Lock()
		defer rt.mu.Unlock()
		if t := rt.tenants[name]; t != nil && t.actors.Err() != nil {
			delete(rt.tenants, name)
		}
	}
	return err
}

// Name returns the tenant's name.
func (t *Tenant) Name() string { return t.store.Name }

// Root returns the real path of the tenant's workspace root, if it has one.
func (t *Tenant) Root() string { return t.actors.Settings().Root }

// Quota returns the tenant's quota.
func (t *Tenant) Quota() agent.Quota { return t.actors.Settings().Quota }

// Profiles returns the names that a Spec's Profile can have, besides none.
func (t *Tenant) Profiles() []string {
	return slices.Sorted(maps.Keys(t.actors.Settings().Profiles))[1:]
}

// Usage sums up the tenant's turns by day, from the day of since.
func (t *Tenant) Usage(ctx context.Context, since time.Time) ([]agent.Usage, error) {
	if cluster := t.runtime.config.Custodian; cluster != nil {
		return cluster.Usage(ctx, t.actors, since)
	}
	return t.store.Usage(since)
}

type remoteKey struct{}

// AsRemote marks calls as made for someone who is not trusted with the host.
// They cannot name a path outside the tenant's root, an MCP server, a skill's
// path or another Autohand home, nor trust a workspace or run an Exec.
func AsRemote(ctx context.Context) context.Context { return context.WithValue(ctx, remoteKey{}, true) }

func isRemote(ctx context.Context) bool { return ctx.Value(remoteKey{}) != nil }

// localOnly refuses a remote caller, if it uses the thing named.
func localOnly(ctx context.Context, used bool, what string) error {
	if used && isRemote(ctx) {
		return agent.Errorf(agent.ErrDenied, "a remote caller cannot use %s", what)
	}
	return nil
}
