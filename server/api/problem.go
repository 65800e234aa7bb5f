package api

import (
	"time"

	"github.com/drover-runtime/drover/agent"
)

// ErrUnauthenticated means that a credential is missing, wrong, expired or revoked.
const ErrUnauthenticated agent.Code = "unauthenticated"

// Problem is an error as RFC 9457 spells it. It wraps an *agent.Fault, and so its Code.
type Problem struct {
	Status int        `json:"status"`
	Title  string     `json:"title"`
	Detail string     `json:"detail"`
	Code   agent.Code `json:"code"`
	// RetryAfter is when the same request may succeed.
	RetryAfter time.Duration `json:"retry_after,omitzero"`
}

func (p *Problem) Error() string { return p.Detail }

func (p *Problem) Unwrap() error {
	return &agent.Fault{Code: p.Code, Message: p.Detail, RetryAfter: p.RetryAfter}
}

// The names of the server-sent events that are not journal events. Each is the
// last of its stream; a stream that ends without one was cut off.
const (
	StreamEnd     = "end"     // there is no more to come
	StreamProblem = "problem" // its data is a Problem
)
