package fleet

import (
	"context"
	"slices"
)

// schedule calls work with the index of each folder, at most parallel at a time.
// Those whose folders overlap go one after another, in order, and take no slot
// while they wait. An empty folder overlaps nothing. Once ctx has ended, no more
// are started, and their indexes are returned.
func schedule(ctx context.Context, folders []string, parallel int, work func(int)) (unstarted []int) {
	for i := range folders {
		unstarted = append(unstarted, i)
	}
	running, done := map[int]string{}, make(chan int)
	for {
		var taken []string
		for _, folder := range running {
			taken = append(taken, folder)
		}
		unstarted = slices.DeleteFunc(unstarted, func(i int) bool {
			if len(running) == parallel || ctx.Err() != nil {
				return false
			}
			folder := folders[i]
			if folder != "" {
				if slices.Contains(taken, folder) {
					return false
				}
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
		})
		if len(running) == 0 {
			return unstarted
		}
		delete(running, <-done)
	}
}
