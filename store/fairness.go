package store

import "time"

// While another tenant is at work, one tenant's events are written at no more
// than fairRate. A commit takes as long as its bytes do, and a flood at full
// speed takes the CPUs too, so nothing less keeps the others' prompts quick.
const (
	fairRate  = 2 << 20 // bytes a second
	fairBurst = 8 * time.Millisecond
	// maxDebt keeps one huge event from holding up its own tenant for long.
	maxDebt = 250 * time.Millisecond
	// atWork is how long a tenant counts as at work after an urgent write.
	atWork = time.Minute
)

// fairness is guarded by the writer's lock.
type fairness struct {
	// recent are the last two tenants to have had an urgent write, latest first.
	recent [2]struct {
		tenant *Tenant
		at     time.Time
	}
}

func (f *fairness) noteUrgent(t *Tenant, now time.Time) {
	if f.recent[0].tenant != t {
		f.recent[1] = f.recent[0]
	}
	f.recent[0].tenant, f.recent[0].at = t, now
}

// admit reports whether a write may be committed now. Once it says no to a
// tenant, it does for the rest of that moment, which keeps its writes in order.
func (f *fairness) admit(w write, now time.Time) bool {
	t, other := w.tenant, f.recent[0]
	if other.tenant == t {
		other = f.recent[1]
	}
	if other.tenant == nil || now.Sub(other.at) > atWork {
		return true
	}
	if t.paidUntil.Before(now) {
		t.paidUntil = now
	}
	if t.paidUntil.Sub(now) > fairBurst {
		return false
	}
	t.paidUntil = t.paidUntil.Add(min(time.Duration(w.size)*time.Second/fairRate, maxDebt))
	return true
}
