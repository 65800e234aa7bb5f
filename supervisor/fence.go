package supervisor

import (
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// uptime is a clock that all processes share, and that nobody sets.
func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(uptimeClock, &now)
	return time.Duration(now.Nano())
}

// ExtendFence lets the trees whose Command.Fence is path live for so much longer.
func ExtendFence(path string, by time.Duration) error {
	if err := os.WriteFile(path+".new", strconv.AppendInt(nil, int64(uptime()+by), 10), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// fenceLeft returns how long a fence still stands.
func fenceLeft(path string) time.Duration {
	text, _ := os.ReadFile(path)
	deadline, _ := strconv.ParseInt(string(text), 10, 64)
	return time.Duration(deadline) - uptime()
}
