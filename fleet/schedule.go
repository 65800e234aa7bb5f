package fleet

import (
	"context"
	"maps"
	"slices"
)

// schedule calls work with the index of each folder, at most parallel at a time.
// Those whose folders overlap go one after another, in order, and take no slot
// while they wait. An empty folder overlaps nothing. Once ctx has ended, no more
// are started, and their indexes are returned.
func schedule(ctx context.Context, folders []string, parallel func() int, work func(int)) (unstarted []int) {
	running, done := map[int]string{}, make(chan int)
	full := func() bool { return len(running) >= parallel() || ctx.Err() != nil }
	var taken []string
	start := func(i int) bool {
		folder := folders[i]
		if full() || folder != "" && slices.Contains(taken, folder) {
			return false
		}
		if folder != "" {
			blocked := slices.ContainsFunc(taken, func(other string) bool { return other != "" && overlap(folder, other) })
			if taken = append(taken, folder); blocked {
				return false
			}
		}
		running[i] = folder
		go func() {
			work(i)
			done <- i
		}()
		return true
	}
	for next := 0; ; delete(running, <-done) {
		taken = slices.Collect(maps.Values(running))
		unstarted = slices.DeleteFunc(unstarted, start)
		// With nothing running and no room, the rest will never start.
		for ; next < len(folders) && (!full() || len(running) == 0); next++ {
			if !start(next) {
				unstarted = append(unstarted, next)
			}
		}
		if len(running) == 0 {
			return unstarted
		}
	}
}
