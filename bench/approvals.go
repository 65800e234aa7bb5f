package main

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/policy"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/store"
)

// policyDecision judges calls that only the last of each kind of rule admits.
func policyDecision(b *bench) {
	var p agent.Policy
	for i := range 250 {
		p.Allow = append(p.Allow, fmt.Sprintf("write:src/part%d/**", i))
		p.Deny = append(p.Deny, fmt.Sprintf("read:private/%d/*.pem", i))
		p.AllowPatterns = append(p.AllowPatterns, fmt.Sprintf("make target%d *", i))
		p.DenyPatterns = append(p.DenyPatterns, fmt.Sprintf("tool%d --force", i))
	}
	workspace := b.folder()
	rules := must(policy.Compile(p, autohand.Catalog(), workspace))
	for _, request := range []agent.HookPermissionRequest{
		{Tool: "run_command", Args: []byte(`{"command": "make target249 -j4 && make target248"}`)},
		{Tool: "write_file", Args: []byte(`{"path": "src/part249/main.go"}`)},
	} {
		call, count := autohand.Home{}.Describe(request, workspace), b.size(20_000, 2000)
		took := timed(func() {
			for range count {
				expect(rules.Evaluate(call, policy.Situation{}).Action == agent.Allow, "the call was not allowed")
			}
		})
		measure("decision against 1,000 rules: "+request.Tool, microseconds(took.wall)/float64(count), "µs").atMost(50).report()
	}
}

// automaticAnswer is timed by the simulator's clock, from its request to the
// start of the tool, which the answer and so the audit record come before.
func automaticAnswer(b *bench) {
	rt := b.open(runtime.Config{})
	defer rt.Close()
	s := must(rt.Start(b.ctx, agent.Spec{}))
	const perTurn = 50
	var waits samples
	for range b.size(40, 4) {
		var asked time.Time
		for event, err := range b.prompt(s, slices.Repeat([]string{"read notes.txt"}, perTurn)...).Events(b.ctx) {
			switch must(event, err).Kind {
			case agent.PermissionRequested{}.Kind():
				asked = event.Time
			case agent.ToolStarted{}.Kind():
				waits.add(event.Time.Sub(asked))
			}
		}
	}
	expect(len(waits) == perTurn*b.size(40, 4), "only %d tools ran", len(waits))
	measure("request to audited automatic answer, p50", waits.median(), "ms").report()
	measure("request to audited automatic answer, p99", waits.percentile(99), "ms").atMost(5).report()
}

// inboxPage walks every page of a full inbox.
func inboxPage(b *bench) {
	count, dir := b.size(100_000, 10_000), b.folder()
	db := must(store.Open(dir, slog.Default()))
	var stored sync.WaitGroup
	for i := range count {
		session := fmt.Sprint("ses_", i%1000)
		approval := agent.Approval{
			ID: fmt.Sprintf("apr_%08d", i), Session: session, Kind: agent.ApprovalTool, Status: agent.ApprovalPending, CreatedAt: time.Now(),
			Call: agent.ToolCall{Tool: "run_command", Class: agent.ClassShell, Command: "go test ./...", Args: []byte(`{"command":"go test ./..."}`)},
		}
		stored.Add(1)
		db.Tenant(runtime.DefaultTenant).Submit(store.Change{Session: session, Approvals: []agent.Approval{approval}}, true, func(error) { stored.Done() })
	}
	stored.Wait()
	check(db.Close())

	rt := b.open(runtime.Config{Dir: dir})
	defer rt.Close()
	var pages samples
	var filter agent.ApprovalFilter
	for listed := 0; listed < count; {
		pages.add(timed(func() {
			page := must(rt.Approvals().List(b.ctx, filter))
			listed, filter.After = listed+len(page.Items), page.Next
		}).wall)
	}
	expect(filter.After == "", "the list did not end")
	measure(fmt.Sprintf("a page of %d approvals, p99", count), pages.percentile(99), "ms").atMost(10).report()
}

// requestDelivery is timed from the simulator's request to its approval's event.
func requestDelivery(b *bench) {
	rt := b.open(runtime.Config{})
	defer rt.Close()
	s := must(rt.Start(b.ctx, agent.Spec{}))
	var waits samples
	var asked time.Time
	for event, err := range b.prompt(s, slices.Repeat([]string{"run true"}, b.size(200, 20))...).Events(b.ctx) {
		switch payload := must(event, err).Payload().(type) {
		case agent.PermissionRequested:
			asked = event.Time
		case agent.ApprovalRequested:
			waits.add(time.Since(asked))
			must(rt.Approvals().Decide(b.ctx, payload.Approval.ID, agent.Decision{Action: agent.Deny}))
		}
	}
	measure("an approval request: pipe to subscriber, p50", waits.median(), "ms").atMost(2).report()
}
