// This example leaves a simulated agent to work by itself. Its CLI crashes in the
// second iteration, and the run still ends with one log and one diff.
package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/examples/internal/example"
	"github.com/drover-runtime/drover/runtime"
)

func main() {
	ctx, dir := context.Background(), example.Must(os.MkdirTemp("", "drover-example-"))
	defer os.RemoveAll(dir)
	rt := example.Must(runtime.Open(ctx, runtime.Config{Dir: dir, CLI: agenttest.Simulator()}))
	defer rt.Close()
	s := example.Must(rt.Start(ctx, agent.Spec{Policy: agent.Policy{Allow: []string{"read", "write"}}}))
	task := "Write the release notes." + agenttest.Script(
		`write NOTES.md Draft\n`, "say Drafted.", "crash", `write NOTES.md Final\n`, "say Checked. <promise>DONE</promise>")

	example.Must(s.Automode().Start(ctx, agent.Automode{Prompt: task, MaxIterations: 10, Budget: agent.Budget{Time: time.Hour}}))
	run := example.Must(s.Automode().Wait(ctx))
	for _, iteration := range example.Must(s.Automode().Log(ctx, run.ID, agent.Paging{})).Items {
		fmt.Printf("iteration %d: %v, %d interruption(s)\n", iteration.Number, iteration.Actions, iteration.Interruptions)
	}
	fmt.Println("run", run.Status)

	diff := example.Must(s.Workspace().Diff(ctx))
	fmt.Print(diff.Patch)
	example.Check(s.Workspace().Collected(ctx, diff.Checkpoint))
	example.Check(s.Delete(ctx))
}
