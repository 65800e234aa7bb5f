package server

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/mesh"
)

// resend says when a change that may have been begun can be sent again.
type resend int

const (
	never resend = iota
	withKey
	always
)

// trip takes one request to the node of a cluster that is to answer it, trying
// again while a session changes nodes.
type trip struct {
	call
	server *Server
	route  route
	op     *huma.Operation
	next   func(huma.Context)

	// again is set after a failure, when what the Mesh remembers may be wrong.
	again bool
	// content is the body, once it has been read.
	content []byte
	// waitUntil is when the caller's wait is over, if it has one.
	waitUntil time.Time
}

// target is a node, and the session that it is to serve, if there is one.
type target struct {
	mesh.Member
	session string
}

var thisNode = mesh.Member{Local: true}

func (t *trip) run() error {
	if t.peer {
		return t.serve(t.request.Header.Get(sessionHeader), t.request)
	}
	if wait, err := time.ParseDuration(t.request.URL.Query().Get("wait")); err == nil {
		t.waitUntil = time.Now().Add(wait)
	}
	var giveUp time.Time
	var node string
	for pause := time.Duration(0); ; pause = min(2*pause+5*time.Millisecond, 250*time.Millisecond) {
		to, err := t.find()
		if err = t.declined(err); err == nil {
			node, err = to.Name, t.try(to)
		}
		if !passing(err) {
			return err
		}
		if !t.again {
			t.again, giveUp = true, time.Now().Add(t.server.config.Reroute)
		}
		if _, harmless := errors.AsType[notBegun](err); !harmless && !t.repeatable() {
			return unavailable(node, err, "; the request may have taken effect")
		}
		if time.Now().After(giveUp) {
			return unavailable(node, err, "")
		}
		select {
		case <-time.After(pause + rand.N(pause+1)):
		case <-t.Done():
			return context.Cause(t)
		case <-t.server.alive.Done():
			return context.Cause(t.server.alive)
		}
	}
}

func unavailable(node string, cause error, more string) error {
	if node == "" || strings.Contains(cause.Error(), "node "+node) {
		return agent.Errorf(agent.ErrUnavailable, "%v%s", cause, more)
	}
	return agent.Errorf(agent.ErrUnavailable, "node %s: %v%s", node, cause, more)
}

func (t *trip) repeatable() bool { return t.reads() || t.route.resend == always || t.key() != "" }

// try makes one attempt. If it returns an error, nothing has been written.
func (t *trip) try(to target) error {
	if err := t.load(); err != nil {
		return err
	}
	r := t.request.WithContext(t)
	if t.again && !t.waitUntil.IsZero() {
		address, query := *r.URL, r.URL.Query()
		query.Set("wait", max(time.Until(t.waitUntil), 0).String())
		address.RawQuery, r.URL = query.Encode(), &address
	}
	if !t.huge() {
		r.Body, r.ContentLength = t.replay(), int64(len(t.content))
	}
	if !to.Local {
		return t.forward(to, r)
	}
	header := t.out.Header()
	before := maps.Clone(header)
	t.out.tentative = true
	err := t.serve(to.session, r)
	if p := t.out.withheld; p != nil {
		clear(header)
		maps.Copy(header, before)
		err = p
	}
	t.out.tentative, t.out.withheld = false, nil
	return err
}

// serve answers from this node's runtime, if the Mesh lets it.
func (t *trip) serve(session string, r *http.Request) error {
	c := t.call
	ctx, done, err := t.server.config.Mesh.Serve(c.Context, c.Tenant, session, c.reads())
	if err != nil {
		return c.declined(err)
	}
	defer done()
	c.Context, c.request, c.fleet = ctx, r, !c.peer && session == ""
	if err = answer(c, r, t.op, t.next); err != nil {
		return c.declined(err)
	}
	return nil
}
