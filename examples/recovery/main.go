// This example kills a simulated CLI while its tool runs, and then restarts the
// host. The turn, and a prompt that was queued behind it, still complete.
package main

import (
	"context"
	"fmt"
	"os"
	"syscall"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/examples/internal/example"
	"github.com/drover-runtime/drover/runtime"
)

func main() {
	ctx, dir := context.Background(), example.Must(os.MkdirTemp("", "drover-example-"))
	defer os.RemoveAll(dir)
	config := runtime.Config{Dir: dir, CLI: agenttest.Simulator()}
	rt := example.Must(runtime.Open(ctx, config))
	s := example.Must(rt.Start(ctx, agent.Spec{Policy: agent.Policy{AllowPatterns: []string{"sleep *"}}}))
	first := example.Must(s.Prompt(ctx, "Run the slow job."+agenttest.Script("run sleep 600", "think 200ms", "say Checked the job.")))
	second := example.Must(s.Prompt(ctx, "Then sum up."+agenttest.Script("say All is well.")))

watch:
	for event, err := range first.Events(ctx) {
		example.Check(err)
		switch e := event.Payload().(type) {
		case agent.ToolStarted:
			example.Check(syscall.Kill(example.Must(s.Info(ctx)).PID, syscall.SIGKILL))
		case agent.TurnInterrupted:
			fmt.Println("outcome unknown:", e.UnknownTools[0].Summary)
		case agent.ProcessReady:
			fmt.Println("reattached with", e.Messages, "messages")
			break watch
		}
	}

	example.Check(rt.Close())
	rt = example.Must(runtime.Open(ctx, config))
	defer rt.Close()
	s = example.Must(rt.Get(ctx, s.ID()))
	for _, id := range []agent.TurnID{first.ID(), second.ID()} {
		fmt.Printf("turn %d: %s\n", id, example.Must(s.Turn(id).Wait(ctx)).Output)
	}
}
