package session

import (
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/store"
)

// Env answers the machine's questions, at once and with no side effect.
type Env interface {
	// NewID returns a unique ID that sorts after the earlier ones.
	NewID() string
	// Describe says what a tool call would do.
	Describe(agent.HookPermissionRequest) agent.ToolCall
	// Judge applies the session's policy and remembered decisions.
	Judge(call agent.ToolCall, now time.Time) agent.Verdict
	// Grant returns the remembered form of a decision on a call, without the action.
	Grant(call agent.ToolCall, scope agent.Scope) agent.Grant
	// HoldTimeout is how long a process is kept waiting for a decision.
	HoldTimeout() time.Duration
	// IdleTimeout is how long one is kept with nothing to do.
	IdleTimeout() time.Duration
	// Quota returns why the session's tenant may begin no turn, if it may not,
	// given the turns that this input has ended.
	Quota(now time.Time, ended []agent.TurnInfo) *agent.Fault
}

// Input is something that happened to a session, or that it is asked to do.
// One that returns an error has changed nothing.
type Input interface{ apply(*machine) error }

// Result is the outcome of an input.
type Result struct {
	Change store.Change
	// Effects are performed in order, after Change is committed.
	Effects []Effect
	// Err may come with a Change that puts the refusal on record.
	Err error
}

// machine is one application of an input.
type machine struct {
	*State
	env Env
	now time.Time
	out Result
	// quiet is set by inputs that usually leave the stored record as it is, and
	// cleared by whatever then changes it.
	quiet bool
}

// Apply changes the state by one input.
func (s *State) Apply(env Env, now time.Time, input Input) Result {
	m := machine{State: s, env: env, now: now}
	m.out.Change.Session = s.Info.ID
	if err := input.apply(&m); err != nil {
		return Result{Err: err}
	}
	m.advance()
	if !m.quiet {
		m.record()
	}
	m.out.Change.Offset = m.Offset
	return m.out
}

// advance does whatever the state calls for, whichever input led to it.
func (m *machine) advance() {
	m.failUnaffordable()
	m.advanceRun()
	if m.Goal == Asleep && m.hasWork() && !m.blocked() {
		m.Goal = Awake
	}
	wanted := m.Goal == Awake && !m.closing
	switch p := &m.Process; {
	case p.Phase == Down && wanted && !m.now.Before(p.RetryAt):
		m.launch()
	case p.Phase == Launching && !wanted:
		m.kill(nil)
	case p.Phase == Up && (!wanted || p.Outdated && m.attempt() == nil):
		m.end()
	case p.Phase == Up && m.attempt() == nil && !m.blocked() && !m.held && !m.paused && !m.checkpointing():
		m.dispatch()
	}
}

func (m *machine) record() {
	info := &m.Info
	info.UpdatedAt, info.Queued, info.Pending, info.Turn = m.now, len(m.Queue), m.pending(), 0
	if m.Turn != nil {
		info.Turn = m.Turn.ID
	}
	if state := m.public(); state != info.State {
		info.State = state
		m.emitFor(0, agent.StateChanged{State: state, Fault: info.Fault})
	}
	snapshot := *info
	m.out.Change.Info, m.out.Change.Private = &snapshot, codec.MustMarshal(m.State)
}

func (m *machine) turnID() agent.TurnID {
	if m.Turn == nil {
		return 0
	}
	return m.Turn.ID
}

func (m *machine) emit(payload agent.Payload) { m.emitFor(m.turnID(), payload) }

func (m *machine) emitFor(turn agent.TurnID, payload agent.Payload) {
	m.quiet = false
	m.journal(agent.Event{Turn: turn, Time: m.now, Kind: payload.Kind(), Data: codec.MustMarshal(payload)})
}

func (m *machine) journal(event agent.Event) {
	m.Seq++
	event.Seq = m.Seq
	m.out.Change.Events = append(m.out.Change.Events, event)
}

func (m *machine) do(effect Effect) {
	m.quiet = false
	m.out.Effects = append(m.out.Effects, effect)
}

func (m *machine) audit(record agent.AuditRecord) {
	record.Time, record.Tenant, record.Session = m.now, m.Info.Tenant, m.Info.ID
	if record.Turn == 0 {
		record.Turn = m.turnID()
	}
	m.out.Change.Audit = append(m.out.Change.Audit, record)
}
