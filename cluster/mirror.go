package cluster

import (
	"context"
	"maps"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// mirror is a node's copy of the shared keys, which a watch keeps up to date.
type mirror struct {
	// revision is that of the last change that is here, and has been acted on.
	revision atomic.Int64
	changed  signal

	mu     sync.RWMutex
	groups map[string]*group
}

// group is the keys that differ only after their last slash.
type group struct {
	entries map[string]entry
	// version grows with each change.
	version int64
}

type entry struct {
	value    []byte
	revision int64
}

// follow calls act with the groups that each change has touched, or with nil if any may have been.
func (m *mirror) follow(ctx context.Context, e *etcd, act func(touched map[string]bool)) {
	apply := func(events []*clientv3.Event, revision int64, afresh bool) {
		touched := m.apply(e.prefix, events, revision, afresh)
		if afresh {
			touched = nil
		}
		act(touched)
		m.revision.Store(revision)
		m.changed.notify()
	}
	for again := true; again; again = pause(ctx, 200*time.Millisecond) {
		all, revision, err := e.list(ctx, e.key(sharedKeys), "")
		if err != nil {
			continue // the lease's renewal reports it
		}
		events := make([]*clientv3.Event, len(all))
		for i, kv := range all {
			events[i] = &clientv3.Event{Kv: kv}
		}
		apply(events, revision, true)
		watching, stop := context.WithCancel(clientv3.WithRequireLeader(ctx))
		for response := range e.Watch(watching, e.key(sharedKeys), clientv3.WithPrefix(), clientv3.WithRev(revision+1)) {
			if events := response.Events; len(events) > 0 {
				apply(events, events[len(events)-1].Kv.ModRevision, false)
			}
		}
		stop()
	}
}

func (m *mirror) apply(prefix string, events []*clientv3.Event, revision int64, afresh bool) (touched map[string]bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if touched = map[string]bool{}; m.groups == nil {
		m.groups = map[string]*group{}
	}
	if afresh {
		for _, g := range m.groups {
			clear(g.entries)
			g.version = revision
		}
	}
	for _, event := range events {
		dir, name := path.Split(strings.TrimPrefix(string(event.Kv.Key), prefix))
		if touched[dir] = true; m.groups[dir] == nil {
			m.groups[dir] = &group{entries: map[string]entry{}}
		}
		g := m.groups[dir]
		if g.version = revision; event.Type == mvccpb.DELETE {
			delete(g.entries, name)
		} else {
			g.entries[name] = entry{event.Kv.Value, event.Kv.ModRevision}
		}
	}
	return touched
}

// await returns once a write to the shared keys is here.
func (m *mirror) await(ctx context.Context, revision int64) error {
	ctx, cancel := context.WithTimeoutCause(ctx, requestTimeout, unavailable("etcd is slow to report changes"))
	defer cancel()
	return m.changed.until(ctx, func() (bool, error) { return m.revision.Load() >= revision, nil })
}

func (m *mirror) get(dir, name string) (e entry, ok bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if g := m.groups[dir]; g != nil {
		e, ok = g.entries[name]
	}
	return e, ok
}

func (m *mirror) list(dir string) map[string]entry {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if g := m.groups[dir]; g != nil {
		return maps.Clone(g.entries)
	}
	return nil
}

func (m *mirror) version(dir string) int64 {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if g := m.groups[dir]; g != nil {
		return g.version
	}
	return 0
}

// noteChanges brings what is derived from the shared keys up to date.
func (n *node) noteChanges(touched map[string]bool) {
	if touched == nil || touched[nodeKeys] || touched[rosterKeys] {
		n.members.Store(n.callRoll())
		n.rollChanged.notify()
	}
	if touched == nil || touched[tokenKeys] {
		n.background(n.server.Recheck) // so that a revoked token's streams end at once
	}
	if touched == nil || touched[eraKeys] {
		n.endEras()
	}
}
