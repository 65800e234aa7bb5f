package actors

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/session"
)

// liveTable bounds the CLIs that are alive. It makes room by hibernating the one
// that has been idle longest, and gives room to the tenant that has least.
type liveTable struct {
	mu       sync.Mutex
	limit    int
	count    int
	leaving  int
	idle     list.List // of *liveSlot, oldest first
	accounts map[*Tenant]*liveAccount
}

type liveAccount struct {
	count, idle, leaving int
	waiting              []*liveSlot
}

// liveSlot is one process's place.
type liveSlot struct {
	process *process
	granted chan struct{}
	held    bool
	idle    *list.Element
	leaving bool // it has been asked to hibernate
}

func (l *liveTable) account(t *Tenant) *liveAccount {
	if l.accounts == nil {
		l.accounts = map[*Tenant]*liveAccount{}
	}
	if l.accounts[t] == nil {
		l.accounts[t] = &liveAccount{}
	}
	return l.accounts[t]
}

// share is the most that a tenant may have. Without a quota, a tenant among
// others is kept from taking everything with long turns.
func (l *liveTable) share(t *Tenant) int {
	switch settings := t.Settings(); {
	case settings.Quota.LiveProcesses > 0:
		return settings.Quota.LiveProcesses
	case settings.Named:
		return max(1, l.limit*3/4)
	}
	return l.limit
}

// admit refuses to wake a session of a tenant whose quota is all at work.
func (l *liveTable) admit(t *Tenant) error {
	if quota := t.Settings().Quota.LiveProcesses; quota > 0 && l.working(t)+t.elsewhere().Working >= quota {
		return agent.OverQuota(5*time.Second, "all %d of the tenant's processes are at work", quota)
	}
	return nil
}

// working counts a tenant's processes that are at work, or wait for a place.
func (l *liveTable) working(t *Tenant) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if account := l.accounts[t]; account != nil {
		return account.count - account.idle - account.leaving + len(account.waiting)
	}
	return 0
}

// free counts the places that a new session could have without an eviction.
func (l *liveTable) free() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	free := l.limit - l.count
	for _, account := range l.accounts {
		free -= len(account.waiting)
	}
	return free
}

func (l *liveTable) evictOne(t *Tenant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if account := l.accounts[t]; account != nil && account.leaving == 0 {
		l.evict(t)
	}
}

// requestSpare gives a place that nobody wants, and is the first to be taken back.
func (l *liveTable) requestSpare(p *process) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	account := l.account(p.tenant)
	if l.count >= l.limit || account.count >= l.share(p.tenant) {
		return false
	}
	p.slot = &liveSlot{process: p, granted: make(chan struct{})}
	l.admitSlot(account, p.slot)
	l.mark(p.slot, true, false)
	l.idle.MoveToFront(p.slot.idle)
	return true
}

// request gives the process a slot in the queue, which must be released.
func (l *liveTable) request(p *process) {
	l.mu.Lock()
	defer l.mu.Unlock()
	account := l.account(p.tenant)
	p.slot = &liveSlot{process: p, granted: make(chan struct{})}
	account.waiting = append(account.waiting, p.slot)
	l.schedule()
}

// grant gives a place at once, to a process that is alive already.
func (l *liveTable) grant(slot *liveSlot) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slot.held {
		l.admitSlot(l.account(slot.process.tenant), slot)
	}
}

func (l *liveTable) admitSlot(account *liveAccount, slot *liveSlot) {
	account.stopWaiting(slot)
	slot.held = true
	account.count++
	l.count++
	close(slot.granted)
}

func (a *liveAccount) stopWaiting(slot *liveSlot) {
	if i := slices.Index(a.waiting, slot); i == 0 {
		a.waiting = a.waiting[1:]
	} else if i > 0 {
		a.waiting = slices.Delete(a.waiting, i, i+1)
	}
}

func (s *liveSlot) await(ctx context.Context) error {
	select {
	case <-s.granted:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l *liveTable) release(slot *liveSlot) {
	l.mu.Lock()
	defer l.mu.Unlock()
	account := l.account(slot.process.tenant)
	l.mark(slot, false, false)
	if slot.held {
		slot.held = false
		l.count--
		account.count--
	} else {
		account.stopWaiting(slot)
	}
	if account.count+len(account.waiting) == 0 {
		delete(l.accounts, slot.process.tenant)
	}
	l.schedule()
}

// report notes whether a process could be hibernated, or is on its way out.
func (l *liveTable) report(slot *liveSlot, idle, leaving bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slot.held {
		l.mark(slot, idle, leaving)
		l.schedule()
	}
}

func (l *liveTable) mark(slot *liveSlot, idle, leaving bool) {
	account := l.account(slot.process.tenant)
	if slot.idle != nil {
		l.idle.Remove(slot.idle)
		slot.idle = nil
		account.idle--
	}
	if slot.leaving {
		l.leaving--
		account.leaving--
	}
	if slot.leaving = leaving; leaving {
		l.leaving++
		account.leaving++
	} else if idle {
		slot.idle = l.idle.PushBack(slot)
		account.idle++
	}
}

func (l *liveTable) schedule() {
	for l.count < l.limit {
		var neediest *liveAccount
		for tenant, account := range l.accounts {
			if len(account.waiting) > 0 && account.count < l.share(tenant) && (neediest == nil || account.count < neediest.count) {
				neediest = account
			}
		}
		if neediest == nil {
			break
		}
		l.admitSlot(neediest, neediest.waiting[0])
	}
	wanted := 0
	for tenant, account := range l.accounts {
		if len(account.waiting) == 0 {
			continue
		}
		room := func() int { return l.share(tenant) - account.count + account.leaving }
		for account.idle > 0 && room() < len(account.waiting) {
			l.evict(tenant)
		}
		wanted += max(0, min(len(account.waiting), room()))
	}
	for l.idle.Len() > 0 && l.limit-l.count+l.leaving < wanted {
		l.evict(nil)
	}
}

// evict asks the oldest idle process, of a tenant or of any, to hibernate.
func (l *liveTable) evict(tenant *Tenant) {
	for element := l.idle.Front(); element != nil; element = element.Next() {
		if slot := element.Value.(*liveSlot); tenant == nil || slot.process.tenant == tenant {
			l.mark(slot, false, true)
			slot.process.dropIfSpare()
			slot.process.send(delivery{input: session.Evict{}})
			return
		}
	}
}
