package fleet

import (
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

// Outcome is how a task ended.
type Outcome string

// The outcomes.
const (
	OutcomeCompleted Outcome = "completed" // the agent finished, and the verifier, if any, said yes
	OutcomeFailed    Outcome = "failed"    // the verifier said no
	OutcomeError     Outcome = "error"     // a fault of the provider, the CLI, the verifier or the host
	OutcomeTimeout   Outcome = "timeout"   // the agent ran out of time, or reached a limit with no verifier to ask
	OutcomeCancelled Outcome = "cancelled" // the run was ended first
)

// Outcomes lists every Outcome.
func Outcomes() []Outcome {
	return []Outcome{OutcomeCompleted, OutcomeFailed, OutcomeError, OutcomeTimeout, OutcomeCancelled}
}

// Result is what became of a task.
type Result struct {
	ID      string
	Outcome Outcome
	// Output is the agent's final message.
	Output string
	// Err is why the task did not complete.
	Err error
	// Session, SavedSession and Workspace are empty if it did not get that far.
	Session, SavedSession, Workspace string
	Restarts                         int
	// Denied counts the tool calls and change batches that were refused.
	Denied    int
	Tokens    agent.Tokens
	Duration  time.Duration
	Simulated bool
}

// MarshalJSON gives the line that `orchestrator run --json` prints.
func (r Result) MarshalJSON() ([]byte, error) {
	line := struct {
		ID           string  `json:"id"`
		Outcome      Outcome `json:"outcome"`
		Output       string  `json:"output"`
		Error        string  `json:"error"`
		Session      string  `json:"session"`
		SavedSession string  `json:"saved_session"`
		Restarts     int     `json:"restarts"`
		Tokens       *int64  `json:"tokens"`
		LowerBound   bool    `json:"tokens_lower_bound,omitzero"`
		DurationMS   int64   `json:"duration_ms"`
		Simulated    bool    `json:"simulated,omitzero"`
	}{
		ID: r.ID, Outcome: r.Outcome, Output: r.Output, Session: r.Session, SavedSession: r.SavedSession,
		Restarts: r.Restarts, DurationMS: r.Duration.Milliseconds(), Simulated: r.Simulated,
	}
	if r.Err != nil {
		line.Error = r.Err.Error()
	}
	if r.Tokens.Known() {
		line.Tokens, line.LowerBound = &r.Tokens.Total, r.Tokens.Incomplete
	}
	return codec.Marshal(line)
}

// Stage is how far a task has come.
type Stage string

// The stages, in order. A task may skip any but the last.
const (
	StageStarting  Stage = "starting"
	StageWorking   Stage = "working"
	StageVerifying Stage = "verifying"
	StageFinished  Stage = "finished"
)

// Progress is news of one task.
type Progress struct {
	Task  *Task
	Stage Stage
	// Event is the session's next one, in StageWorking.
	Event agent.Payload
	// Result is set in StageFinished.
	Result *Result
}
