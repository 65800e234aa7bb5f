package main

import (
	"fmt"
	"os/exec"
	goruntime "runtime"
	"time"

	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/runtime"
)

// harnessTrials measures what a trial costs beyond the CLI and git, and whether
// memory grows with the number of trials.
func harnessTrials(b *bench) {
	task := fleet.Task{ID: "task", Prompt: "Go on."}
	var ours, baseline samples
	// Baselines and trials take turns, so that both meet the same load.
	last := time.Now()
	b.runTrials(&fleet.Fleet{Parallel: 1, Repeats: b.size(200, 20), Tasks: []fleet.Task{task}}, func(int) {
		ours.add(time.Since(last))
		baseline.add(b.bareTrial(task.Prompt))
		last = time.Now()
	})
	measure("a trial, from start to result on disk", ours.median(), "ms").beside("the bare simulator and git", baseline.median()).report()
	measure("a trial, beyond the simulator and git", ours.median()-baseline.median(), "ms").atMost(20).report()

	// Each trial answers with 4 KB, which would show if results were held.
	count, heaps := b.size(10_000, 200), map[int]float64{}
	task.Simulate = []string{fmt.Sprintf("say %04000d", 0)}
	b.runTrials(&fleet.Fleet{Parallel: 4, Repeats: count, Tasks: []fleet.Task{task}}, func(done int) {
		if done == count/10 || done == count*9/10 {
			var stats goruntime.MemStats
			goruntime.GC()
			goruntime.GC() // the second empties the pools
			goruntime.ReadMemStats(&stats)
			heaps[done] = float64(stats.HeapAlloc) / (1 << 20)
		}
	})
	measure(fmt.Sprintf("%d trials: heap at nine tenths", count), heaps[count*9/10], "MiB").beside("at one tenth", heaps[count/10]).atMost(1.25).report()
	measure(fmt.Sprintf("%d trials: peak resident memory", count), procNumber("self/status", "VmHWM")/1024, "MiB").report()
}

func (b *bench) runTrials(f *fleet.Fleet, finished func(done int)) {
	done := 0
	must(f.Simulated().Stream(b.ctx, fleet.Options{Runtime: runtime.Config{Dir: b.folder()}, OnProgress: func(p fleet.Progress) {
		if p.Result != nil {
			check(p.Result.Err)
			done++
			finished(done)
		}
	}}))
}

// bareTrial is a start, a turn and a patch, with no supervision, confinement or record.
func (b *bench) bareTrial(prompt string) time.Duration {
	workspace, repo, skip := b.folder(), b.folder(), func([]byte) {}
	command := prepareBare(agenttest.Simulator(), autohand.Home{Dir: b.folder()}, workspace)
	git := func(args ...string) {
		check(exec.Command("git", append([]string{"--git-dir", repo, "--work-tree", workspace}, args...)...).Run())
	}
	git("init")
	return timed(func() {
		c := startBare(command)
		c.readUntil("autohand.agentStart", skip)
		c.call("prompt", map[string]string{"message": prompt})
		c.readUntil("autohand.turnEnd", skip)
		c.kill()
		// The commands with which Drover takes a patch.
		for _, which := range []string{"--deleted", "--cached", "--others"} {
			git("ls-files", which)
		}
		git("write-tree")
		git("diff-tree", "--patch", emptyTree, emptyTree)
	}).wall
}

const emptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
