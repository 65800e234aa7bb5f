// This example runs one turn. It uses the simulator, so it needs no account;
// leave CLI out to use the Autohand CLI on your PATH.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/runtime"
)

func main() {
	dir, err := os.MkdirTemp("", "drover-example-")
	if err == nil {
		err = run(context.Background(), dir)
		os.RemoveAll(dir)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dir string) error {
	rt, err := runtime.Open(ctx, runtime.Config{Dir: dir, CLI: agenttest.Simulator()})
	if err != nil {
		return err
	}
	defer rt.Close()
	s, err := rt.Start(ctx, agent.Spec{Policy: agent.Policy{Allow: []string{"read", "write"}}})
	if err != nil {
		return err
	}
	turn, err := s.Prompt(ctx, "Write a greeting."+agenttest.Script("write hello.txt Hello", "say I wrote hello.txt."))
	if err != nil {
		return err
	}
	for event, err := range turn.Events(ctx) {
		if err != nil {
			return err
		}
		if tool, ok := event.Payload().(agent.ToolStarted); ok {
			fmt.Println("tool:", tool.ToolName)
		}
	}
	result, err := turn.Wait(ctx)
	fmt.Printf("%s: %q (%d tokens)\n", result.Status, result.Output, result.Tokens.Total)
	return err
}
