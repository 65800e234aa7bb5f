package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/server/api"
)

const (
	problemType = "application/problem+json"
	// statusClientLeft is only ever counted: nobody is there to be told.
	statusClientLeft = 499
)

// statuses lacks the failures of the CLI and the provider, which are 502.
var statuses = map[agent.Code]int{
	api.ErrUnauthenticated:      http.StatusUnauthorized,
	agent.ErrDenied:             http.StatusForbidden,
	agent.ErrNotFound:           http.StatusNotFound,
	agent.ErrConflict:           http.StatusConflict,
	agent.ErrStopped:            http.StatusConflict,
	agent.ErrParked:             http.StatusConflict,
	agent.ErrUncollected:        http.StatusConflict,
	agent.ErrTimeBudget:         http.StatusConflict,
	agent.ErrToolBudget:         http.StatusConflict,
	agent.ErrTokenBudget:        http.StatusConflict,
	agent.ErrCursorExpired:      http.StatusGone,
	agent.ErrInvalid:            http.StatusUnprocessableEntity,
	agent.ErrBadWorkspace:       http.StatusUnprocessableEntity,
	agent.ErrUntrustedWorkspace: http.StatusUnprocessableEntity,
	agent.ErrQueueFull:          http.StatusTooManyRequests,
	agent.ErrQuota:              http.StatusTooManyRequests,
	agent.ErrDamaged:            http.StatusInternalServerError,
	agent.ErrClosed:             http.StatusServiceUnavailable,
	agent.ErrUnavailable:        http.StatusServiceUnavailable,
	agent.ErrStorage:            http.StatusServiceUnavailable,
}

// problem has the methods by which huma sends an error.
type problem struct{ api.Problem }

func newProblem(status int, code agent.Code, detail string) *problem {
	return &problem{api.Problem{Status: status, Title: http.StatusText(status), Code: code, Detail: detail}}
}

func (p *problem) GetStatus() int          { return p.Status }
func (*problem) ContentType(string) string { return problemType }

func (p *problem) GetHeaders() http.Header {
	header := http.Header{}
	if p.RetryAfter > 0 {
		header.Set("Retry-After", strconv.Itoa(int((p.RetryAfter+time.Second-1)/time.Second)))
	}
	if p.Status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", "Bearer")
	}
	return header
}

// explain makes an error fit for a remote caller.
func (s *Server) explain(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	fault := agent.FaultOf(err)
	switch {
	case errors.Is(err, context.Canceled):
		return newProblem(statusClientLeft, agent.ErrClosed, "the request was cancelled")
	case fault.Code == agent.ErrInternal: // its text may name the host's files
		s.config.Logger.Error("request failed", "error", err)
		return newProblem(http.StatusInternalServerError, fault.Code, "the server failed; its log says why")
	}
	p := newProblem(cmp.Or(statuses[fault.Code], http.StatusBadGateway), fault.Code, fault.Message)
	if cause, ok := errors.AsType[*agent.Fault](err); ok {
		p.RetryAfter = cause.RetryAfter
	}
	if p.Status == http.StatusTooManyRequests || p.Status == http.StatusServiceUnavailable {
		p.RetryAfter = cmp.Or(p.RetryAfter, time.Second)
	}
	return p
}

// refuse answers with an error, where huma does not.
func (s *Server) refuse(w http.ResponseWriter, err error) {
	p := s.explain(err)
	if out, ok := w.(*response); ok {
		out.withhold(p)
	}
	for name, values := range p.GetHeaders() {
		w.Header()[name] = values
	}
	w.Header().Set("Content-Type", problemType)
	w.WriteHeader(p.Status)
	_, _ = w.Write(append(codec.MustMarshal(p), '\n'))
}

// restate gives huma's own refusals a code, and keeps them from echoing the body.
func restate(_ huma.Context, _ string, body any) (any, error) {
	refusal, ok := body.(*huma.ErrorModel)
	if !ok {
		return body, nil
	}
	const most = 10
	var causes []string
	for _, cause := range refusal.Errors[:min(len(refusal.Errors), most)] {
		causes = append(causes, strings.TrimPrefix(cause.Location+": "+cause.Message, ": "))
	}
	return newProblem(refusal.Status, agent.ErrInvalid, cmp.Or(strings.Join(causes, "; "), refusal.Detail)), nil
}
