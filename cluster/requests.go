package cluster

import (
	"context"
	"time"

	"github.com/drover-runtime/drover/internal/mesh"
)

// requestGrace is how long a change that is under way may hold up its session's move.
const requestGrace = 10 * time.Second

// gate is the requests that a node is answering for one session. The node's mu guards it.
type gate struct {
	requests map[*request]struct{}
	// shut means that the session is moving, so new requests wait.
	shut    bool
	changed signal
}

type request struct {
	reads bool
	end   context.CancelCauseFunc
}

func (n *node) gate(key sessionKey) *gate {
	if n.gates[key] == nil {
		n.gates[key] = &gate{requests: map[*request]struct{}{}}
	}
	return n.gates[key]
}

// gateChanged needs mu held.
func (n *node) gateChanged(key sessionKey, g *gate) {
	if g.changed.notify(); !g.shut && len(g.requests) == 0 {
		delete(n.gates, key)
	}
}

func (n *node) enter(ctx context.Context, key sessionKey, r *request) (leave func(), err error) {
	for {
		n.mu.Lock()
		g := n.gate(key)
		if !g.shut {
			g.requests[r] = struct{}{}
			n.mu.Unlock()
			return func() {
				n.mu.Lock()
				defer n.mu.Unlock()
				if _, inside := g.requests[r]; inside {
					delete(g.requests, r)
					n.gateChanged(key, g)
				}
			}, nil
		}
		changed := g.changed.next()
		n.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// shut has new requests for a session wait, and returns once those under way are
// over, or have been told to end.
func (n *node) shut(ctx context.Context, key sessionKey) {
	n.mu.Lock()
	g := n.gate(key)
	g.shut = true
	n.mu.Unlock()
	end := func(all bool) (changing int) {
		n.mu.Lock()
		defer n.mu.Unlock()
		for r := range g.requests {
			if r.reads || all {
				r.end(unavailable("session %s is moving to another node", key.id))
			} else {
				changing++
			}
		}
		return changing
	}
	defer end(true)
	ctx, cancel := context.WithTimeout(ctx, requestGrace)
	defer cancel()
	_ = g.changed.until(ctx, func() (bool, error) { return end(false) == 0, nil })
}

func (n *node) isShut(key sessionKey) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.gates[key] != nil && n.gates[key].shut
}

func (n *node) reopen(key sessionKey) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if g := n.gates[key]; g != nil {
		g.shut = false
		n.gateChanged(key, g)
	}
}

func (n *node) Serve(ctx context.Context, tenant, session string, reads bool) (context.Context, func(), error) {
	t, err := n.current()
	if err != nil {
		return nil, nil, err
	}
	ctx, end := within(ctx, t.ctx)
	leave, err := n.admit(ctx, t, sessionName{tenant, session}, &request{reads, end})
	if err != nil {
		end(nil)
		return nil, nil, err
	}
	return ctx, func() { leave(); end(nil) }, nil
}

func (n *node) admit(ctx context.Context, t *term, name sessionName, r *request) (leave func(), err error) {
	tenant, err := n.tenant(ctx, name.tenant)
	if err == nil {
		err = n.checkTenant(t, tenant)
	}
	if err != nil || name.id == "" {
		return func() {}, err
	}
	key := sessionKey{tenant, name.id}
	if leave, err = n.enter(ctx, key, r); err != nil || tenant.Store.Has(name.id) {
		return leave, err
	}
	if owner, ownerErr := n.lookUp(ctx, name); ownerErr != nil {
		err = ownerErr
	} else if err = mesh.ErrElsewhere; owner.Local {
		err = n.takeOver(ctx, t, key)
	}
	if err != nil {
		leave()
	}
	return leave, err
}
