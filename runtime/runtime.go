// Package runtime supervises Autohand CLI sessions inside your program.
//
//	rt, err := runtime.Open(ctx, runtime.Config{Dir: "data"})
//	defer rt.Close()
//	s, err := rt.Start(ctx, agent.Spec{Workspace: repo})
//	turn, err := s.Prompt(ctx, "Fix the failing test")
//	for event, err := range turn.Events(ctx) { ... }
//	result, err := turn.Wait(ctx)
//
// A call that returns nil has its effect on disk. A call whose context ends may
// still take effect. Everything here is safe for concurrent use, and errors wrap
// the codes of package agent.
package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"sync"
	"time"

	"github.com/pbnjay/memory"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/custody"
	"github.com/drover-runtime/drover/internal/toolserver"
	"github.com/drover-runtime/drover/supervisor"
)

// Config sets up a Runtime. Only Dir is required.
type Config struct {
	// Dir is the data directory. One Runtime at a time can have it open.
	Dir string
	// CLI is how to run the agent. The default is "autohand" on PATH, signed in
	// as the user who runs this program.
	CLI agent.CLI
	// Profiles are other ways to run it, which a Spec picks by name.
	Profiles map[string]agent.CLI
	// Tenants gives a tenant's config by its name, or ErrNotFound to refuse it. It
	// is asked at Open for those that have data, and by For. Without it, every name
	// has the zero TenantConfig.
	Tenants     func(ctx context.Context, name string) (TenantConfig, error)
	Confinement Confinement
	// MaxLive bounds the CLIs that are alive at once. Idle ones are hibernated to
	// make room, least recently used first, and then work waits. The default is one
	// for each 160 MB of the machine's memory.
	MaxLive int
	// KeepFor lets agents outlive the host, after Detach or its death, for so long:
	// at most 30 minutes, and on Linux only. The next Open adopts them. By default
	// they end with it.
	KeepFor time.Duration
	// WarmPool is how many started CLIs each tenant keeps for each profile, so that
	// a session in a workspace that Drover makes need not wait for one. They count
	// towards MaxLive, and give way to sessions.
	WarmPool int
	// IdleTimeout is how long a CLI is kept with nothing to do. The default is 15 minutes.
	IdleTimeout time.Duration
	// Retention says which old events and audit records are dropped. By default none are.
	Retention Retention
	// Logger gets starts, crashes and outcomes, never prompts or output. The
	// default logs nothing.
	Logger *slog.Logger

	// StartSlots is how many CLIs may be starting at once. The default is twice
	// the number of CPUs.
	StartSlots int
	// StartTimeout bounds one start. The default is 2 minutes.
	StartTimeout time.Duration
	// HoldTimeout is how long a CLI is kept waiting for a decision before it is
	// hibernated, with the approval still pending. The default is 15 minutes,
	// and the most 55, since the CLI denies by itself after an hour.
	HoldTimeout time.Duration

	// Deciders answer approvals in external mode, by the name in the session's
	// policy, which may be empty.
	Deciders map[string]Decider
	// StopConditions end a turn early, by the name in its prompt's StopWhen.
	StopConditions map[string]StopWhen
	// Invoker answers the CLI's invocations of a session's EditorTools.
	Invoker func(context.Context, agent.MCPInvoked) (string, error)
	// Tools are Go functions that sessions can offer their agents.
	Tools []Tool
	// DeciderTimeout bounds one answer of a decider, a stop condition or the
	// invoker. The default is 30 seconds.
	DeciderTimeout time.Duration
	// Secrets are masked in the journal, audit and logs, as are the credentials
	// in the CLI's config and environment. Each needs at least 8 bytes.
	Secrets []string

	// Custodian is set by package cluster.
	Custodian custody.Custodian
}

// Confinement keeps each agent, where the kernel can, to its own folders and to
// reading the system's programs. docs/security.md has its limits.
type Confinement struct {
	// Off lets agents reach all that the host's user can.
	Off bool `json:"off,omitzero"`
	// Read and Write are further paths for all agents, such as a toolchain or a cache.
	Read  []string `json:"read,omitzero"`
	Write []string `json:"write,omitzero"`
	// Hide are paths within the readable ones that are kept from them.
	Hide []string `json:"hide,omitzero"`
}

func (c Confinement) resolve() (*supervisor.Confinement, error) {
	if c.Off || supervisor.CanConfine() != nil {
		return nil, nil //nolint:nilerr // a lone tenant runs unconfined, and others are refused
	}
	resolved := &supervisor.Confinement{Read: slices.Clone(c.Read), Write: slices.Clone(c.Write), Hide: slices.Clone(c.Hide)}
	for _, paths := range [][]string{resolved.Read, resolved.Write, resolved.Hide} {
		for i, path := range paths {
			var err error
			if paths[i], err = realPath(path); err != nil {
				return nil, agent.Errorf(agent.ErrInvalid, "confinement: %v", err)
			}
		}
	}
	return resolved, nil
}

// Decider answers an approval. An error, a panic or a timeout denies it.
type Decider = func(context.Context, agent.Approval) (agent.Decision, error)

// StopWhen is asked after each round of tool calls. An error, a panic or a
// timeout stops the turn too.
type StopWhen = func(context.Context, agent.Step) (stop bool, err error)

// DefaultTenant owns the sessions that are made on the Runtime itself.
const DefaultTenant = "default"

const (
	maxHold = 55 * time.Minute
	maxKeep = 30 * time.Minute
)

// Runtime is an open data directory and the sessions in it. Its session methods
// are those of the default tenant.
type Runtime struct {
	*Tenant

	config   Config
	tools    map[string]toolserver.Tool
	system   *actors.System
	closing  sync.Once
	closeErr error

	mu      sync.RWMutex
	tenants map[string]*Tenant
}

// Open opens or creates a data directory, and takes up the turns and prompts
// that were left unfinished in it.
func Open(ctx context.Context, config Config) (*Runtime, error) {
	if err := cmp.Or(ctx.Err(), config.Retention.validate(), config.complete()); err != nil {
		return nil, err
	}
	_, err := checkProfiles(config.CLI, config.Profiles)
	confinement, confinementErr := config.Confinement.resolve()
	if err := cmp.Or(err, confinementErr); err != nil {
		return nil, err
	}
	tools := map[string]toolserver.Tool{}
	for _, each := range config.Tools {
		if _, taken := tools[each.tool.Name]; taken || each.err != nil || each.tool.Name == "" {
			return nil, cmp.Or[error](each.err, agent.Errorf(agent.ErrInvalid, "each tool needs a name of its own, and %q is not", each.tool.Name))
		}
		tools[each.tool.Name] = each.tool
	}
	system, err := actors.Start(actors.Config{
		Dir: config.Dir, Log: config.Logger, StartSlots: config.StartSlots, StartTimeout: config.StartTimeout,
		HoldTimeout: config.HoldTimeout, Deciders: config.Deciders, DeciderTimeout: config.DeciderTimeout, Secrets: config.Secrets,
		StopConditions: config.StopConditions, Invoker: config.Invoker, Tools: tools,
		KeepFor: config.KeepFor, WarmPool: config.WarmPool, MaxLive: config.MaxLive, IdleTimeout: config.IdleTimeout, Confinement: confinement,
		Custodian: config.Custodian,
	})
	if err != nil {
		return nil, err
	}
	if config.Custodian != nil {
		config.Custodian.Bind(system)
	}
	rt := &Runtime{config: config, tools: tools, system: system}
	rt.tenants = map[string]*Tenant{}
	if rt.Tenant, err = rt.load(ctx, DefaultTenant); err != nil {
		return nil, errors.Join(err, rt.Detach())
	}
	if why := supervisor.CanConfine(); why != nil && !config.Confinement.Off {
		config.Logger.Warn("agents are not confined", "why", why)
	}
	for _, stored := range system.Store().Tenants() {
		// One tenant's broken config must not keep the others from their work.
		if _, err := rt.For(ctx, stored.Name); err != nil {
			config.Logger.Error("a tenant's sessions are not taken up", "tenant", stored.Name, "error", err)
		}
	}
	rt.retain()
	return rt, nil
}

func (c *Config) complete() (err error) {
	switch {
	case c.Dir == "":
		return agent.Errorf(agent.ErrInvalid, "Config.Dir is required")
	case min(c.StartSlots, c.MaxLive, c.WarmPool) < 0 || min(c.KeepFor, c.IdleTimeout, c.StartTimeout, c.HoldTimeout, c.DeciderTimeout) < 0:
		return agent.Errorf(agent.ErrInvalid, "Config has a negative limit")
	case c.HoldTimeout > maxHold:
		return agent.Errorf(agent.ErrInvalid, "Config.HoldTimeout cannot exceed %s", maxHold)
	case c.KeepFor > maxKeep:
		return agent.Errorf(agent.ErrInvalid, "Config.KeepFor cannot exceed %s", maxKeep)
	case !supervisor.CanKeep:
		c.KeepFor = 0
	}
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.StartSlots = cmp.Or(c.StartSlots, 2*goruntime.GOMAXPROCS(0))
	c.MaxLive = cmp.Or(c.MaxLive, max(4, int(memory.TotalMemory()/160e6)))
	c.IdleTimeout = cmp.Or(c.IdleTimeout, 15*time.Minute)
	c.StartTimeout = cmp.Or(c.StartTimeout, 2*time.Minute)
	c.HoldTimeout = cmp.Or(c.HoldTimeout, 15*time.Minute)
	c.DeciderTimeout = cmp.Or(c.DeciderTimeout, 30*time.Second)
	c.Deciders, c.StopConditions = maps.Clone(c.Deciders), maps.Clone(c.StopConditions)
	if err = os.MkdirAll(c.Dir, 0o700); err == nil {
		c.Dir, err = realPath(c.Dir)
	}
	if err != nil {
		return fmt.Errorf("make the data directory: %w", err)
	}
	if _, err := os.Stat(custody.Dir(c.Dir)); err == nil && c.Custodian == nil {
		return agent.Errorf(agent.ErrConflict,
			"%s is a node of a cluster, whose other nodes may be running its sessions; serve it with --cluster, or remove %s to use it alone", c.Dir, custody.Dir(c.Dir))
	}
	return nil
}

func checkProfiles(cli agent.CLI, named map[string]agent.CLI) (map[string]agent.CLI, error) {
	profiles := map[string]agent.CLI{"": cli}
	maps.Copy(profiles, named)
	for _, profile := range profiles {
		if err := autohand.Check(profile); err != nil {
			return nil, err
		}
	}
	return profiles, nil
}

func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// Close ends every CLI and closes the store. Turns under way and queued prompts
// go on when the directory is next opened. It may be called more than once.
func (rt *Runtime) Close() error { return rt.close(false) }

// Detach is Close that leaves the CLIs running, for the next Open to adopt. It
// ends those that were started without Config.KeepFor.
func (rt *Runtime) Detach() error { return rt.close(true) }

func (rt *Runtime) close(leave bool) error {
	rt.closing.Do(func() { rt.closeErr = rt.system.Close(leave) })
	return rt.closeErr
}

// Err returns ErrStorage while the store cannot be written, as on a full disk.
func (rt *Runtime) Err() error { return rt.system.Store().Err() }

type callerKey struct{}

// WithCaller names who is acting, for the audit log.
func WithCaller(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, callerKey{}, name)
}

func caller(ctx context.Context) string {
	name, _ := ctx.Value(callerKey{}).(string)
	return cmp.Or(name, "host")
}
