package agent

// The events in this file come from the CLI's own autonomous loop.

// LoopStarted opens a loop.
type LoopStarted struct {
	SessionID     string `json:"session_id"`
	Prompt        string `json:"prompt"`
	MaxIterations int    `json:"max_iterations"`
}

// LoopIteration reports one pass.
type LoopIteration struct {
	SessionID  string   `json:"session_id"`
	Iteration  int      `json:"iteration"`
	Actions    []string `json:"actions"`
	TokensUsed int64    `json:"tokens_used,omitzero"`
}

// LoopCheckpoint reports a commit.
type LoopCheckpoint struct {
	SessionID string `json:"session_id"`
	Iteration int    `json:"iteration"`
	Commit    string `json:"commit"`
}

// LoopPaused reports a pause.
type LoopPaused struct {
	SessionID string `json:"session_id"`
	Iteration int    `json:"iteration"`
}

// LoopResumed reports the end of a pause.
type LoopResumed struct {
	SessionID string `json:"session_id"`
	Iteration int    `json:"iteration"`
}

// LoopCancelled reports a cancellation, or a limit that was reached.
type LoopCancelled struct {
	SessionID string `json:"session_id"`
	Reason    string `json:"reason"`
	Iteration int    `json:"iteration"`
}

// LoopCompleted reports success.
type LoopCompleted struct {
	SessionID     string `json:"session_id"`
	Iterations    int    `json:"iterations"`
	FilesCreated  int    `json:"files_created"`
	FilesModified int    `json:"files_modified"`
}

// LoopFailed reports an error.
type LoopFailed struct {
	SessionID string `json:"session_id"`
	Error     string `json:"error"`
}

func (LoopStarted) Kind() Kind    { return "loop.started" }
func (LoopIteration) Kind() Kind  { return "loop.iteration" }
func (LoopCheckpoint) Kind() Kind { return "loop.checkpoint" }
func (LoopPaused) Kind() Kind     { return "loop.paused" }
func (LoopResumed) Kind() Kind    { return "loop.resumed" }
func (LoopCancelled) Kind() Kind  { return "loop.cancelled" }
func (LoopCompleted) Kind() Kind  { return "loop.completed" }
func (LoopFailed) Kind() Kind     { return "loop.failed" }

func init() {
	register[LoopStarted]()
	register[LoopIteration]()
	register[LoopCheckpoint]()
	register[LoopPaused]()
	register[LoopResumed]()
	register[LoopCancelled]()
	register[LoopCompleted]()
	register[LoopFailed]()
}
