package session

import (
	"cmp"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/codec"
)

const (
	// maxOpen bounds a session's requests, against a CLI that floods them.
	maxOpen    = 256
	maxSummary = 300
)

// announce keeps the full arguments, which the request itself lacks.
func (m *machine) announce(hook agent.HookPermissionRequest) {
	a := m.attempt()
	m.Turn.Reached = true
	a.Announced = append(a.Announced[max(0, len(a.Announced)-maxOpen):], m.env.Describe(hook))
}

// callOf pairs a request with its announcement. A tool's second question, asked
// while it runs, has none and is judged by what it shows.
func (m *machine) callOf(request agent.PermissionRequested) agent.ToolCall {
	shown := m.env.Describe(agent.HookPermissionRequest{
		Tool: request.Tool, Command: request.Context.Command, Path: request.Context.Path, Args: codec.MustMarshal(request.Context),
	})
	a := m.attempt()
	if a == nil {
		return shown
	}
	// The CLI names some tools by a relative of theirs, so the name cannot be compared.
	i := slices.IndexFunc(a.Announced, func(call agent.ToolCall) bool { return call.Command == shown.Command || call.Forbidden != "" })
	if i < 0 {
		return shown
	}
	call := a.Announced[i]
	a.Announced = slices.Delete(a.Announced, i, i+1)
	return call
}

func (m *machine) directoryCall(request agent.DirectoryRequested) agent.ToolCall {
	return agent.ToolCall{
		Tool: "request_directory_access", Class: agent.ClassDirectory, Dir: m.Info.Workspace, Writes: []string{request.Path},
		Args: codec.MustMarshal(struct {
			Path string `json:"path"`
		}{request.Path}),
	}
}

// summary shortens a call. It cuts between words, since part of a secret would
// not be recognised as one.
func summary(call agent.ToolCall) string {
	text := cmp.Or(call.Command, strings.Join(call.Writes, ", "), string(call.Args))
	if len(text) > maxSummary {
		text = text[:strings.LastIndexAny(text[:maxSummary], " \n\",")+1] + "…"
	}
	return text
}

// widen gives the session another folder. A process cannot be let out of its
// confinement, so the turn goes on in a new one.
func (m *machine) widen(dir string) {
	if spec := &m.Info.Spec; !slices.Contains(spec.AddDirs, dir) {
		spec.AddDirs = append(slices.Clip(spec.AddDirs), dir)
	}
	m.outdate()
	m.Turn.Granted = append(m.Turn.Granted, dir)
	if a := m.attempt(); a != nil && a.Halt == "" {
		m.halt(HaltRedirect)
	}
}

// clear notes that a call may now start.
func (m *machine) clear(call agent.ToolCall, approval string) {
	a := m.attempt()
	nested := slices.ContainsFunc(a.Open, func(t OpenTool) bool { return t.ID != "" && autohand.Delegates(t.Tool) })
	a.Open = append(a.Open, OpenTool{UnknownTool: agent.UnknownTool{Tool: call.Tool, Summary: summary(call)}, Approval: approval, Nested: nested})
}

func (m *machine) toolStarted(started agent.ToolStarted) {
	record := agent.AuditRecord{Kind: agent.AuditToolStart, Tool: started.ToolName, ToolID: started.ToolID}
	record.Args = m.env.Describe(agent.HookPermissionRequest{Tool: started.ToolName, Args: started.Args}).Args
	if a := m.attempt(); a != nil {
		if i := slices.IndexFunc(a.Open, func(t OpenTool) bool { return t.ID == "" && t.Tool == started.ToolName }); i >= 0 {
			a.Open[i].ID, a.Open[i].Nested = cmp.Or(started.ToolID, "unnamed"), false
			record.Approval = a.Open[i].Approval
			m.audit(record)
			m.noteAction(started.ToolName)
			return
		}
	}
	// The hook that makes tools ask has been defeated, so nothing more may run.
	record.Reason = "started without a decision"
	m.audit(record)
	m.kill(agent.Errorf(agent.ErrUngoverned, "the CLI started %.100s without asking", started.ToolName))
}

func (m *machine) toolEnded(ended agent.ToolEnded) {
	a := m.attempt()
	record := agent.AuditRecord{Kind: agent.AuditToolEnd, Tool: ended.ToolName, ToolID: ended.ToolID, Outcome: "ok"}
	if !ended.Success {
		record.Outcome = "error"
	}
	if i := slices.IndexFunc(a.Open, func(t OpenTool) bool { return t.ID == ended.ToolID }); i >= 0 {
		record.Approval = a.Open[i].Approval
		a.Open = slices.Delete(a.Open, i, i+1)
	}
	if autohand.Delegates(ended.ToolName) {
		m.Turn.Tokens.Incomplete = true
		a.Open = slices.DeleteFunc(a.Open, func(t OpenTool) bool { return t.Nested })
	}
	m.audit(record)
}
