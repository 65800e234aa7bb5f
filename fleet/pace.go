package fleet

import (
	"sync"
	"time"
)

// pace is how many trials may run at once. A rate limit halves it, and each
// trial that met none adds one, up to the fleet's figure.
type pace struct {
	mu          sync.Mutex
	now, most   int
	halvedUntil time.Time
}

func (p *pace) parallel() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.now
}

// throttled takes the limits that come during one wait for the same limit.
func (p *pace) throttled(at, resumeAt time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if at.After(p.halvedUntil) {
		p.now, p.halvedUntil = max(p.now/2, 1), resumeAt
	}
}

func (p *pace) unhindered(at time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if at.After(p.halvedUntil) {
		p.now = min(p.now+1, p.most)
	}
}
