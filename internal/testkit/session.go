package testkit

import (
	"path/filepath"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/runtime"
)

// Unrestricted is the policy of tests that are not about policy.
var Unrestricted = agent.Policy{Mode: agent.ModeUnrestricted}

// Agent is a session whose methods fail the test instead of returning errors.
// It stays good when the rig is reopened.
type Agent struct {
	rig *Rig
	ID  string
	// Tenant finds the session's owner in the runtime of the moment.
	Tenant func() *runtime.Tenant
}

// Agent starts a session.
func (r *Rig) Agent(spec agent.Spec) *Agent {
	r.T.Helper()
	return r.AgentOf(func() *runtime.Tenant { return r.Runtime.Tenant }, spec)
}

// AgentOf starts a session of a tenant.
func (r *Rig) AgentOf(tenant func() *runtime.Tenant, spec agent.Spec) *Agent {
	r.T.Helper()
	s, err := tenant().Start(r.Ctx, spec)
	require.NoError(r.T, err)
	return &Agent{r, s.ID(), tenant}
}

// Adopt wraps a session of the default tenant.
func (r *Rig) Adopt(s *runtime.Session) *Agent {
	return &Agent{r, s.ID(), func() *runtime.Tenant { return r.Runtime.Tenant }}
}

// Session returns the session's handle.
func (a *Agent) Session() *runtime.Session { return Must(a.Tenant().Get(a.rig.Ctx, a.ID)) }

// Info returns the session as last committed.
func (a *Agent) Info() agent.SessionInfo { return Must(a.Session().Info(a.rig.Ctx)) }

// File returns the content of a file in the workspace, or "".
func (a *Agent) File(name string) string { return Read(a.Info().Workspace, name) }

// Saved returns the folder of the session's saved conversation.
func (a *Agent) Saved() string {
	a.rig.T.Helper()
	found := Must(filepath.Glob(filepath.Join(a.rig.Config.Dir, "tenants/*/sessions/*/cli/home/.autohand/sessions", a.Info().SavedSession)))
	require.Len(a.rig.T, found, 1)
	return found[0]
}

// Begin queues a prompt with a script.
func (a *Agent) Begin(text string, steps ...string) agent.TurnID {
	a.rig.T.Helper()
	turn, err := a.Session().Prompt(a.rig.Ctx, text+agenttest.Script(steps...))
	require.NoError(a.rig.T, err)
	return turn.ID()
}

// Outcome waits for a turn to end in any way.
func (a *Agent) Outcome(turn agent.TurnID) (agent.TurnInfo, error) {
	return a.Session().Turn(turn).Wait(a.rig.Ctx)
}

// Finish waits for a turn to complete.
func (a *Agent) Finish(turn agent.TurnID) agent.TurnInfo {
	a.rig.T.Helper()
	info, err := a.Outcome(turn)
	require.NoError(a.rig.T, err)
	require.Equal(a.rig.T, agent.TurnStatusCompleted, info.Status)
	return info
}

// Run completes a turn with a script, and returns its output.
func (a *Agent) Run(steps ...string) string {
	a.rig.T.Helper()
	return a.Finish(a.Begin("Go on.", steps...)).Output
}

// Kill sends SIGKILL to the session's CLI, and waits until that is on record.
func (a *Agent) Kill() {
	a.rig.T.Helper()
	pid := a.Info().PID
	require.NotZero(a.rig.T, pid)
	require.NoError(a.rig.T, syscall.Kill(pid, syscall.SIGKILL))
	a.rig.Until("the exit is seen", func() bool { return a.Info().PID != pid })
}

// Reach waits until the session is in a state.
func (a *Agent) Reach(state agent.State) agent.SessionInfo {
	a.rig.T.Helper()
	var info agent.SessionInfo
	a.rig.Until("the session is "+string(state), func() bool { info = a.Info(); return info.State == state })
	return info
}

// Pending waits for the session's oldest pending approval.
func (a *Agent) Pending() agent.Approval {
	a.rig.T.Helper()
	var page agent.Page[agent.Approval]
	a.rig.Until("an approval is pending", func() bool {
		page = Must(a.Tenant().Approvals().List(a.rig.Ctx, agent.ApprovalFilter{Session: a.ID}))
		if info := a.Info(); len(page.Items) == 0 && info.Pending+info.Queued == 0 && info.Turn == 0 && info.State == agent.StateIdle {
			require.Fail(a.rig.T, "the session went idle without asking")
		}
		return len(page.Items) > 0
	})
	return page.Items[0]
}

// Decide answers the next approval, and returns it.
func (a *Agent) Decide(decision agent.Decision) agent.Approval {
	a.rig.T.Helper()
	approval, err := a.Tenant().Approvals().Decide(a.rig.Ctx, a.Pending().ID, decision)
	require.NoError(a.rig.T, err)
	return approval
}

// Audit returns the session's audit records of a kind.
func (a *Agent) Audit(kind agent.AuditKind) (records []agent.AuditRecord) {
	for _, record := range Must(a.Tenant().Audit().List(a.rig.Ctx, agent.AuditFilter{Session: a.ID})).Items {
		if record.Kind == kind {
			records = append(records, record)
		}
	}
	return records
}

// All returns the session's events of one type so far, and checks that the
// journal has no gap.
func All[P agent.Payload](a *Agent) (payloads []P) {
	a.rig.T.Helper()
	var last uint64
	for event, err := range a.Session().Events(a.rig.Ctx, runtime.NoFollow()) {
		require.NoError(a.rig.T, err)
		require.Equal(a.rig.T, last+1, event.Seq)
		last = event.Seq
		if payload, ok := event.Payload().(P); ok {
			payloads = append(payloads, payload)
		}
	}
	return payloads
}

// Nth waits for the session's nth event of one type, counting from 1.
func Nth[P agent.Payload](a *Agent, n int) (payload P) {
	a.rig.T.Helper()
	for event, err := range a.Session().Events(a.rig.Ctx) {
		require.NoError(a.rig.T, err, "waiting for %s", payload.Kind())
		if event.Kind == payload.Kind() {
			if n--; n == 0 {
				return event.Payload().(P)
			}
		}
	}
	return payload
}
