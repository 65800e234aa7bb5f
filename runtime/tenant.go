package runtime

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/store"
)

// Tenant scopes calls to one owner's sessions. Any other's ID is ErrNotFound.
type Tenant struct {
	runtime *Runtime
	actors  *actors.Tenant
	store   *store.Tenant
	// moves is held while a saved conversation changes hands.
	moves sync.Mutex
	// creating is held for the count of sessions that are being made.
	creating sync.Mutex
	unborn   int
	keys     singleflight.Group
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
	if len(filter.Search) > agent.MaxNameBytes {
		return agent.Page[agent.SessionInfo]{}, agent.Errorf(agent.ErrInvalid, "a search is at most %d bytes", agent.MaxNameBytes)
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
		case <-t.actors.Done():
			return agent.ErrClosed
		}
	}
}
