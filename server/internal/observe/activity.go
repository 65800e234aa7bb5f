package observe

import (
	"sync"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
)

// Activity is counted in slots of Grain, and kept for Memory.
const (
	Grain  = 10 * time.Second
	Memory = time.Hour
)

// activity holds only the slots in which something happened, by their start.
type activity struct {
	mu    sync.Mutex
	slots map[int64]api.Activity
}

func init() {
	on(func(f *follower, e agent.Event, _ agent.RestartScheduled) {
		f.recent.add(e.Time, api.Activity{Restarts: 1})
	})
}

func sum(a, b api.Activity) api.Activity {
	return api.Activity{Start: a.Start, Turns: a.Turns + b.Turns, Tokens: a.Tokens + b.Tokens, Restarts: a.Restarts + b.Restarts}
}

func (a *activity) add(at time.Time, more api.Activity) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.slots == nil {
		a.slots = map[int64]api.Activity{}
	}
	start := at.Truncate(Grain).Unix()
	if _, known := a.slots[start]; !known {
		for old := range a.slots {
			if at.Sub(time.Unix(old, 0)) > Memory {
				delete(a.slots, old)
			}
		}
	}
	a.slots[start] = sum(a.slots[start], more)
}

// Activity returns the tenant's last hour, oldest first, in steps that are a
// multiple of Grain. The last one is still under way.
func (o *Observer) Activity(tenant *runtime.Tenant, step time.Duration) []api.Activity {
	a := &o.follower(tenant).recent
	a.mu.Lock()
	defer a.mu.Unlock()
	steps, last := make([]api.Activity, Memory/step), time.Now().UTC().Truncate(step)
	for i := range steps {
		steps[i].Start = last.Add(-time.Duration(len(steps)-1-i) * step)
		for within := time.Duration(0); within < step; within += Grain {
			steps[i] = sum(steps[i], a.slots[steps[i].Start.Add(within).Unix()])
		}
	}
	return steps
}
