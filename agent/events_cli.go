package agent

import "encoding/json"

// The events in this file are what the CLI said, whether or not it was true.

// AgentStarted is the CLI's greeting. Its ID is not the saved session's.
type AgentStarted struct {
	SessionID      string  `json:"session_id"`
	Model          string  `json:"model"`
	Workspace      string  `json:"workspace"`
	ContextPercent float64 `json:"context_percent,omitzero"`
}

// AgentEnded is the CLI's farewell.
type AgentEnded struct {
	SessionID string `json:"session_id"`
	Reason    string `json:"reason"`
}

// AgentTurnStarted opens one attempt at a turn.
type AgentTurnStarted struct {
	TurnID string `json:"turn_id"`
}

// AgentTurnEnded closes one attempt. TurnFinished has the true outcome and
// tokens.
type AgentTurnEnded struct {
	TurnID            string  `json:"turn_id"`
	Reason            string  `json:"reason,omitzero"`
	TokensUsed        int64   `json:"tokens_used,omitzero"`
	TokensUsageStatus string  `json:"tokens_usage_status,omitzero"`
	DurationMS        int64   `json:"duration_ms,omitzero"`
	ContextPercent    float64 `json:"context_percent,omitzero"`
}

// AgentError is a failure inside a turn.
type AgentError struct {
	Code        int    `json:"code"`
	Message     string `json:"message"`
	ErrorType   string `json:"error_type,omitzero"`
	Recoverable bool   `json:"recoverable"`
}

// Ping is a sign of life, not of progress.
type Ping struct {
	Status string `json:"status"`
	TurnID string `json:"turn_id,omitzero"`
}

// ModeChanged reports the CLI's own mode.
type ModeChanged struct {
	Mode string `json:"mode"`
}

// MessageStarted opens the agent's answer.
type MessageStarted struct {
	MessageID string `json:"message_id"`
	Role      string `json:"role"`
}

// MessageDelta is part of the answer, or all of it.
type MessageDelta struct {
	MessageID string `json:"message_id"`
	Delta     string `json:"delta"`
	Thought   string `json:"thought,omitzero"`
}

// MessageEnded holds the whole answer.
type MessageEnded struct {
	MessageID string `json:"message_id"`
	Content   string `json:"content"`
	Aborted   bool   `json:"aborted,omitzero"`
}

// ToolStarted reports that an allowed tool began.
type ToolStarted struct {
	ToolID   string          `json:"tool_id"`
	ToolName string          `json:"tool_name"`
	Args     json.RawMessage `json:"args"`
}

// ToolOutput is part of a running tool's output.
type ToolOutput struct {
	ToolID string `json:"tool_id"`
	Output string `json:"output"`
	Stream string `json:"stream"`
}

// ToolEnded holds a tool's result.
type ToolEnded struct {
	ToolID   string `json:"tool_id"`
	ToolName string `json:"tool_name"`
	Success  bool   `json:"success"`
	Output   string `json:"output,omitzero"`
	Error    string `json:"error,omitzero"`
}

// StepEnded reports one round of tool calls, and waits to be told to go on.
type StepEnded struct {
	StepID string `json:"step_id"`
	Step   Step   `json:"step"`
}

// PermissionRequested is the CLI's request to run a tool.
type PermissionRequested struct {
	RequestID   string            `json:"request_id"`
	Tool        string            `json:"tool"`
	Description string            `json:"description"`
	Context     PermissionContext `json:"context"`
	Options     []string          `json:"options,omitzero"`
}

// DirectoryRequested is the CLI's request to use another folder.
type DirectoryRequested struct {
	RequestID string `json:"request_id"`
	Path      string `json:"path"`
	Reason    string `json:"reason,omitzero"`
}

// ChangesStarted reports that the CLI began to stage file edits.
type ChangesStarted struct {
	BatchID string `json:"batch_id"`
	TurnID  string `json:"turn_id"`
}

// ChangeStaged is one edit that is not on disk yet.
type ChangeStaged struct {
	BatchID string       `json:"batch_id"`
	Change  StagedChange `json:"change"`
}

// ChangesEnded reports the end of staging.
type ChangesEnded struct {
	BatchID     string `json:"batch_id"`
	ChangeCount int    `json:"change_count"`
}

// MCPInvoked asks the host to run a tool.
type MCPInvoked struct {
	RequestID string          `json:"request_id"`
	ToolName  string          `json:"tool_name"`
	Args      json.RawMessage `json:"args,omitzero"`
	Input     json.RawMessage `json:"input,omitzero"` // in place of Args, for browser tools
}

// MCPToolsChanged lists the host's tool descriptors.
type MCPToolsChanged struct {
	Tools []MCPTool `json:"tools"`
}

// LearnProgress reports a stage of a learning call.
type LearnProgress struct {
	Status string `json:"status"`
}

// ResearchStatus reports on the CLI's auto-research command.
type ResearchStatus struct {
	Active     bool   `json:"active"`
	Iteration  int    `json:"iteration"`
	RunsLogged int    `json:"runs_logged"`
	StatusText string `json:"status_text"`
	Subcommand string `json:"subcommand,omitzero"`
}

// Unknown is a notification that Drover has no type for.
type Unknown struct {
	Method string          `json:"method"`
	Params json.RawMessage `json:"params,omitzero"`
}

// PermissionContext is the CLI's summary of a call.
type PermissionContext struct {
	Command string `json:"command,omitzero"`
	Path    string `json:"path,omitzero"`
}

// StagedChange is a file's content before and after an edit.
type StagedChange struct {
	ID              string `json:"id"`
	FilePath        string `json:"file_path"`
	ChangeType      string `json:"change_type"`
	OriginalContent string `json:"original_content"`
	ProposedContent string `json:"proposed_content"`
	Description     string `json:"description,omitzero"`
	ToolID          string `json:"tool_id,omitzero"`
	ToolName        string `json:"tool_name,omitzero"`
}

// Step is one model reply and the results of its tool calls.
type Step struct {
	StepNumber  int          `json:"step_number"`
	Thought     string       `json:"thought,omitzero"`
	ToolCalls   []StepCall   `json:"tool_calls"`
	ToolResults []StepResult `json:"tool_results"`
}

// StepCall is a tool call within a Step.
type StepCall struct {
	ID   string          `json:"id,omitzero"`
	Tool string          `json:"tool"`
	Args json.RawMessage `json:"args,omitzero"`
}

// StepResult is a tool's result within a Step.
type StepResult struct {
	Tool    string `json:"tool"`
	Success bool   `json:"success"`
	Output  string `json:"output,omitzero"`
	Error   string `json:"error,omitzero"`
}

// MCPTool is a tool of an MCP server.
type MCPTool struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	ServerName  string `json:"server_name"`
}

func (AgentStarted) Kind() Kind        { return "agent.started" }
func (AgentEnded) Kind() Kind          { return "agent.ended" }
func (AgentTurnStarted) Kind() Kind    { return "agent.turn_started" }
func (AgentTurnEnded) Kind() Kind      { return "agent.turn_ended" }
func (AgentError) Kind() Kind          { return "agent.error" }
func (Ping) Kind() Kind                { return "agent.ping" }
func (ModeChanged) Kind() Kind         { return "agent.mode_changed" }
func (MessageStarted) Kind() Kind      { return "message.started" }
func (MessageDelta) Kind() Kind        { return "message.delta" }
func (MessageEnded) Kind() Kind        { return "message.ended" }
func (ToolStarted) Kind() Kind         { return "tool.started" }
func (ToolOutput) Kind() Kind          { return "tool.output" }
func (ToolEnded) Kind() Kind           { return "tool.ended" }
func (StepEnded) Kind() Kind           { return "step.ended" }
func (PermissionRequested) Kind() Kind { return "permission.requested" }
func (DirectoryRequested) Kind() Kind  { return "directory.requested" }
func (ChangesStarted) Kind() Kind      { return "changes.started" }
func (ChangeStaged) Kind() Kind        { return "changes.staged" }
func (ChangesEnded) Kind() Kind        { return "changes.ended" }
func (MCPInvoked) Kind() Kind          { return "mcp.invoked" }
func (MCPToolsChanged) Kind() Kind     { return "mcp.tools_changed" }
func (LearnProgress) Kind() Kind       { return "learn.progress" }
func (ResearchStatus) Kind() Kind      { return "agent.research_status" }
func (Unknown) Kind() Kind             { return "unknown" }

func init() {
	register[AgentStarted]()
	register[AgentEnded]()
	register[AgentTurnStarted]()
	register[AgentTurnEnded]()
	register[AgentError]()
	register[Ping]()
	register[ModeChanged]()
	register[MessageStarted]()
	register[MessageDelta]()
	register[MessageEnded]()
	register[ToolStarted]()
	register[ToolOutput]()
	register[ToolEnded]()
	register[StepEnded]()
	register[PermissionRequested]()
	register[DirectoryRequested]()
	register[ChangesStarted]()
	register[ChangeStaged]()
	register[ChangesEnded]()
	register[MCPInvoked]()
	register[MCPToolsChanged]()
	register[LearnProgress]()
	register[ResearchStatus]()
	register[Unknown]()
}
