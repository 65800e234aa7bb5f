// This example gives a simulated agent a Go function to call.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/examples/internal/example"
	"github.com/drover-runtime/drover/runtime"
)

type query struct {
	ID int `json:"id" jsonschema:"the ticket's number"`
}

func main() {
	ctx, dir := context.Background(), example.Must(os.MkdirTemp("", "drover-example-"))
	defer os.RemoveAll(dir)

	lookup := runtime.NewTool("lookup", "Look up a ticket", func(_ context.Context, in query) (string, error) {
		return fmt.Sprintf("ticket %d is open", in.ID), nil
	})
	config := runtime.Config{Dir: dir, CLI: agenttest.Simulator(), Tools: []runtime.Tool{lookup}}
	spec := agent.Spec{Tools: []string{"lookup"}, Policy: agent.Policy{Allow: []string{"read", "mcp__host__lookup"}}}

	rt := example.Must(runtime.Open(ctx, config))
	defer rt.Close()
	s := example.Must(rt.Start(ctx, spec))
	turn := example.Must(s.Prompt(ctx, "Look up ticket 7."+agenttest.Script(`call mcp__host__lookup {"id": 7}`, "echo")))
	fmt.Println(example.Must(turn.Wait(ctx)).Output)
}
