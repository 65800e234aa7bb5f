// Package session is one session's state machine. It does no I/O and reads no
// clock: a State and an Input go in, and out come a change to commit and the
// effects to perform once it is committed.
package session

import (
	"fmt"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/store"
	"github.com/drover-runtime/drover/supervisor"
)

// State is all that a session remembers. Its JSON is part of the store's format.
type State struct {
	Info agent.SessionInfo `json:"-"`
	Seq  uint64            `json:"-"`
	// Offset is how much of the process's output the journal accounts for.
	Offset int64 `json:"-"`

	// Dir names the session's folder, which does not follow from its ID.
	Dir     string            `json:"dir"`
	Goal    Goal              `json:"goal"`
	Process Process           `json:"process"`
	Crashes supervisor.Budget `json:"crashes,omitzero"`
	// Saved is how far the saved conversation is known to reach.
	Saved agent.Progress `json:"saved"`

	LastTurn agent.TurnID     `json:"last_turn,omitzero"`
	Queue    []agent.TurnInfo `json:"queue,omitzero"`
	Turn     *Turn            `json:"turn,omitzero"`
	Asks     []*Ask           `json:"asks,omitzero"`
	Review   *Review          `json:"review,omitzero"`

	Run *Run `json:"run,omitzero"`
	// Servers are the spec's MCP servers, with their credentials.
	Servers []agent.MCPServer `json:"servers,omitzero"`

	held    bool
	paused  bool
	closing bool // the host is shutting down
}

// Goal is whether the session should have a process.
type Goal string

// The goals.
const (
	Awake   Goal = "awake"
	Asleep  Goal = "asleep" // until there is work
	Stopped Goal = "stopped"
	Parked  Goal = "parked"
)

// Phase is where a process is in its life.
type Phase string

// The phases. Every launch ends with exactly one Exited input.
const (
	Down      Phase = ""
	Launching Phase = "launching"
	Up        Phase = "up"
	Ending    Phase = "ending"
)

// Process is the session's CLI.
type Process struct {
	Phase Phase `json:"phase,omitzero"`
	// Generation counts launches.
	Generation uint64 `json:"generation"`
	// Fault is why it is being ended; nil if nothing is wrong with it.
	Fault  *agent.Fault `json:"fault,omitzero"`
	KillAt time.Time    `json:"kill_at,omitzero"`
	// RetryAt is set from a crash until the next process is ready.
	RetryAt time.Time `json:"retry_at,omitzero"`
	// Outdated means that it was started with settings that have since changed.
	Outdated bool `json:"outdated,omitzero"`

	// Commands counts those that it was given, and Outbox has the last of them.
	Commands uint64    `json:"commands,omitzero"`
	Outbox   []Command `json:"outbox,omitzero"`

	lastProgress, lastSign time.Time
}

// Turn is the turn under way. It takes one attempt, which is one prompt to the
// CLI, or several if it is interrupted or redirected.
type Turn struct {
	agent.TurnInfo
	// Base is the saved conversation's length before the turn.
	Base int `json:"base"`
	// Held means that the saved conversation has the prompt, and Reached that
	// the model has acted on it.
	Held    bool `json:"held,omitzero"`
	Reached bool `json:"reached,omitzero"`
	// Continues counts the attempts that were spent on crashes.
	Continues int `json:"continues,omitzero"`
	// Notes are what the next attempt tells the agent.
	Notes   []string `json:"notes,omitzero"`
	Attempt *Attempt `json:"attempt,omitzero"`
	// Granted are the folders that it was given.
	Granted []string `json:"granted,omitzero"`
	// Limit is the budget that it is being cut off for.
	Limit *agent.Fault `json:"limit,omitzero"`

	// Throttles counts the rate limits met in a row, from ThrottledAt. It goes on
	// at ResumeAt.
	Throttles   int       `json:"throttles,omitzero"`
	ThrottledAt time.Time `json:"throttled_at,omitzero"`
	ResumeAt    time.Time `json:"resume_at,omitzero"`
}

// Attempt is a prompt that the CLI is working on.
type Attempt struct {
	Fault *agent.Fault `json:"fault,omitzero"`
	// RetryAfter is how long the provider asked to be left alone.
	RetryAfter time.Duration `json:"retry_after,omitzero"`
	// Step and Invocations are the latest questions for the host's callbacks.
	Step        *agent.StepEnded `json:"step,omitzero"`
	Invocations []string         `json:"invocations,omitzero"`
	// Announced are calls whose request is about to come.
	Announced []agent.ToolCall `json:"announced,omitzero"`
	// Open are the calls that were allowed and have not ended.
	Open []OpenTool `json:"open,omitzero"`
	// Halt is why the attempt is being cut short. The process is killed at HaltBy.
	Halt   Halt      `json:"halt,omitzero"`
	HaltBy time.Time `json:"halt_by,omitzero"`
}

// Halt is a reason to cut an attempt short.
type Halt string

// The reasons.
const (
	HaltAbort    Halt = "abort"    // the turn is over
	HaltRedirect Halt = "redirect" // the turn goes on with another prompt
	HaltStall    Halt = "stall"    // the process is not to be trusted again
	HaltHold     Halt = "hold"     // the turn waits for a decision, without a process
)

// OpenTool is an allowed call.
type OpenTool struct {
	agent.UnknownTool
	Approval string `json:"approval,omitzero"`
	// ID is set when it starts.
	ID string `json:"id,omitzero"`
	// Nested calls are a sub-agent's, which report no start or end.
	Nested bool `json:"nested,omitzero"`
	// Claimed means that the host has begun to run it.
	Claimed bool `json:"claimed,omitzero"`
}

// Ask is an approval that is pending, or whose decision has not been delivered.
type Ask struct {
	agent.Approval
	// RequestID is the CLI's, while a live process waits for the answer.
	RequestID string `json:"request_id,omitzero"`
	// Sent means that the decision is on its way, and must never be used again.
	Sent bool `json:"sent,omitzero"`
	// SentTo is the generation of the process that it was sent to.
	SentTo uint64 `json:"sent_to,omitzero"`
	// Told means that a prompt has told the agent of the decision.
	Told bool `json:"told,omitzero"`
}

// Review is a batch of staged edits.
type Review struct {
	BatchID string       `json:"batch_id"`
	Turn    agent.TurnID `json:"turn"`
	Count   int          `json:"count"`
	Phase   ReviewPhase  `json:"phase"`
}

// ReviewPhase is how far a review has come.
type ReviewPhase string

// The phases of a review. In all but the first, prompts wait.
const (
	Staging   ReviewPhase = "staging"
	Preparing ReviewPhase = "preparing"
	Deciding  ReviewPhase = "deciding"
	Applying  ReviewPhase = "applying"
)

// Restore reads a stored session. Its first input must be Recover.
func Restore(record store.Record) (*State, error) {
	s := &State{Info: record.Info, Seq: record.Seq, Offset: record.Offset}
	if err := codec.Unmarshal(record.Private, s); err != nil {
		return nil, fmt.Errorf("session %s: %w: %w", record.Info.ID, agent.ErrDamaged, err)
	}
	return s, nil
}

func (s *State) attempt() *Attempt {
	if s.Turn == nil {
		return nil
	}
	return s.Turn.Attempt
}

func (s *State) pending() (n int) {
	for _, ask := range s.Asks {
		if ask.Status == agent.ApprovalPending {
			n++
		}
	}
	return n
}

func (s *State) hasWork() bool { return s.Turn != nil || len(s.Queue) > 0 }

// blocked reports whether the next attempt must wait for a person, or for time.
func (s *State) blocked() bool {
	return s.pending() > 0 || s.throttled() || s.Review != nil && s.Review.Phase != Staging
}

func (s *State) reviewBusy() bool {
	return s.Review != nil && (s.Review.Phase == Preparing || s.Review.Phase == Applying)
}

// busy reports whether the host is working on the workspace.
func (s *State) busy() bool { return s.reviewBusy() || s.checkpointing() }

// Resting reports whether the session has nothing to do until it is asked.
func (s *State) Resting() bool { return s.Settled() && s.Info.State.Dormant() && !s.held }

// Settled reports whether the session has no process and no effect under way.
func (s *State) Settled() bool { return s.Process.Phase == Down && !s.busy() }

func (s *State) public() agent.State {
	p := s.Process
	switch {
	case p.Phase == Ending && p.Fault == nil, s.Goal == Stopped && !s.Settled():
		return agent.StateStopping
	case s.Goal == Stopped:
		return agent.StateStopped
	case s.Goal == Parked && s.Settled():
		return agent.StateParked
	case s.pending() > 0:
		return agent.StateWaiting
	case s.throttled():
		return agent.StateThrottled
	case s.busy(), p.Phase == Up && s.hasWork():
		return agent.StateRunning
	case p.Phase == Up:
		return agent.StateIdle
	case p.Phase == Down && s.Goal == Asleep:
		return agent.StateHibernated
	case p.Phase == Ending || !p.RetryAt.IsZero():
		return agent.StateRestarting
	}
	return agent.StateStarting
}
