package actors

import (
	"sync"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/session"
)

// admit checks an input against what lies beyond its session: the folder that it
// would work in, and the tenant's quotas.
func (a *sessionActor) admit(input session.Input) error {
	if _, wakes := input.(session.Waker); wakes && a.state.Settled() {
		if err := a.tenant.system.live.admit(a.tenant); err != nil && a.state.Goal != session.Awake {
			return err
		}
		if err := a.claimFolder(); err != nil {
			return err
		}
	}
	if _, queues := input.(session.Prompt); queues {
		a.queued++ // reserved, so that two sessions cannot both take the last place
		if total, limit := a.tenant.queued.Add(1), a.tenant.Settings().Quota.QueuedPrompts; limit > 0 && total > int64(limit) {
			return agent.OverQuota(5*time.Second, "the tenant already has %d prompts waiting", limit)
		}
	}
	return nil
}

// account tells the tenant and the live table how the session stands.
func (a *sessionActor) account(input session.Input) {
	a.countQueued(len(a.state.Queue))
	if a.process == nil {
		return
	}
	// One that is down still counts as leaving until its slot is released, or another would be evicted.
	phase := a.state.Process.Phase
	now := standing{a.state.Evictable(), phase == session.Ending || phase == session.Down}
	if _, asked := input.(session.Evict); asked || now != a.process.standing {
		a.process.standing = now
		a.tenant.system.live.report(a.process.slot, now.idle, now.leaving)
	}
}

type standing struct{ idle, leaving bool }

func (a *sessionActor) countQueued(n int) {
	if n != a.queued {
		a.tenant.queued.Add(int64(n - a.queued))
		a.queued = n
	}
}

const day = 24 * time.Hour

// dayTokens is what a tenant has used today. It is ahead of the store, which
// has a turn's tokens only after the next turn has been decided on.
type dayTokens struct {
	mu     sync.Mutex
	day    time.Time
	tokens int64
}

// add returns the day's total.
func (d *dayTokens) add(now time.Time, tokens int64) int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	if today := now.Truncate(day); today.After(d.day) {
		d.day, d.tokens = today, 0
	}
	d.tokens += tokens
	return d.tokens
}

func tokensOf(turns []agent.TurnInfo) (total int64) {
	for _, turn := range turns {
		if turn.Status.Done() {
			total += turn.Tokens.Total
		}
	}
	return total
}

// Quota returns a fault once the tenant has used its tokens for the day.
func (e *sessionEnv) Quota(now time.Time, ended []agent.TurnInfo) *agent.Fault {
	tenant := e.actor.tenant
	if limit := tenant.Settings().Quota.TokensPerDay; limit > 0 && tenant.today.add(now, 0)+tenant.elsewhere().Tokens+tokensOf(ended) >= limit {
		return agent.OverQuota(now.Truncate(day).Add(day).Sub(now), "the tenant has used its %d tokens for the day", limit)
	}
	return nil
}
