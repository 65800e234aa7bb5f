package main

import (
	"fmt"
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
	sessions := b.start(rt.Tenant, count, agent.Spec{})
	together(count, func(i int) { must(b.prompt(sessions[i]).Wait(b.ctx)) })
	expect(must(rt.Counts(b.ctx))[agent.StateIdle] == count, "not all sessions are live")
	measure(fmt.Sprintf("%d live sessions: host threads", count), procNumber("self/status", "Threads"), "threads").atMost(49).report()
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
