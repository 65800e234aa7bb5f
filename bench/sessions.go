package main

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/runtime"
)

// liveSessions holds many simulated CLIs at once, each of which has had a turn.
func liveSessions(b *bench) {
	count := b.size(1000, 100)
	rt := b.open(runtime.Config{MaxLive: count})
	defer rt.Close()
	before := settledMemory()
	sessions := b.start(rt.Tenant, count, agent.Spec{})
	together(count, func(i int) { must(b.prompt(sessions[i]).Wait(b.ctx)) })
	expect(must(rt.Counts(b.ctx))[agent.StateIdle] == count, "not all sessions are live")
	measure(fmt.Sprintf("%d live sessions: host threads", count), procNumber("self/status", "Threads"), "threads").atMost(49).report()
	measure(fmt.Sprintf("%d live sessions: host memory each", count), (settledMemory()-before)*1e6/1024/float64(count), "KiB").atMost(64).report()
	idle := timed(func() { time.Sleep(time.Duration(b.size(5, 1)) * time.Second) })
	measure(fmt.Sprintf("%d live sessions: idle host CPU", count), 100*idle.cpu.Seconds()/idle.wall.Seconds(), "% of a core").atMost(0.1).report()
}

// adoption restarts the host under live sessions, until each answers a call.
func adoption(b *bench) {
	count := b.size(500, 50)
	config := runtime.Config{Dir: b.folder(), MaxLive: count, KeepFor: time.Minute}
	rt := b.open(config)
	sessions := b.start(rt.Tenant, count, agent.Spec{})
	together(count, func(i int) { must(b.prompt(sessions[i], "flood 3000 100").Wait(b.ctx)) })
	keepers, private := make([]int, count), 0.0
	for i, s := range sessions {
		keepers[i] = b.keeperOf(s)
	}
	check(rt.Detach())
	took := timed(func() {
		rt = b.open(config)
		together(count, func(i int) {
			sessions[i] = must(rt.Get(b.ctx, sessions[i].ID()))
			must(sessions[i].Inspect().Raw(b.ctx, "getState", nil))
		})
	})
	defer rt.Close()
	for i, s := range sessions {
		expect(b.keeperOf(s) == keepers[i], "a session was restarted, not adopted")
		rollup := fmt.Sprint(keepers[i], "/smaps_rollup")
		private += procNumber(rollup, "Private_Dirty") + procNumber(rollup, "Private_Clean")
	}
	measure(fmt.Sprintf("adopting %d live sessions", count), milliseconds(took.wall), "ms").atMost(2000).report()
	measure("a keeper's private memory", private*1024/1e6/float64(count), "MB").atMost(6).report()
}

// warmStarts compares spares with cold starts, on the real CLI.
func warmStarts(b *bench) {
	withRealCLI(func(cli agent.CLI) {
		cold, warm := b.open(runtime.Config{CLI: cli}), b.open(runtime.Config{CLI: cli, WarmPool: 1})
		defer cold.Close()
		defer warm.Close()
		project := b.folder()
		check(os.WriteFile(project+"/AGENTS.md", []byte("Be brief.\n"), 0o600))
		for _, spec := range []agent.Spec{{Name: "a scratch folder"}, {Name: "a copy", Workspace: project, Isolation: agent.Copy}} {
			var colds, warms samples
			for range b.size(9, 1) {
				check(warm.Warm(b.ctx, spec))
				b.timeStart(&colds, cold, spec)
				b.timeStart(&warms, warm, spec)
			}
			measure("cold start in "+spec.Name+", real CLI", colds.median(), "ms").beside("a warm start", warms.median()).atLeast(10).report()
		}
		check(warm.Close())

		var takeovers, restarts samples
		for range b.size(9, 1) {
			s := must(cold.Start(b.ctx, agent.Spec{Recovery: agent.Recovery{Standby: true}}))
			must(b.prompt(s).Wait(b.ctx))
			restarts.add(b.bareStartAndAttach(cli)) // by its end the standby is up too
			takeovers.add(b.killToReady(s))
			check(s.Discard(b.ctx))
		}
		measure("bare start and attach, real CLI", restarts.median(), "ms").beside("kill to ready with a standby", takeovers.median()).atLeast(5).report()
	})
}

func (b *bench) timeStart(times *samples, rt *runtime.Runtime, spec agent.Spec) {
	var s *runtime.Session
	times.add(timed(func() { s = must(rt.Start(b.ctx, spec)) }).wall)
	check(s.Discard(b.ctx))
}

// restart compares the time from SIGKILL to ready with a start and an attach
// that nothing supervises.
func restart(b *bench) {
	b.restart("simulator", agenttest.Simulator()).report()
	withRealCLI(func(cli agent.CLI) { b.restart("real CLI", cli).atMost(1.2).report() })
}

func (b *bench) restart(name string, cli agent.CLI) result {
	rt := b.open(runtime.Config{CLI: cli})
	defer rt.Close()
	var ours, baseline samples
	for range b.size(9, 1) {
		s := must(rt.Start(b.ctx, agent.Spec{}))
		must(b.prompt(s).Wait(b.ctx))
		ours.add(b.killToReady(s))
		check(s.Discard(b.ctx))
		baseline.add(b.bareStartAndAttach(cli))
	}
	return measure("kill to ready, "+name, ours.median(), "ms").beside("a bare start and attach", baseline.median())
}

func (b *bench) killToReady(s *runtime.Session) time.Duration {
	latest, pid := must(s.Latest(b.ctx)), must(s.Info(b.ctx)).PID
	return timed(func() {
		check(syscall.Kill(pid, syscall.SIGKILL))
		for event, err := range s.Events(b.ctx, runtime.After(latest)) {
			if ready, ok := must(event, err).Payload().(agent.ProcessReady); ok {
				expect(ready.Attached && ready.Messages > 0, "the conversation was not attached")
				return
			}
		}
	}).wall
}

func (b *bench) bareStartAndAttach(cli agent.CLI) time.Duration {
	home, workspace, skip := autohand.Home{Dir: b.folder()}, b.folder(), func([]byte) {}
	c := startBare(prepareBare(cli, home, workspace))
	c.readUntil("autohand.agentStart", skip)
	saved := must(home.FreshSavedID())
	c.call("prompt", map[string]string{"message": "Go on."})
	c.readUntil("autohand.turnEnd", skip)
	c.kill()
	command := prepareBare(cli, home, workspace)
	defer func() { c.kill() }()
	return timed(func() {
		c = startBare(command)
		c.readUntil("autohand.agentStart", skip)
		c.call("session.attach", map[string]string{"sessionId": saved})
		c.readUntil(`"result"`, skip)
	}).wall
}
