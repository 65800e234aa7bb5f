package agent

import (
	"slices"
	"strings"
	"time"
)

// TurnID numbers a session's turns from 1.
type TurnID uint64

// Prompt is one request to the agent. Its text is always text: a leading slash
// does not make it a command.
type Prompt struct {
	Text string `json:"text"`
	// Files are named to the agent, which reads them under the session's policy.
	Files  []string `json:"files,omitzero"`
	Images []Image  `json:"images,omitzero"`
	// Thinking is "none", "normal" or "extended"; empty leaves it to the CLI.
	Thinking string `json:"thinking,omitzero"`
	// StopWhen names one of the runtime's stop conditions, which is asked after
	// each round of tool calls.
	StopWhen string `json:"stop_when,omitzero"`
	// Key makes the request safe to repeat: the same key gives the same turn.
	Key string `json:"idempotency_key,omitzero"`
}

// Image is a picture sent with a prompt.
type Image struct {
	Data []byte `json:"data"`
	// MIMEType is image/png, image/jpeg, image/gif or image/webp.
	MIMEType string `json:"mime_type"`
	Name     string `json:"name,omitzero"`
}

// Limits on a Prompt.
const (
	MaxImageBytes  = 10 << 20
	MaxPromptBytes = 32 << 20 // text, file names and images together
	MaxKeyBytes    = 256
)

// Validate checks the prompt against the limits.
func (p Prompt) Validate() error {
	size := len(p.Text)
	for _, file := range p.Files {
		size += len(file)
	}
	for i, image := range p.Images {
		size += len(image.Data)
		if len(image.Data) == 0 || len(image.Data) > MaxImageBytes {
			return Errorf(ErrInvalid, "image %d must hold between 1 byte and %d MiB", i+1, MaxImageBytes>>20)
		}
		if !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, image.MIMEType) {
			return Errorf(ErrInvalid, "image %d has type %q; use PNG, JPEG, GIF or WebP", i+1, image.MIMEType)
		}
	}
	switch {
	case strings.TrimSpace(p.Text) == "":
		return Errorf(ErrInvalid, "the prompt is empty")
	case size > MaxPromptBytes:
		return Errorf(ErrInvalid, "the prompt is larger than %d MiB", MaxPromptBytes>>20)
	case len(p.Key) > MaxKeyBytes:
		return Errorf(ErrInvalid, "the idempotency key is longer than %d bytes", MaxKeyBytes)
	case !slices.Contains([]string{"", "none", "normal", "extended"}, p.Thinking):
		return Errorf(ErrInvalid, "thinking is %q; use none, normal or extended", p.Thinking)
	}
	return nil
}

// TurnStatus is how far a turn has come.
type TurnStatus string

// The statuses of a turn.
const (
	TurnStatusQueued    TurnStatus = "queued"
	TurnStatusRunning   TurnStatus = "running"
	TurnStatusCompleted TurnStatus = "completed"
	TurnStatusAborted   TurnStatus = "aborted" // by Abort or Stop
	TurnStatusStopped   TurnStatus = "stopped" // by its stop condition
	TurnStatusFailed    TurnStatus = "failed"  // see Fault
)

// Done reports whether the status is final.
func (s TurnStatus) Done() bool { return s != TurnStatusQueued && s != TurnStatusRunning }

// TurnInfo is a turn as last committed.
type TurnInfo struct {
	ID     TurnID     `json:"id"`
	Status TurnStatus `json:"status"`
	// Output is the agent's final message.
	Output string `json:"output,omitzero"`
	Fault  *Fault `json:"fault,omitzero"`
	// Tokens are this turn's own, across restarts.
	Tokens    Tokens `json:"tokens"`
	ToolCalls int    `json:"tool_calls,omitzero"`
	// Run is the auto-mode run that it is an iteration of.
	Run string `json:"run,omitzero"`
	// Command means that it is a slash command.
	Command  bool   `json:"command,omitzero"`
	StopWhen string `json:"stop_when,omitzero"`
	// Interruptions counts the times that the process ended in this turn.
	Interruptions int `json:"interruptions,omitzero"`
	// FirstSeq and LastSeq are the sequence numbers of its first and last events.
	FirstSeq  uint64    `json:"first_seq"`
	LastSeq   uint64    `json:"last_seq,omitzero"`
	QueuedAt  time.Time `json:"queued_at"`
	StartedAt time.Time `json:"started_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
}

// Tokens counts model usage.
type Tokens struct {
	Input  int64 `json:"input"`
	Output int64 `json:"output"`
	Total  int64 `json:"total"`
	// Incomplete means that more was used than the CLI counted, so the numbers
	// are a lower bound. An incomplete zero is unknown.
	Incomplete bool `json:"incomplete,omitzero"`
}

// Plus adds two counts.
func (t Tokens) Plus(u Tokens) Tokens {
	return Tokens{t.Input + u.Input, t.Output + u.Output, t.Total + u.Total, t.Incomplete || u.Incomplete}
}

// Known reports whether there is a number to show.
func (t Tokens) Known() bool { return t.Total > 0 || !t.Incomplete }

// Progress is how much of a conversation the CLI has saved.
type Progress struct {
	Messages int    `json:"messages"`
	Tokens   Tokens `json:"tokens"`
}
