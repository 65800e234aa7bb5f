package actors

import (
	"sync"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/supervisor"
)

// folderClaims are the users' own folders that sessions are working in. A
// session has its claim from when it wakes until it rests.
type folderClaims struct {
	mu     sync.Mutex
	claims map[string]string // by session
}

func (a *sessionActor) claimFolder() error {
	if info := &a.state.Info; !info.Spec.OwnsWorkspace() {
		return a.tenant.system.folders.claim(a.id, info.Workspace, info.Spec.Isolation == agent.Shared)
	}
	return nil
}

func (f *folderClaims) claim(session, dir string, shared bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, has := f.claims[session]; has {
		return nil
	}
	for _, other := range f.claims {
		if !shared && supervisor.Overlap(dir, other) {
			return agent.Errorf(agent.ErrConflict,
				"another session is working in %s; stop or hibernate it, or set isolation to worktree, copy or shared", dir)
		}
	}
	if f.claims == nil {
		f.claims = map[string]string{}
	}
	f.claims[session] = dir
	return nil
}

func (f *folderClaims) release(session string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.claims, session)
}
