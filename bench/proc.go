package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/drover-runtime/drover/runtime"
)

// hostMemory returns the megabytes that no file backs. The store's mapped pages
// belong to the kernel's cache, which gives them up on demand.
func hostMemory() float64 { return procNumber("self/status", "RssAnon") * 1024 / 1e6 }

func settledMemory() float64 {
	debug.FreeOSMemory()
	debug.FreeOSMemory() // pools are emptied by the second collection
	return hostMemory()
}

// watchMemory returns a function that gives the peak of hostMemory since.
func watchMemory() (stop func() float64) {
	peak := make(chan float64)
	go func() {
		for most, ticks := 0.0, time.Tick(20*time.Millisecond); ; {
			select {
			case <-ticks:
				most = max(most, hostMemory())
			case peak <- most:
				return
			}
		}
	}()
	return func() float64 { return <-peak }
}

func (b *bench) keeperOf(s *runtime.Session) int {
	return int(procNumber(fmt.Sprint(must(s.Info(b.ctx)).PID, "/status"), "PPid"))
}

func (b *bench) keepersCPU(sessions []*runtime.Session) (total time.Duration) {
	for _, s := range sessions {
		for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", b.keeperOf(s)))) {
			var ran time.Duration
			text, _ := os.ReadFile(path) // the thread may have ended
			_, _ = fmt.Sscan(string(text), &ran)
			total += ran
		}
	}
	return total
}
