// Package agent holds the words that all of Drover shares: session specs and
// states, turns, events, approvals and errors. It does no I/O.
package agent

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Code is a kind of failure. Test for one with errors.Is. Codes are stable:
// they are stored, and served over HTTP.
type Code string

func (c Code) Error() string { return strings.ReplaceAll(string(c), "_", " ") }

// Failures of a request.
const (
	ErrInvalid       Code = "invalid"          // a parameter is wrong; nothing was done
	ErrNotFound      Code = "not_found"        // also what another tenant's ID gives
	ErrConflict      Code = "conflict"         // contradicts an earlier request or the present state
	ErrQueueFull     Code = "queue_full"       // the session's prompt queue is at its limit
	ErrQuota         Code = "over_quota"       // the tenant is at a limit; Fault.RetryAfter says when to try again
	ErrDenied        Code = "denied"           // policy forbids it
	ErrStopped       Code = "stopped"          // the session was stopped; revive it first
	ErrParked        Code = "parked"           // the session gave up restarting; revive it first
	ErrClosed        Code = "closed"           // the runtime is closed
	ErrUnavailable   Code = "unavailable"      // a part of the cluster cannot be reached; a change may still take effect
	ErrCursorExpired Code = "cursor_expired"   // the events after the cursor are gone or were replaced
	ErrUncollected   Code = "uncollected_work" // deleting would lose work in the workspace
	ErrInternal      Code = "internal"         // a fault in Drover or the host
)

// Failures of the data directory.
const (
	ErrLocked      Code = "data_locked"  // another process has it open
	ErrDamaged     Code = "data_damaged" // the store is not readable; it was left untouched
	ErrNewerFormat Code = "newer_format" // a later release wrote it; it was left untouched
	ErrStorage     Code = "storage"      // writes are failing, as on a full disk
)

// Failures to start the CLI. A restart cannot cure them, so none is tried.
const (
	ErrCLINotFound        Code = "cli_not_found"
	ErrNotSignedIn        Code = "not_signed_in"
	ErrBadWorkspace       Code = "bad_workspace"
	ErrBadFlag            Code = "bad_flag"
	ErrBadConfig          Code = "bad_config"
	ErrUntrustedWorkspace Code = "untrusted_workspace" // it would run or leak something undecided
	ErrAttach             Code = "attach_failed"       // the exact saved session could not be attached
)

// Failures of a running CLI, or of a turn.
const (
	ErrCrashed       Code = "crashed"
	ErrStalled       Code = "stalled"
	ErrRestartBudget Code = "restart_budget_spent"
	ErrInterrupted   Code = "interrupted"   // the process ended and the turn was not continued
	ErrMemory        Code = "memory_limit"  // the process tree passed the tenant's memory quota
	ErrLineTooLong   Code = "line_too_long" // the CLI wrote a message past the limit
	ErrUngoverned    Code = "ungoverned"    // the CLI started a tool that nobody allowed
	ErrTurnNotRun    Code = "turn_not_run"  // the turn ended without reaching the model
	ErrRejected      Code = "rejected"      // the CLI refused a call
	ErrProviderAuth  Code = "provider_auth"
	ErrRateLimited   Code = "rate_limited"
	ErrProvider      Code = "provider"
)

// Limits that stop an agent. The message says whose budget it was.
const (
	ErrTimeBudget     Code = "time_budget_spent"
	ErrToolBudget     Code = "tool_budget_spent"
	ErrTokenBudget    Code = "token_budget_spent"
	ErrIterationLimit Code = "iteration_limit"
)

// IsLimit reports whether the code is one of the limits.
func (c Code) IsLimit() bool {
	return c == ErrTimeBudget || c == ErrToolBudget || c == ErrTokenBudget || c == ErrIterationLimit || c == ErrQuota
}

// Fault is an error that can be stored.
type Fault struct {
	Code       Code          `json:"code"`
	Message    string        `json:"message"`
	RetryAfter time.Duration `json:"retry_after,omitzero"`
}

func (f *Fault) Error() string { return f.Message }
func (f *Fault) Unwrap() error { return f.Code }

// Errorf returns a Fault with the given code.
func Errorf(code Code, format string, args ...any) *Fault {
	return &Fault{Code: code, Message: fmt.Sprintf(format, args...)}
}

// FaultOf converts an error to a Fault, with ErrInternal if it has no Code.
func FaultOf(err error) *Fault {
	if err == nil {
		return nil
	}
	code, ok := errors.AsType[Code](err)
	if !ok {
		code = ErrInternal
	}
	fault := &Fault{Code: code, Message: err.Error()}
	if inner, ok := errors.AsType[*Fault](err); ok {
		fault.RetryAfter = inner.RetryAfter
	}
	return fault
}
