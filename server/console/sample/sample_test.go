package sample_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/drover-runtime/drover/agent"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/console/sample"
)

func TestMain(m *testing.M) { Main(m) }

func TestSampleHasApprovalsAndACrashAndIsMadeOnce(t *testing.T) {
	r := Simulated(t)
	run := func(until func() bool) {
		ctx, stop := context.WithCancel(r.Ctx)
		done := make(chan error, 1)
		go func() { done <- sample.Run(ctx, Must(r.For(ctx, runtime.DefaultTenant))) }()
		r.Until("the sample has come far enough", until)
		stop()
		assert.NoError(t, <-done)
	}
	one := func(name string) agent.SessionInfo {
		return append(Must(r.List(r.Ctx, agent.SessionFilter{Search: name})).Items, agent.SessionInfo{})[0]
	}
	pending := func() []agent.Approval { return Must(r.Approvals().List(r.Ctx, agent.ApprovalFilter{})).Items }

	run(func() bool {
		return len(pending()) == 3 && one("crash-and-recover").Restarts > 0 && one("out-of-restarts").State == agent.StateParked
	})
	var kinds []agent.ApprovalKind
	for _, approval := range pending() {
		kinds = append(kinds, approval.Kind)
	}
	assert.ElementsMatch(t, []agent.ApprovalKind{agent.ApprovalTool, agent.ApprovalTool, agent.ApprovalChanges}, kinds)

	before := len(Must(r.List(r.Ctx, agent.SessionFilter{})).Items)
	assert.NoError(t, Must(r.Get(r.Ctx, one("clean-build").ID)).Discard(r.Ctx))
	run(func() bool { return one("clean-build").State == agent.StateWaiting })
	assert.Len(t, Must(r.List(r.Ctx, agent.SessionFilter{})).Items, before)
}
