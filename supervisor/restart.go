package supervisor

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/drover-runtime/drover/agent"
)

// Budget is the recent crashes of one child. Store it with the child, so that
// restarting the host does not refill it.
type Budget []time.Time

// Restart is what to do about a crash, and why.
type Restart struct {
	Allowed bool
	Delay   time.Duration
	Reason  string
}

// Spend records a crash. The seed decides the jitter.
func (b *Budget) Spend(limits agent.Recovery, now time.Time, seed uint64) Restart {
	limits = limits.WithDefaults()
	*b = append(slices.DeleteFunc(*b, func(at time.Time) bool { return now.Sub(at) >= limits.Window }), now)
	crashes := len(*b)
	if crashes > limits.MaxRestarts {
		return Restart{Reason: fmt.Sprintf("crash %d within %s, and max_restarts is %d", crashes, limits.Window, max(limits.MaxRestarts, 0))}
	}
	restart := Restart{Allowed: true, Reason: fmt.Sprintf("restart %d of %d within %s", crashes, limits.MaxRestarts, limits.Window)}
	if crashes > 1 {
		restart.Delay = Backoff(limits.Backoff, limits.MaxBackoff, crashes-2, seed)
	}
	return restart
}

// Backoff returns a delay between half and all of base doubled the given
// number of times, and never above limit.
func Backoff(base, limit time.Duration, doublings int, seed uint64) time.Duration {
	delay := min(base, limit)
	for ; doublings > 0 && delay < limit; doublings-- {
		delay += min(delay, limit-delay)
	}
	jitter := rand.New(rand.NewPCG(seed, uint64(delay))).Float64()
	return delay - time.Duration(jitter*float64(delay/2))
}
