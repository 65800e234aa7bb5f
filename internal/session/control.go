package session

import (
	"maps"
	"slices"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/redact"
)

// Waker is an input that makes a dormant session need a process.
type Waker interface {
	Input
	wakes()
}

func (Prompt) wakes() {}
func (Wake) wakes()   {}

// FullSpec returns the session's spec with the credentials that Info hides.
func (s *State) FullSpec() agent.Spec {
	spec := s.Info.Spec
	spec.MCPServers = s.Servers
	return spec
}

func (m *machine) setSpec(spec agent.Spec) {
	masked := func(values map[string]string) map[string]string {
		values = maps.Clone(values)
		for name := range values {
			values[name] = redact.Mask
		}
		return values
	}
	m.Servers, spec.MCPServers = spec.MCPServers, slices.Clone(spec.MCPServers)
	for i := range spec.MCPServers {
		server := &spec.MCPServers[i]
		server.Env, server.Headers = masked(server.Env), masked(server.Headers)
	}
	m.Info.Spec = spec
}

// Configure replaces the spec, apart from its policy and workspace, which must
// be as they were.
type Configure struct {
	Spec agent.Spec
	// Restart means that only a new process takes the change.
	Restart bool
}

func (in Configure) apply(m *machine) error {
	m.setSpec(in.Spec)
	if in.Restart || m.Process.Phase == Launching {
		m.outdate()
	}
	return nil
}

// Serving reports whether the session has a process that takes calls. One that
// is outdated does until its attempt ends.
func (s *State) Serving() bool { return s.Process.Phase == Up }

func (m *machine) needIdle() error {
	if m.hasWork() || m.Run != nil || m.busy() {
		return agent.Errorf(agent.ErrConflict, "session %s is working; wait for its turns, or abort them", m.Info.ID)
	}
	return nil
}

// Hold keeps an idle session from beginning a turn, until Release. A restart of
// the host ends it too.
type Hold struct{}

func (Hold) apply(m *machine) error {
	if err := m.needIdle(); err != nil {
		return err
	}
	if m.held {
		return agent.Errorf(agent.ErrConflict, "session %s is busy with another call", m.Info.ID)
	}
	m.quiet, m.held = true, true
	return nil
}

// Release ends a Hold.
type Release struct{}

func (Release) apply(m *machine) error {
	m.quiet, m.held = !m.hasWork(), false
	m.Process.lastProgress = m.now
	return nil
}

// Learned reports a call in which the CLI used the model and wrote skills. It
// counts those tokens nowhere, and loads skills only as it starts.
type Learned struct{ Restart bool }

func (in Learned) apply(m *machine) error {
	m.Info.Tokens.Incomplete = true
	if in.Restart {
		m.outdate()
	}
	return nil
}

// Rebind makes a held session leave its conversation for a saved one in its
// home, or with no ID, for a new one. The CLI's own reset would not survive a crash.
type Rebind struct {
	SavedID  string
	Messages int
}

func (in Rebind) apply(m *machine) error {
	if m.Turn != nil {
		return m.needIdle()
	}
	m.emitFor(0, agent.ConversationChanged{From: m.Info.SavedSession, To: in.SavedID})
	m.Info.SavedSession, m.Saved = in.SavedID, agent.Progress{Messages: in.Messages}
	m.out.Change.Saved = in.SavedID
	if m.Process.Phase == Launching {
		m.kill(nil)
	}
	m.outdate()
	return nil
}

// Claim takes the decision that lets one of the host's own tools run, so that it
// runs once for each time that it was allowed.
type Claim struct{ Tool string }

func (in Claim) apply(m *machine) error {
	if a := m.attempt(); a != nil && a.Halt == "" {
		if i := slices.IndexFunc(a.Open, func(t OpenTool) bool { return t.Tool == in.Tool && !t.Claimed }); i >= 0 {
			a.Open[i].Claimed = true
			return nil
		}
	}
	return agent.Errorf(agent.ErrDenied, "no call of %s has been allowed", in.Tool)
}
