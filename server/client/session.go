package client

import (
	"context"
	"fmt"
	"net/http"

	"github.com/drover-runtime/drover/agent"
)

// Session is a handle on one session.
type Session struct {
	client *Client
	path   string
}

// Session returns a handle. It makes no request.
func (c *Client) Session(id string) Session { return Session{c, "/v1/sessions" + segment(id)} }

// Info returns the session as last committed.
func (s Session) Info(ctx context.Context) (agent.SessionInfo, error) {
	return call[agent.SessionInfo](ctx, s.client, http.MethodGet, s.path, nil)
}

func (s Session) do(ctx context.Context, verb string) (agent.SessionInfo, error) {
	return call[agent.SessionInfo](ctx, s.client, http.MethodPost, s.path+verb, nil)
}

// Abort ends the oldest unfinished turn.
func (s Session) Abort(ctx context.Context) (agent.SessionInfo, error) { return s.do(ctx, "/abort") }

// Hibernate ends the process of a session that is not working.
func (s Session) Hibernate(ctx context.Context) (agent.SessionInfo, error) {
	return s.do(ctx, "/hibernate")
}

// Stop aborts all turns and ends the process.
func (s Session) Stop(ctx context.Context) (agent.SessionInfo, error) { return s.do(ctx, "/stop") }

// Revive wakes a session, even one that is stopped or parked.
func (s Session) Revive(ctx context.Context) (agent.SessionInfo, error) { return s.do(ctx, "/revive") }

// Delete removes the session. With discard, work that was not collected goes too.
func (s Session) Delete(ctx context.Context, discard bool) error {
	return s.client.Call(ctx, http.MethodDelete, s.path+params{"discard": flag(discard)}.String(), nil, nil)
}

// Send queues a turn.
func (s Session) Send(ctx context.Context, prompt agent.Prompt) (agent.TurnInfo, error) {
	return call[agent.TurnInfo](ctx, s.client, http.MethodPost, s.path+"/prompts", prompt)
}

// Turn is a handle on one turn.
type Turn struct {
	client *Client
	path   string
}

// Turn returns a handle. It makes no request.
func (s Session) Turn(id agent.TurnID) Turn { return Turn{s.client, fmt.Sprint(s.path, "/turns/", id)} }

// Info returns the turn as last committed.
func (t Turn) Info(ctx context.Context) (agent.TurnInfo, error) {
	return call[agent.TurnInfo](ctx, t.client, http.MethodGet, t.path, nil)
}

// Wait returns the turn once it is over, across restarts of the server. A failed
// turn's Fault is also the error.
func (t Turn) Wait(ctx context.Context) (info agent.TurnInfo, err error) {
	for event, err := range t.Events(ctx, Stream{Kinds: []string{string(agent.TurnFinished{}.Kind())}}) {
		if err != nil {
			return info, err
		}
		if finished, ok := event.Payload().(agent.TurnFinished); ok {
			info = finished.TurnInfo
		}
	}
	if info.Fault != nil {
		return info, info.Fault
	}
	return info, nil
}
