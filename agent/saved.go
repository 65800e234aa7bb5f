package agent

import "time"

// SavedSession describes a conversation that the CLI has on disk.
type SavedSession struct {
	ID string `json:"id"`
	// Current means that the session's next turn goes into it.
	Current      bool      `json:"current"`
	Summary      string    `json:"summary,omitzero"`
	Model        string    `json:"model"`
	Messages     int       `json:"messages"`
	Tokens       Tokens    `json:"tokens"`
	CreatedAt    time.Time `json:"created_at"`
	LastActiveAt time.Time `json:"last_active_at"`
}

// Message is one message of a saved conversation.
type Message struct {
	// Role is "user", "assistant", "tool" or "system".
	Role    string `json:"role"`
	Content string `json:"content"`
	// ToolCalls are an assistant's, and ToolCallID is the one that a tool answers.
	ToolCalls  []StepCall `json:"tool_calls,omitzero"`
	ToolCallID string     `json:"tool_call_id,omitzero"`
	Time       time.Time  `json:"time,omitzero"`
}

// Handoff lets another party take a conversation over, once, for ten minutes.
type Handoff struct {
	// Token is a credential, as is URL. Drover neither stores nor logs them.
	Token        string    `json:"token"`
	URL          string    `json:"url,omitzero"`
	SavedSession string    `json:"saved_session"`
	ExpiresAt    time.Time `json:"expires_at"`
}

// Diff is the work in a workspace that Drover made.
type Diff struct {
	// Patch is for git apply. It has binary files, and none that git ignores.
	Patch string `json:"patch"`
	// Checkpoint names the content that the patch leads to.
	Checkpoint string `json:"checkpoint"`
	// Repositories are new git repositories inside it, which no patch can hold.
	Repositories []string `json:"repositories,omitzero"`
}

// Exec is a command of the caller's own, for a session's workspace.
type Exec struct {
	// Line is given to /bin/sh.
	Line string
	// Env is added to the agent's environment.
	Env map[string]string
	// Read are further paths that it may read, and the agent may not.
	Read []string
}

// ExecResult is how an Exec ended.
type ExecResult struct {
	// Code is -1 after a signal, and Status says so in words.
	Code   int
	Status string
	// Output is the last 256 KiB of its stdout and stderr, with known secrets masked.
	Output string
}
