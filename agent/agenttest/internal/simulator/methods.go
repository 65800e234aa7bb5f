package simulator

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// params holds the parameters of every method.
type params struct {
	Message            string
	Images             []struct{ MimeType string }
	StopWhen           *struct{ Mode string }
	RequestID, StepID  string
	Decision           string
	Alternative        string
	Granted, Stop      bool
	BatchID, Action    string
	SelectedChangeIDs  []string
	SessionID          string
	Mode, Model, Scope string
	Enabled, Success   bool
	Result, Error      string
	Tools              []struct{ Name, Description, ServerName string }
}

// A method returns a result, an *rpcError, or a func() to run after answering.
var methods = map[string]func(*simulator, params) any{
	"prompt":                      (*simulator).prompt,
	"abort":                       func(s *simulator, _ params) any { return succeeded(s.abort()) },
	"permissionAcknowledged":      (*simulator).acknowledge,
	"directoryAccessAcknowledged": (*simulator).acknowledge,
	"permissionResponse":          (*simulator).respond,
	"directoryAccessResponse":     (*simulator).respond,
	"stepDecision":                (*simulator).respond,
	"changesDecision":             (*simulator).decideChanges,
	"getState":                    (*simulator).state,
	"getMessages":                 func(s *simulator, _ params) any { return object{"messages": s.current().snapshot()} },
	"getHistory":                  (*simulator).history,
	"getSession":                  (*simulator).details,
	"session.attach":              (*simulator).attach,
	"reset":                       (*simulator).reset,
	"yoloSet":                     func(s *simulator, _ params) any { return s.setYolo(true) }, // whatever the pattern
	"permissionModeSet":           func(s *simulator, p params) any { return s.setYolo(p.Mode == "unrestricted") },
	"modelSet":                    func(_ *simulator, p params) any { return object{"success": true, "currentModel": p.Model} },
	"yolo.set":                    func(s *simulator, _ params) any { return s.setYolo(true) },
	"planModeSet":                 func(*simulator, params) any { return succeeded(true) },
	"setContextCompact":           func(_ *simulator, p params) any { return object{"enabled": p.Enabled} },
	"getContextUsage":             (*simulator).contextUsage,
	"getToolsRegistry":            func(*simulator, params) any { return object{"tools": []object{}, "diagnostics": []object{}} },
	"mcp.invokeResponse":          (*simulator).respond,
	"mcp.listServers":             (*simulator).listServers,
	"mcp.listTools":               (*simulator).listTools,
	"mcp.setVscodeTools":          (*simulator).setEditorTools,
	"learn.recommend":             (*simulator).recommend,
	"learn.update":                (*simulator).updateSkills,
	"learn.generate":              (*simulator).generate,
}

func succeeded(ok bool) object { return object{"success": ok} }

func (s *simulator) setYolo(on bool) any {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.yolo = on
	return succeeded(true)
}

func (s *simulator) current() *saved {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.saved
}

func (s *simulator) state(params) any {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := "idle"
	if s.turn != nil {
		status = "processing"
	}
	return object{
		"status": status, "sessionId": s.wireID, "model": s.model, "workspace": s.workspace,
		"contextPercent": 94, "messageCount": len(s.saved.snapshot()),
	}
}

func (s *simulator) history(params) any {
	sessions := []object{}
	for _, id := range s.savedIDs() {
		if session, err := s.load(id); err == nil {
			sessions = append(sessions, object{"sessionId": id, "messageCount": len(session.messages), "status": "active"})
		}
	}
	return object{"sessions": sessions, "currentPage": 1, "totalPages": 1, "totalItems": len(sessions)}
}

// details makes the session that it read the current one, as the CLI does.
func (s *simulator) details(p params) any { return s.attach(p) }

func (s *simulator) attach(p params) any {
	ids := s.savedIDs()
	i := slices.IndexFunc(ids, func(id string) bool { return strings.HasPrefix(id, filepath.Base(p.SessionID)) })
	if i < 0 {
		return internalError("Session not found: %s", p.SessionID)
	}
	session, err := s.load(ids[i])
	if err != nil {
		return internalError("%v", err)
	}
	s.record.attach(session.ID)
	s.mu.Lock()
	old := s.saved
	s.saved, s.wireID = session, session.ID
	s.mu.Unlock()
	_ = os.Remove(s.registration(old.ID))
	_ = s.register(session.ID)
	s.loadSkills()
	s.notify("hook.sessionEnd", object{"reason": "exit", "duration": 0})
	s.notify("hook.sessionStart", object{"sessionType": "resume"})
	result := object{"success": true, "sessionId": session.ID, "workspaceRoot": s.workspace, "messageCount": len(session.messages)}
	if s.quirks["attach-other"] {
		result["sessionId"] = old.ID
	}
	if s.quirks["attach-short"] {
		result["messageCount"] = 0
	}
	return result
}

// reset forgets the messages, but leaves them in the saved session.
func (s *simulator) reset(params) any {
	s.abort()
	s.current().forget()
	s.greet("clear")
	return object{"sessionId": s.wireID}
}
