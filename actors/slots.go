package actors

import (
	"context"
	"slices"
	"sync"
)

// fairSlots is a semaphore whose waiters are served by tenant in turn, so that
// one tenant's thousand starts do not come before another's one.
type fairSlots struct {
	mu      sync.Mutex
	free    int
	order   []string // tenants with waiters
	waiters map[string][]chan struct{}
}

func newFairSlots(n int) *fairSlots {
	return &fairSlots{free: n, waiters: map[string][]chan struct{}{}}
}

// acquire returns a release that may be called more than once.
func (s *fairSlots) acquire(ctx context.Context, tenant string) (release func(), err error) {
	granted := make(chan struct{})
	s.mu.Lock()
	if len(s.waiters[tenant]) == 0 {
		s.order = append(s.order, tenant)
	}
	s.waiters[tenant] = append(s.waiters[tenant], granted)
	s.grant()
	s.mu.Unlock()

	release = sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if i := slices.Index(s.waiters[tenant], granted); i < 0 {
			s.free++
		} else if s.waiters[tenant] = slices.Delete(s.waiters[tenant], i, i+1); len(s.waiters[tenant]) == 0 {
			s.order = slices.DeleteFunc(s.order, func(name string) bool { return name == tenant })
		}
		s.grant()
	})
	select {
	case <-granted:
		return release, nil
	case <-ctx.Done():
		release()
		return nil, context.Cause(ctx)
	}
}

func (s *fairSlots) grant() {
	for ; s.free > 0 && len(s.order) > 0; s.free-- {
		tenant := s.order[0]
		close(s.waiters[tenant][0])
		s.order, s.waiters[tenant] = s.order[1:], s.waiters[tenant][1:]
		if len(s.waiters[tenant]) > 0 {
			s.order = append(s.order, tenant)
		}
	}
}
