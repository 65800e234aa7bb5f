// Package autohand is all that is particular to the Autohand CLI: its wire
// protocol, flags, config, home folder and tools. Nothing else in Drover knows
// a wire name.
package autohand

import "github.com/drover-runtime/drover/agent"

const namespace = "autohand."

// kinds maps each notification to its event. The fields of an event are those
// of its notification in snake case.
var kinds = func() map[string]agent.Kind {
	kinds := map[string]agent.Kind{}
	for method, payload := range map[string]agent.Payload{
		"agentStart":             agent.AgentStarted{},
		"agentEnd":               agent.AgentEnded{},
		"turnStart":              agent.AgentTurnStarted{},
		"turnEnd":                agent.AgentTurnEnded{},
		"error":                  agent.AgentError{},
		"ping":                   agent.Ping{},
		"modeChange":             agent.ModeChanged{},
		"messageStart":           agent.MessageStarted{},
		"messageUpdate":          agent.MessageDelta{},
		"messageEnd":             agent.MessageEnded{},
		"toolStart":              agent.ToolStarted{},
		"toolUpdate":             agent.ToolOutput{},
		"toolEnd":                agent.ToolEnded{},
		"stepEnd":                agent.StepEnded{},
		"permissionRequest":      agent.PermissionRequested{},
		"directoryAccessRequest": agent.DirectoryRequested{},
		"changesBatchStart":      agent.ChangesStarted{},
		"changesBatchUpdate":     agent.ChangeStaged{},
		"changesBatchEnd":        agent.ChangesEnded{},
		"mcp.invokeRequest":      agent.MCPInvoked{},
		"mcp.toolsChanged":       agent.MCPToolsChanged{},
		"learn.progress":         agent.LearnProgress{},
		"autoresearch.status":    agent.ResearchStatus{},
		"automode.start":         agent.LoopStarted{},
		"automode.iteration":     agent.LoopIteration{},
		"automode.checkpoint":    agent.LoopCheckpoint{},
		"automode.pause":         agent.LoopPaused{},
		"automode.resume":        agent.LoopResumed{},
		"automode.cancel":        agent.LoopCancelled{},
		"automode.complete":      agent.LoopCompleted{},
		"automode.error":         agent.LoopFailed{},
		"hook.preTool":           agent.HookPreTool{},
		"hook.postTool":          agent.HookPostTool{},
		"hook.fileModified":      agent.HookFileModified{},
		"hook.prePrompt":         agent.HookPrePrompt{},
		"hook.postResponse":      agent.HookPostResponse{},
		"hook.sessionError":      agent.HookSessionError{},
		"hook.rateLimit":         agent.HookRateLimit{},
		"hook.stop":              agent.HookStop{},
		"hook.sessionStart":      agent.HookSessionStart{},
		"hook.sessionEnd":        agent.HookSessionEnd{},
		"hook.subagentStop":      agent.HookSubagentStop{},
		"hook.permissionRequest": agent.HookPermissionRequest{},
		"hook.notification":      agent.HookNotification{},
		"hook.contextCompacted":  agent.HookContextCompacted{},
		"hook.contextOverflow":   agent.HookContextOverflow{},
		"hook.contextWarning":    agent.HookContextWarning{},
		"hook.contextCritical":   agent.HookContextCritical{},
	} {
		kinds[namespace+method] = payload.Kind()
	}
	return kinds
}()

// isStructure reports whether a member holds the protocol's own objects, whose
// names are translated too. Anything else, such as a tool's arguments, is kept
// as it came.
func isStructure(name []byte) bool {
	switch string(name) {
	case "change", "step", "toolCalls", "toolResults", "tools":
		return true
	}
	return false
}
