package supervisor

import (
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Uptime is a clock that all processes share, that nobody sets, and that on Linux
// runs while the machine is suspended.
func Uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(uptimeClock, &now)
	return time.Duration(now.Nano())
}

// SetFence lets the trees whose Command.Fence is path live until an Uptime.
func SetFence(path string, until time.Duration) error {
	if err := os.WriteFile(path+".new", strconv.AppendInt(nil, int64(until), 10), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// FenceLeft returns how long a fence still lets trees live.
func FenceLeft(path string) time.Duration {
	text, _ := os.ReadFile(path)
	deadline, _ := strconv.ParseInt(string(text), 10, 64)
	return time.Duration(deadline) - Uptime()
}

// awaitFence returns once the time is up.
func awaitFence(path string) {
	// Sleep does not count a suspended machine's time, so it is kept short.
	for left := FenceLeft(path); left > 0; left = FenceLeft(path) {
		time.Sleep(min(left, time.Second))
	}
}
