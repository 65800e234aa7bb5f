package runtime

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/suggest"
	"github.com/drover-runtime/drover/policy"
	"github.com/drover-runtime/drover/store"
)

// Tenant scopes calls to one owner's sessions. Any other's ID is ErrNotFound.
type Tenant struct {
	runtime *Runtime
	actors  *actors.Tenant
	store   *store.Tenant
	// moves is held while a saved conversation changes hands.
	moves sync.Mutex
}

// Start makes a session and waits until its CLI is ready. If the CLI cannot be
// started, the error says why and no session is left behind.
func (t *Tenant) Start(ctx context.Context, spec agent.Spec) (*Session, error) {
	s, err := t.Create(ctx, spec)
	if err != nil {
		return nil, err
	}
	if err := s.Wake(ctx); err != nil {
		if info, _ := s.Info(ctx); info.Fault != nil {
			err = info.Fault
		}
		if deleteErr := s.Discard(context.WithoutCancel(ctx)); !errors.Is(deleteErr, agent.ErrClosed) {
			err = errors.Join(err, deleteErr)
		}
		return nil, err
	}
	return s, nil
}

// Create makes a hibernated session, whose CLI starts with its first prompt.
func (t *Tenant) Create(ctx context.Context, spec agent.Spec) (*Session, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	spec, err := t.check(spec)
	if err != nil {
		return nil, err
	}
	return t.create(ctx, spec, nil)
}

// checkSettings returns a valid spec that shares nothing with the caller's.
func (t *Tenant) checkSettings(given agent.Spec) (spec agent.Spec, err error) {
	if err := given.Validate(); err != nil {
		return spec, err
	}
	if spec, err = clone(given); err != nil {
		return spec, err
	}
	profiles := t.actors.Settings().Profiles
	if _, ok := profiles[spec.Profile]; !ok {
		return spec, agent.Errorf(agent.ErrInvalid, "there is no profile %.100q%s", spec.Profile, suggest.Hint(spec.Profile, slices.Sorted(maps.Keys(profiles))))
	}
	for _, name := range spec.Tools {
		if _, ok := t.runtime.tools[name]; !ok {
			return spec, agent.Errorf(agent.ErrInvalid, "the runtime has no tool %.100q%s", name, suggest.Hint(name, slices.Sorted(maps.Keys(t.runtime.tools))))
		}
	}
	return spec, nil
}

// check is checkSettings with real paths and a checked policy.
func (t *Tenant) check(given agent.Spec) (spec agent.Spec, err error) {
	if spec, err = t.checkSettings(given); err != nil {
		return spec, err
	}
	if spec.Workspace != "" {
		if spec.Workspace, err = t.checkFolder(spec.Workspace); err != nil {
			return spec, err
		}
	}
	for i, dir := range spec.AddDirs {
		if spec.AddDirs[i], err = t.checkFolder(dir); err != nil {
			return spec, err
		}
	}
	spec.Policy, err = t.checkPolicy(spec.Policy)
	return spec, err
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

func (t *Tenant) checkFolder(dir string) (string, error) {
	path, err := realPath(dir)
	if err != nil {
		return "", agent.Errorf(agent.ErrBadWorkspace, "the workspace must be an existing folder: %v", err)
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return "", agent.Errorf(agent.ErrBadWorkspace, "the workspace must be a folder, and %s is not", dir)
	}
	if data := t.runtime.config.Dir; actors.Overlap(path, data) {
		return "", agent.Errorf(agent.ErrBadWorkspace,
			"the workspace %s overlaps the data directory %s, where an agent could read other sessions; move one of them", path, data)
	}
	return path, nil
}

var catalog = autohand.Catalog()

// checkPolicy returns the policy with its mode spelled the one way.
func (t *Tenant) checkPolicy(p agent.Policy) (agent.Policy, error) {
	if _, err := policy.Compile(p, catalog, "/"); err != nil {
		return p, err
	}
	if err := autohand.CheckCommands(p.Commands); err != nil {
		return p, err
	}
	p.Mode, _ = policy.ParseMode(p.Mode)
	if p.Mode == agent.ModeExternal && t.runtime.config.Deciders[p.Decider] == nil {
		return p, agent.Errorf(agent.ErrInvalid, "external mode needs a decider, and the runtime has none named %.100q", p.Decider)
	}
	return p, nil
}

// Get returns a session by its ID. It starts no process.
func (t *Tenant) Get(_ context.Context, id string) (*Session, error) {
	if _, err := t.store.Session(id); err != nil {
		return nil, err
	}
	return &Session{tenant: t, id: id}, nil
}

// List returns a page of sessions, oldest first.
func (t *Tenant) List(_ context.Context, filter agent.SessionFilter) (agent.Page[agent.SessionInfo], error) {
	if filter.State != "" && !slices.Contains(agent.States(), filter.State) {
		return agent.Page[agent.SessionInfo]{}, agent.Errorf(agent.ErrInvalid, "there is no state %.40q; use one of %v", filter.State, agent.States())
	}
	return t.store.Sessions(filter)
}

// Counts returns the number of sessions in each state.
func (t *Tenant) Counts(context.Context) (map[agent.State]int, error) { return t.store.Counts() }

// until reads the store after each commit to a session, until done says so.
func (t *Tenant) until(ctx context.Context, id string, done func() (bool, error)) error {
	changed, stop := t.store.Watch(id)
	defer stop()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-t.runtime.system.Done():
			return agent.ErrClosed
		}
	}
}
