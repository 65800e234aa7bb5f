//go:build failpoints

package failpoint

import (
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
)

// Enabled is whether this build has failpoints.
const Enabled = true

var (
	armed, fatal, _ = strings.Cut(os.Getenv("DROVER_FAILPOINT"), ":")
	reached         atomic.Int64
)

// Reach does not return if this is the time to die.
func Reach(point Point) {
	if string(point) == armed && strconv.FormatInt(reached.Add(1), 10) == fatal {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}
