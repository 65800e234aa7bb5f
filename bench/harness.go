package main

import (
	"context"
	"fmt"
	"os"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/runtime"
)

// bench is what a benchmark runs with. Any error ends the run.
type bench struct {
	ctx   context.Context
	quick bool
	peer  string
	root  string
}

func runHere(each benchmark, b *bench, profile string) {
	b.ctx, b.root = context.Background(), must(os.MkdirTemp("", "drover-bench-"))
	defer os.RemoveAll(b.root)
	if profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(profile))))
		defer pprof.StopCPUProfile()
	}
	each.run(b)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func expect(holds bool, format string, args ...any) {
	if !holds {
		panic(fmt.Sprintf(format, args...))
	}
}

// size picks the full or the quick size of a load.
func (b *bench) size(full, quick int) int {
	if b.quick {
		return quick
	}
	return full
}

func (b *bench) folder() string { return must(os.MkdirTemp(b.root, "")) }

// open returns a runtime, by default on the simulator in a new directory.
func (b *bench) open(config runtime.Config) *runtime.Runtime {
	if config.Dir == "" {
		config.Dir = b.folder()
	}
	if config.CLI.Path == "" {
		config.CLI = agenttest.Simulator()
	}
	return must(runtime.Open(b.ctx, config))
}

// withRealCLI runs use on the real CLI with the scripted model, if there is one.
func withRealCLI(use func(agent.CLI)) {
	path := os.Getenv("AUTOHAND_CLI")
	if path == "" {
		fmt.Fprintln(os.Stderr, "bench: set AUTOHAND_CLI to measure the real CLI too")
		return
	}
	model := must(agenttest.NewModel())
	defer model.Close()
	use(model.Drive(agent.CLI{Path: path}))
}

// together runs work n times at once.
func together(n int, work func(i int)) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { work(i) })
	}
	group.Wait()
}

func (b *bench) start(tenant *runtime.Tenant, n int, spec agent.Spec) []*runtime.Session {
	sessions := make([]*runtime.Session, n)
	together(n, func(i int) { sessions[i] = must(tenant.Start(b.ctx, spec)) })
	return sessions
}

func (b *bench) prompt(s *runtime.Session, steps ...string) *runtime.Turn {
	return must(s.Prompt(b.ctx, "Go on."+agenttest.Script(steps...)))
}

// cpuTime is what this process has used, without its children.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// cost is the time that some work took.
type cost struct{ wall, cpu time.Duration }

func timed(work func()) cost {
	began, cpu := time.Now(), cpuTime()
	work()
	return cost{time.Since(began), cpuTime() - cpu}
}

// procNumber reads a field of a file under Linux's /proc.
func procNumber(path, field string) (n float64) {
	_, rest, found := strings.Cut(string(must(os.ReadFile("/proc/"+path))), "\n"+field+":")
	expect(found, "%s has no %s", path, field)
	must(fmt.Sscan(rest, &n))
	return n
}

// samples are repeated measures of one thing.
type samples []float64

func (s *samples) add(d time.Duration) { *s = append(*s, milliseconds(d)) }

func (s samples) percentile(p int) float64 { return slices.Sorted(slices.Values(s))[(len(s)-1)*p/100] }

func (s samples) median() float64 { return s.percentile(50) }

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
