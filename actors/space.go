package actors

import (
	"context"
	"syscall"
	"time"
)

// roomToStart is several times what a CLI writes as it starts.
const roomToStart = 1 << 20

// awaitSpace holds a start while the disk is full, since its failures would spend
// the session's restart budget.
func (s *System) awaitSpace(ctx context.Context) error {
	for {
		var disk syscall.Statfs_t
		if syscall.Statfs(s.config.Dir, &disk) != nil || disk.Blocks == 0 || disk.Bavail*uint64(disk.Bsize) >= roomToStart {
			return nil //nolint:nilerr // a disk that cannot be measured is not known to be full
		}
		select {
		case <-time.After(250 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
