package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

// Outcome is how a trial ended.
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

// Scored reports whether the outcome is the agent's doing, and so counts towards a pass rate.
func (o Outcome) Scored() bool {
	return o == OutcomeCompleted || o == OutcomeFailed || o == OutcomeTimeout
}

// Trial is one repeat, counted from 1, of a task under a variant.
type Trial struct {
	ID      string `json:"id"`
	Variant string `json:"variant,omitzero"`
	Repeat  int    `json:"repeat,omitzero"`
}

// Label is such as "fix-lint/small#2". It leaves out the default variant and the first repeat.
func (t Trial) Label() string {
	label := t.ID
	if t.Variant != DefaultVariant {
		label += "/" + t.Variant
	}
	if t.Repeat > 1 {
		label += fmt.Sprint("#", t.Repeat)
	}
	return label
}

// Result is what became of a trial.
type Result struct {
	Trial   `json:",embed"`
	Outcome Outcome `json:"outcome"`
	// Output is the agent's final message.
	Output string `json:"output"`
	// Err is why the trial did not complete. Read from disk, it keeps its agent.Code.
	Err error `json:"-"`
	// Session and SavedSession are empty if it did not get that far.
	Session      string `json:"session"`
	SavedSession string `json:"saved_session"`
	// Node is the one of a cluster that had the session when the agent stopped.
	Node string `json:"node,omitzero"`
	// Attempts is 1 unless a fault was retried. Restarts and Tokens cover them
	// all, and the rest is of the last.
	Attempts int          `json:"attempts,omitzero"`
	Restarts int          `json:"restarts"`
	Tokens   agent.Tokens `json:"-"`
	// Denied counts the tool calls and change batches that were refused.
	Denied     int           `json:"denied,omitzero"`
	Duration   time.Duration `json:"-"`
	Model      string        `json:"model,omitzero"`
	CLIVersion string        `json:"cli_version,omitzero"`
	// Artifacts is the folder of its PatchFile and the like.
	Artifacts string `json:"artifacts,omitzero"`
	// Workspace is set if Drover made one and has kept it. On a Server, it is a path there.
	Workspace string `json:"workspace,omitzero"`
	Simulated bool   `json:"simulated,omitzero"`
	// Resumed means that an earlier run finished it.
	Resumed bool `json:"resumed,omitzero"`
}

type plainResult Result

// resultLine is a Result as it is printed and stored.
type resultLine struct {
	Plain      plainResult `json:",embed"`
	Error      string      `json:"error"`
	ErrorCode  agent.Code  `json:"error_code,omitzero"`
	Tokens     *int64      `json:"tokens"`
	Input      int64       `json:"input_tokens,omitzero"`
	Output     int64       `json:"output_tokens,omitzero"`
	LowerBound bool        `json:"tokens_lower_bound,omitzero"`
	DurationMS int64       `json:"duration_ms"`
}

// MarshalJSON gives the line that `orchestrator run --json` prints.
func (r Result) MarshalJSON() ([]byte, error) {
	line := resultLine{Plain: plainResult(r), Input: r.Tokens.Input, Output: r.Tokens.Output, DurationMS: r.Duration.Milliseconds()}
	if r.Err != nil {
		line.Error = r.Err.Error()
		line.ErrorCode, _ = errors.AsType[agent.Code](r.Err)
	}
	if r.Tokens.Known() {
		line.Tokens, line.LowerBound = &r.Tokens.Total, r.Tokens.Incomplete
	}
	return codec.Marshal(line)
}

// UnmarshalJSON reverses MarshalJSON.
func (r *Result) UnmarshalJSON(data []byte) error {
	var line resultLine
	if err := codec.Unmarshal(data, &line); err != nil {
		return err
	}
	*r = Result(line.Plain)
	r.Duration = time.Duration(line.DurationMS) * time.Millisecond
	r.Tokens = agent.Tokens{Input: line.Input, Output: line.Output, Total: *cmp.Or(line.Tokens, new(int64)), Incomplete: line.Tokens == nil || line.LowerBound}
	if line.ErrorCode != "" {
		r.Err = &agent.Fault{Code: line.ErrorCode, Message: line.Error}
	} else if line.Error != "" {
		r.Err = errors.New(line.Error)
	}
	return nil
}

// Summary adds results up. Its zero value is ready for use.
type Summary struct {
	Trials   int             `json:"trials"`
	Outcomes map[Outcome]int `json:"outcomes"`
	Tokens   agent.Tokens    `json:"tokens"`
	Restarts int             `json:"restarts"`
	Retries  int             `json:"retries"`
	Denied   int             `json:"denied"`
}

// Add counts one result.
func (s *Summary) Add(r Result) {
	if s.Outcomes == nil {
		s.Outcomes = map[Outcome]int{}
	}
	s.Trials++
	s.Outcomes[r.Outcome]++
	s.Tokens, s.Restarts, s.Retries, s.Denied = s.Tokens.Plus(r.Tokens), s.Restarts+r.Restarts, s.Retries+max(r.Attempts-1, 0), s.Denied+r.Denied
}

// Stage is how far a trial has come.
type Stage string

// The stages, in order. A trial may skip any but the last, and goes back after StageRetrying.
const (
	StageStarting  Stage = "starting"
	StageSettingUp Stage = "setting_up"
	StageWorking   Stage = "working"
	StageVerifying Stage = "verifying"
	StageRetrying  Stage = "retrying"
	StageFinished  Stage = "finished"
)

// Progress is news of one trial.
type Progress struct {
	Trial Trial
	// Task is as the variant runs it.
	Task  *Task
	Stage Stage
	// Event is the session's next one, in StageWorking.
	Event agent.Payload
	// Fault is what is retried, in StageRetrying.
	Fault error
	// Result is set in StageFinished.
	Result *Result
	// Parallel is how many trials may run at once, which rate limits lower.
	Parallel int
}
