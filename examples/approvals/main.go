// This example reviews a simulated agent's tool calls, and prints the audit log.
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

func review(approval agent.Approval) agent.Decision {
	if approval.Call.Class == agent.ClassWrite {
		return agent.Decision{Action: agent.Allow, Remember: agent.ScopeSession}
	}
	return agent.Decision{Action: agent.Deny, Advice: "Leave publishing to the release job."}
}

func main() {
	ctx, dir := runtime.WithCaller(context.Background(), "reviewer"), example.Must(os.MkdirTemp("", "drover-example-"))
	defer os.RemoveAll(dir)
	rt := example.Must(runtime.Open(ctx, runtime.Config{Dir: dir, CLI: agenttest.Simulator()}))
	defer rt.Close()

	// The default mode asks about whatever is not a read, unless a rule decides it.
	s := example.Must(rt.Start(ctx, agent.Spec{Policy: agent.Policy{DenyPatterns: []string{"rm -rf"}}}))
	turn := example.Must(s.Prompt(ctx, "Prepare the release."+agenttest.Script(
		"write NOTES.md Draft", "write NOTES.md Final", "run true && rm -fr build", "run npm publish")))
	for event, err := range turn.Events(ctx) {
		example.Check(err)
		if asked, ok := event.Payload().(agent.ApprovalRequested); ok {
			example.Must(rt.Approvals().Decide(ctx, asked.Approval.ID, review(asked.Approval)))
		}
	}

	for _, record := range example.Must(rt.Audit().List(ctx, agent.AuditFilter{Session: s.ID()})).Items {
		if record.Kind == agent.AuditDecision {
			fmt.Printf("%-5s %-11s by=%q reason=%q\n", record.Action, record.Tool, record.By, record.Reason)
		}
	}
}
