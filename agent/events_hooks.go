package agent

import "encoding/json"

// The events in this file are the CLI's lifecycle hooks.

// HookPreTool precedes the request for a tool.
type HookPreTool struct {
	ToolID   string          `json:"tool_id"`
	ToolName string          `json:"tool_name"`
	Args     json.RawMessage `json:"args"`
}

// HookPostTool follows a tool.
type HookPostTool struct {
	ToolID     string  `json:"tool_id"`
	ToolName   string  `json:"tool_name"`
	Success    bool    `json:"success"`
	DurationMS float64 `json:"duration"`
	Output     string  `json:"output,omitzero"`
}

// HookFileModified follows an edit.
type HookFileModified struct {
	FilePath   string `json:"file_path"`
	ChangeType string `json:"change_type"`
	ToolID     string `json:"tool_id"`
}

// HookPrePrompt precedes a prompt.
type HookPrePrompt struct {
	Instruction    string   `json:"instruction"`
	MentionedFiles []string `json:"mentioned_files"`
}

// HookPostResponse follows an answer.
type HookPostResponse struct {
	TokensUsed        int64   `json:"tokens_used"`
	TokensUsageStatus string  `json:"tokens_usage_status,omitzero"`
	ToolCallsCount    int     `json:"tool_calls_count"`
	DurationMS        float64 `json:"duration"`
}

// HookSessionError reports a failure, often with a finer code than AgentError.
type HookSessionError struct {
	Error   string          `json:"error"`
	Code    string          `json:"code,omitzero"`
	Context json.RawMessage `json:"context,omitzero"`
}

// HookRateLimit reports that the provider refused for its rate limit.
type HookRateLimit struct {
	Error        string  `json:"error"`
	Code         string  `json:"code,omitzero"`
	RetryAfterMS float64 `json:"retry_after_ms,omitzero"`
	HTTPStatus   int     `json:"http_status,omitzero"`
	Model        string  `json:"model,omitzero"`
	Provider     string  `json:"provider,omitzero"`
}

// HookStop reports that the agent stopped working.
type HookStop struct {
	TokensUsed        int64   `json:"tokens_used"`
	TokensUsageStatus string  `json:"tokens_usage_status,omitzero"`
	ToolCallsCount    int     `json:"tool_calls_count"`
	DurationMS        float64 `json:"duration"`
}

// HookSessionStart reports a start, an attach or a reset.
type HookSessionStart struct {
	SessionType string `json:"session_type"`
}

// HookSessionEnd reports that the CLI left a conversation.
type HookSessionEnd struct {
	Reason     string  `json:"reason"`
	DurationMS float64 `json:"duration"`
}

// HookSubagentStop reports that a sub-agent finished.
type HookSubagentStop struct {
	SubagentID   string  `json:"subagent_id"`
	SubagentName string  `json:"subagent_name"`
	SubagentType string  `json:"subagent_type"`
	Success      bool    `json:"success"`
	DurationMS   float64 `json:"duration"`
	Error        string  `json:"error,omitzero"`
}

// HookPermissionRequest holds the full arguments of the request that follows.
type HookPermissionRequest struct {
	Tool    string          `json:"tool"`
	Path    string          `json:"path,omitzero"`
	Command string          `json:"command,omitzero"`
	Args    json.RawMessage `json:"args,omitzero"`
}

// HookNotification is a message for the user.
type HookNotification struct {
	NotificationType string `json:"notification_type"`
	Message          string `json:"message"`
}

// HookContextCompacted reports that old messages were summarised.
type HookContextCompacted struct {
	CroppedCount int     `json:"cropped_count"`
	Summary      string  `json:"summary,omitzero"`
	UsagePercent float64 `json:"usage_percent"`
	Reason       string  `json:"reason"`
}

// HookContextOverflow reports that messages were dropped to fit the window.
type HookContextOverflow struct {
	TokensBefore int64   `json:"tokens_before"`
	TokensAfter  int64   `json:"tokens_after"`
	CroppedCount int     `json:"cropped_count"`
	UsagePercent float64 `json:"usage_percent"`
}

// HookContextWarning reports a context window that is filling up.
type HookContextWarning struct {
	UsagePercent    float64 `json:"usage_percent"`
	RemainingTokens int64   `json:"remaining_tokens"`
}

// HookContextCritical reports a context window that is nearly full.
type HookContextCritical struct {
	UsagePercent    float64 `json:"usage_percent"`
	RemainingTokens int64   `json:"remaining_tokens"`
}

func (HookPreTool) Kind() Kind           { return "hook.pre_tool" }
func (HookPostTool) Kind() Kind          { return "hook.post_tool" }
func (HookFileModified) Kind() Kind      { return "hook.file_modified" }
func (HookPrePrompt) Kind() Kind         { return "hook.pre_prompt" }
func (HookPostResponse) Kind() Kind      { return "hook.post_response" }
func (HookSessionError) Kind() Kind      { return "hook.session_error" }
func (HookRateLimit) Kind() Kind         { return "hook.rate_limit" }
func (HookStop) Kind() Kind              { return "hook.stop" }
func (HookSessionStart) Kind() Kind      { return "hook.session_start" }
func (HookSessionEnd) Kind() Kind        { return "hook.session_end" }
func (HookSubagentStop) Kind() Kind      { return "hook.subagent_stop" }
func (HookPermissionRequest) Kind() Kind { return "hook.permission_request" }
func (HookNotification) Kind() Kind      { return "hook.notification" }
func (HookContextCompacted) Kind() Kind  { return "hook.context_compacted" }
func (HookContextOverflow) Kind() Kind   { return "hook.context_overflow" }
func (HookContextWarning) Kind() Kind    { return "hook.context_warning" }
func (HookContextCritical) Kind() Kind   { return "hook.context_critical" }

func init() {
	register[HookPreTool]()
	register[HookPostTool]()
	register[HookFileModified]()
	register[HookPrePrompt]()
	register[HookPostResponse]()
	register[HookSessionError]()
	register[HookRateLimit]()
	register[HookStop]()
	register[HookSessionStart]()
	register[HookSessionEnd]()
	register[HookSubagentStop]()
	register[HookPermissionRequest]()
	register[HookNotification]()
	register[HookContextCompacted]()
	register[HookContextOverflow]()
	register[HookContextWarning]()
	register[HookContextCritical]()
}
