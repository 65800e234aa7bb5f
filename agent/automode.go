package agent

import (
	"cmp"
	"strings"
	"time"
)

// Automode describes a run: the agent is given the prompt again and again, each
// time as one turn, until it says that it is done.
type Automode struct {
	Prompt string `json:"prompt,omitzero"`
	// MaxIterations defaults to 50.
	MaxIterations int `json:"max_iterations,omitzero"`
	// CompletionPromise is what the agent puts between <promise> tags when it is
	// done. The default is DONE.
	CompletionPromise string `json:"completion_promise,omitzero"`
	// CheckpointInterval is how many iterations lie between checkpoints of a
	// workspace that Drover made. The default is 1; negative means none.
	CheckpointInterval int `json:"checkpoint_interval,omitzero"`
	// Budget bounds the whole run. Time spent paused does not count.
	Budget Budget `json:"budget,omitzero"`
}

// Limits on an Automode.
const (
	MaxIterations     = 100_000
	MaxAutomodePrompt = 256 << 10
)

// Validate checks the run against the limits.
func (a Automode) Validate() error {
	switch {
	case len(a.Prompt) > MaxAutomodePrompt:
		return Errorf(ErrInvalid, "an auto-mode prompt is at most %d KiB", MaxAutomodePrompt>>10)
	case a.MaxIterations < 0 || a.MaxIterations > MaxIterations:
		return Errorf(ErrInvalid, "max_iterations must be between 1 and %d", MaxIterations)
	case len(a.CompletionPromise) > MaxNameBytes || strings.ContainsAny(a.CompletionPromise, "<>\n"):
		return Errorf(ErrInvalid, "completion_promise must be one short line without angle brackets")
	}
	return cmp.Or(Prompt{Text: a.Prompt}.Validate(), a.Budget.Validate())
}

// WithDefaults fills in the zero fields.
func (a Automode) WithDefaults() Automode {
	a.MaxIterations = cmp.Or(a.MaxIterations, 50)
	a.CompletionPromise = cmp.Or(strings.TrimSpace(a.CompletionPromise), "DONE")
	a.CheckpointInterval = cmp.Or(a.CheckpointInterval, 1)
	return a
}

// RunStatus is how far a run has come.
type RunStatus string

// The statuses of a run.
const (
	RunRunning      RunStatus = "running"
	RunPaused       RunStatus = "paused"
	RunCompleted    RunStatus = "completed"     // the agent said that it is done
	RunLimitReached RunStatus = "limit_reached" // Fault says which limit
	RunCancelled    RunStatus = "cancelled"
	RunFailed       RunStatus = "failed" // see Fault
)

// Done reports whether the status is final.
func (s RunStatus) Done() bool { return s != RunRunning && s != RunPaused }

// RunInfo is a run as last committed.
type RunInfo struct {
	ID       string    `json:"id"`
	Status   RunStatus `json:"status"`
	Fault    *Fault    `json:"fault,omitzero"`
	Automode Automode  `json:"automode"`
	// Iterations counts those that have ended, and the rest sums them up.
	Iterations int    `json:"iterations"`
	Tokens     Tokens `json:"tokens"`
	ToolCalls  int    `json:"tool_calls"`
	// Output is the agent's latest answer.
	Output    string    `json:"output,omitzero"`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
}

// Iteration is one entry of a run's log.
type Iteration struct {
	Run    string     `json:"run"`
	Number int        `json:"number"`
	Turn   TurnID     `json:"turn"`
	Status TurnStatus `json:"status"`
	// Actions are the first 200 tools that it ran.
	Actions       []string `json:"actions"`
	Tokens        Tokens   `json:"tokens"`
	Interruptions int      `json:"interruptions,omitzero"`
	// Checkpoint names the workspace's content after it, for Workspace().DiffAt.
	Checkpoint string `json:"checkpoint,omitzero"`
	// CheckpointError is why a checkpoint that was due is missing.
	CheckpointError string    `json:"checkpoint_error,omitzero"`
	StartedAt       time.Time `json:"started_at"`
	EndedAt         time.Time `json:"ended_at"`
}

// RunChanged reports a run's new status.
type RunChanged struct {
	ID     string    `json:"id"`
	Status RunStatus `json:"status"`
	Fault  *Fault    `json:"fault,omitzero"`
}

// IterationFinished reports a new entry of a run's log.
type IterationFinished struct{ Iteration }

func (RunChanged) Kind() Kind        { return "automode.status" }
func (IterationFinished) Kind() Kind { return "automode.iteration" }

func init() {
	register[RunChanged]()
	register[IterationFinished]()
}
