package fleet

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPaceHalvesOnceAWaitAndRecovers(t *testing.T) {
	p, began := pace{now: 8, most: 8}, time.Now()
	at := func(second time.Duration) time.Time { return began.Add(second * time.Second) }
	p.throttled(at(0), at(10))
	p.throttled(at(1), at(12))
	p.unhindered(at(2))
	assert.Equal(t, 4, p.parallel())
	for _, second := range []time.Duration{20, 40, 60} {
		p.throttled(at(second), at(second+10))
	}
	assert.Equal(t, 1, p.parallel())
	for want := 2; want < 12; want++ {
		p.unhindered(at(80))
		assert.Equal(t, min(want, 8), p.parallel())
	}
}

func TestSchedule(t *testing.T) {
	// The bubble's clock is not real; each piece of work takes an hour on it.
	startHours := func(parallel int, limit time.Duration, folders ...string) (hours, unstarted []int) {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			began := time.Now()
			hours = make([]int, len(folders))
			unstarted = schedule(ctx, folders, func() int { return parallel }, func(i int) {
				hours[i] = int(time.Since(began).Hours())
				<-time.After(time.Hour)
			})
		})
		return hours, unstarted
	}
	const day = 24 * time.Hour
	hours, _ := startHours(2, day, "", "", "", "", "")
	assert.Equal(t, []int{0, 0, 1, 1, 2}, hours, "at most parallel at once")
	hours, _ = startHours(2, day, "/a", "/a", "/a", "/ab", "")
	assert.Equal(t, []int{0, 1, 2, 0, 1}, hours, "waiting for a folder takes no slot")
	hours, _ = startHours(9, day, "/a/x", "/a", "/a/y", "/a/z")
	assert.Equal(t, []int{0, 1, 2, 2}, hours, "nested folders keep their order")
	_, unstarted := startHours(1, 90*time.Minute, "", "", "", "")
	assert.Equal(t, []int{2, 3}, unstarted)
}
