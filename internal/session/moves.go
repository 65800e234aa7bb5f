package session

import (
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
)

// Pause keeps a session from beginning an attempt, since it is about to move. A
// restart of the host ends that too.
type Pause struct{ On bool }

func (in Pause) apply(m *machine) error {
	m.quiet, m.paused = true, in.On
	return nil
}

// AtPause reports whether the process could be ended with no work cut short.
func (s *State) AtPause() bool { return !s.busy() && !s.held && (s.attempt() == nil || s.Evictable()) }

// Touch commits the record as it is, to say that the session's files have changed.
type Touch struct{}

func (Touch) apply(*machine) error { return nil }

// Arrive is the first input of a State from another data directory. It has no
// effects: the session is restored afterwards.
type Arrive struct {
	Cause agent.MoveCause
	// From and Node are the nodes that it has left and reached.
	From, Node string
	Workspace  string
	By         string
}

func (in Arrive) apply(m *machine) error {
	old, spec := m.Info.Workspace, &m.Info.Spec
	m.closing, m.Info.Node, m.Info.Workspace, m.Info.PID = true, in.Node, in.Workspace, 0
	m.emitFor(0, agent.SessionMoved{Cause: in.Cause, From: in.From, To: in.Node, Workspace: in.Workspace})
	m.audit(agent.AuditRecord{Kind: agent.AuditMove, By: in.By, Reason: string(in.Cause)})
	if old != in.Workspace {
		if m.Info.Branch = ""; !spec.OwnsWorkspace() {
			spec.Isolation = agent.Copy
		}
		m.relocate(old, in.Workspace)
	}
	if in.Cause == agent.MoveImported {
		m.distrust()
	}
	if m.Process.Phase != Down || m.attempt() != nil {
		why := "its node was lost"
		if in.Cause == agent.MoveImported {
			why = "it was exported while it was under way"
		}
		m.exited(agent.ProcessExited{Status: "left behind"}, why)
	}
	m.Process = Process{Generation: m.Process.Generation}
	m.restIfIdle()
	return nil
}

// distrust takes out what only another host's policy has checked, since anyone may
// have written the archive.
func (m *machine) distrust() {
	m.detachAsks()
	for i := range m.Queue {
		m.Queue[i].Tokens, m.Queue[i].ToolCalls, m.Queue[i].Interruptions = agent.Tokens{}, 0, 0
	}
	if t := m.Turn; t != nil { // what it has used so far was another host's to count
		t.Tokens, t.ToolCalls, t.Interruptions = agent.Tokens{Incomplete: true}, min(max(t.ToolCalls, 0), maxCount), min(max(t.Interruptions, 0), maxCount)
	}
	for _, ask := range m.Asks {
		if ask.Kind == agent.ApprovalDirectory {
			ask.Call.Class = agent.ClassDirectory // which has the folder checked
		}
	}
	unchecked := agent.Errorf(agent.ErrDenied, "a slash command does not survive an import; send it again")
	if m.Turn != nil && m.Turn.Command {
		m.finish(agent.TurnStatusFailed, unchecked)
	}
	for i, turn := range slices.Backward(m.Queue) {
		if turn.Command {
			m.dropQueued(i, unchecked)
		}
	}
}

// relocate has a decision hold for the same action in the new workspace.
func (m *machine) relocate(from, to string) {
	moved := func(paths []string) []string {
		paths = slices.Clone(paths)
		for i := range paths {
			paths[i] = Relocate(paths[i], from, to)
		}
		return paths
	}
	for _, ask := range m.Asks {
		call := &ask.Call
		call.Dir, call.Reads, call.Writes = Relocate(call.Dir, from, to), moved(call.Reads), moved(call.Writes)
		m.save(ask)
	}
	if t := m.Turn; t != nil {
		t.Notes = append(slices.DeleteFunc(t.Notes, func(note string) bool { return strings.HasPrefix(note, movedNote) }), movedNote+to+".")
	}
}

const movedNote = "Your workspace has been moved, with its files, and is now "

// Relocate returns where a path is once a folder has moved.
func Relocate(path, from, to string) string {
	if rest, inside := strings.CutPrefix(path, from); inside && from != "" && (rest == "" || rest[0] == '/') {
		return to + rest
	}
	return path
}
