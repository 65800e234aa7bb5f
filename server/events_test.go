package server_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
)

const home = runtime.DefaultTenant

// parse reads server-sent events without the client.
func parse(t *testing.T, stream string) (events []agent.Event) {
	for block := range strings.SplitSeq(stream, "\n\n") {
		if id, data, ok := strings.Cut(block, "\ndata: "); ok && strings.HasPrefix(id, "id: ") {
			var event agent.Event
			require.NoError(t, codec.Unmarshal([]byte(data), &event), data)
			require.Equal(t, "id: "+event.Cursor.String(), id)
			events = append(events, event)
		}
	}
	return events
}

func TestF14ClientLeavesAtEvent100AndResumesAfterARestart(t *testing.T) {
	s := simulated(t)
	c := s.as(home, operator)
	id, other := c.start(Unrestricted).ID, c.start(Unrestricted).ID
	turn := c.begin(id, "flood 300 20")
	var hundredth agent.Event
	for event, err := range c.Session(id).Events(s.Ctx, client.Stream{}) {
		if hundredth = Must(event, err); event.Seq == 100 {
			break
		}
	}
	Must(turn.Wait(s.Ctx))
	s.restart()

	// The header wins over the URL, as a browser's reconnection needs.
	got := c.do("GET /v1/sessions/"+id+"/events?follow=false&after=latest", "", "Last-Event-ID", hundredth.Cursor.String())
	journal := Must(collect(Must(s.Get(s.Ctx, id)).Events(s.Ctx, runtime.NoFollow())))
	require.Greater(t, len(journal), 300)
	assert.JSONEq(t, string(codec.MustMarshal(journal[100:])), string(codec.MustMarshal(parse(t, got.body))))
	assert.True(t, strings.HasSuffix(got.body, "event: end\ndata: {}\n\n"))

	assert.Equal(t, http.StatusGone, c.do("GET /v1/sessions/"+other+"/events", "", "Last-Event-ID", hundredth.Cursor.String()).status)
	_, err := collect(c.Session(other).Events(s.Ctx, client.Stream{After: hundredth.Cursor}))
	assert.ErrorIs(t, err, agent.ErrCursorExpired)
	assert.Equal(t, http.StatusUnprocessableEntity, c.do("GET /v1/events", "", "Last-Event-ID", "100").status)
}

func TestClientFollowsAcrossRestartsAndCutConnections(t *testing.T) {
	s := simulated(t)
	c := s.as(home, operator)
	id := c.start(Unrestricted).ID
	c.begin(id, "flood 5000 100")
	var last uint64
	for event, err := range c.Session(id).Events(s.Ctx, client.Stream{}) {
		require.Equal(t, last+1, Must(event, err).Seq)
		if last++; last == 50 {
			s.web.CloseClientConnections()
		}
		if event.Kind == (agent.TurnFinished{}).Kind() {
			if event.Turn == 2 {
				break
			}
			s.restart()
			c.begin(id, "flood 100 100")
		}
	}
	assert.Greater(t, last, uint64(5100))
}

// following waits until a tenant has so many streams open.
func following(c caller, streams int) {
	c.site.Until("the streams are counted", func() bool {
		return strings.Contains(c.do("GET /metrics", "").body, fmt.Sprintf("drover_http_streams{tenant=%q} %d\n", c.token.Tenant, streams))
	})
}

func TestFilteredStreamFromTheLatestMissesNothingInAnOutage(t *testing.T) {
	s := simulated(t)
	c := s.as(home, operator)
	a := s.Agent(agent.Spec{})
	a.Run("say Before.")
	connected, mayResume := make(chan struct{}, 1), make(chan struct{})
	gated := Must(client.New(client.Config{URL: s.web.URL, Token: c.token.Secret, HTTP: &http.Client{Transport: roundTrip(func(r *http.Request) (*http.Response, error) {
		if !strings.Contains(r.URL.RawQuery, "latest") {
			<-mayResume
		}
		defer func() { connected <- struct{}{} }()
		return s.web.Client().Transport.RoundTrip(r)
	})}}))
	go func() {
		<-connected
		s.handler.Load().Close()
		s.attach()
		a.Run("say During.")
		close(mayResume)
	}()
	next, stop := iter.Pull2(gated.Events(s.Ctx, client.Stream{Latest: true, Kinds: []string{"turn.finished"}}))
	defer stop()
	event, err, _ := next()
	assert.Equal(t, "During.", Must(event, err).Payload().(agent.TurnFinished).Output)
}

type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAgentsOutputCannotForgeAnEvent(t *testing.T) {
	s := simulated(t)
	c := s.as(home, operator)
	id := c.start(Unrestricted).ID
	line := "{\"jsonrpc\":\"2.0\",\"method\":\"odd\",\"params\":{\"a\":\r\"\\n\\nevent: end\\ndata: {}\\n\\n\"\r}}\n"
	c.run(id, fmt.Sprintf("raw %q", line), "huge 1000000")
	stream := c.do("GET /v1/sessions/"+id+"/events?follow=false", "").body
	assert.NotContains(t, stream, "\r")
	assert.Equal(t, 1, strings.Count(stream, "\nevent: "))
	journal := Must(collect(Must(s.Get(s.Ctx, id)).Events(s.Ctx, runtime.NoFollow())))
	received := Must(collect(c.Session(id).Events(s.Ctx, client.Stream{NoFollow: true})))
	assert.JSONEq(t, string(codec.MustMarshal(journal)), string(codec.MustMarshal(received[:len(journal)])))
	assert.Contains(t, stream, `"method":"odd"`)
}

func TestStreamsAndWaitsEndWithTheirToken(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		recheck time.Duration
		revoke  func(owner caller, id string) error
	}{
		"through the API": {time.Hour, func(owner caller, id string) error {
			return owner.Call(owner.site.Ctx, http.MethodDelete, "/v1/tokens/"+id, nil, nil)
		}},
		"by another process": {time.Millisecond, func(owner caller, id string) error { return owner.site.keyring.Revoke(owner.site.Ctx, "", id) }},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(Simulated(t), server.Config{Recheck: test.recheck})
			owner, reader := s.as(home, admin), s.as(home, viewer)
			id := owner.start(Unrestricted).ID
			owner.begin(id, "hold")
			kept := owner.open("GET /v1/events", "")
			defer kept.Body.Close()
			ended := make(chan error)
			go func() { _, err := collect(reader.Events(s.Ctx, client.Stream{})); ended <- err }()
			go func() { ended <- reader.Call(s.Ctx, http.MethodGet, "/v1/sessions/"+id+"/turns/1?wait=5m", nil, nil) }()
			following(owner, 3)
			require.NoError(t, test.revoke(owner, reader.token.ID))
			assert.ErrorIs(t, <-ended, api.ErrUnauthenticated)
			assert.ErrorIs(t, <-ended, api.ErrUnauthenticated)
			following(owner, 1)
		})
	}
}

func TestClientThatReadsNothingIsDroppedAndLosesNothing(t *testing.T) {
	t.Parallel()
	s := serve(Simulated(t), server.Config{})
	c := s.as(home, operator)
	id := c.start(Unrestricted).ID
	c.run(id, "flood 400 50000")
	s.config.Patience = 200 * time.Millisecond
	s.restart()
	stalled := c.open("GET /v1/sessions/"+id+"/events", "")
	defer stalled.Body.Close()
	following(c, 0)
	_, err := io.Copy(io.Discard, stalled.Body)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	s.config.Patience = 0
	s.restart()
	assert.Greater(t, len(Must(collect(c.Session(id).Events(s.Ctx, client.Stream{NoFollow: true, Kinds: []string{"message"}})))), 400)
}

func TestIdleStreamBeatsAndEachTenantHasItsOwnLimit(t *testing.T) {
	t.Parallel()
	NeedConfinement(t)
	s := serve(Simulated(t), server.Config{MaxStreams: 1, Heartbeat: time.Millisecond})
	a, b := s.as("a", viewer), s.as("b", viewer)
	stream := a.open("GET /v1/events", "")
	defer stream.Body.Close()
	for lines, beats := bufio.NewScanner(stream.Body), 0; beats < 3; beats += strings.Count(lines.Text(), ":") {
		require.True(t, lines.Scan())
	}
	refused := a.do("GET /v1/events", "")
	assert.Equal(t, http.StatusTooManyRequests, refused.status)
	assert.Equal(t, "1", refused.header.Get("Retry-After"))
	assert.Equal(t, http.StatusOK, b.do("GET /v1/events?follow=false", "").status)
}

func TestStreamsEndWithTheirSessionTenantOrCaller(t *testing.T) {
	s := simulated(t)
	c := s.as("acme", admin)
	session := c.Session(c.start(Unrestricted).ID)
	ended := make(chan error)
	go func() { _, err := collect(session.Events(s.Ctx, client.Stream{})); ended <- err }()
	following(c, 1)
	require.NoError(t, session.Delete(s.Ctx, false))
	assert.ErrorIs(t, <-ended, agent.ErrNotFound)

	ctx, cancel := context.WithCancel(s.Ctx)
	go func() { _, err := collect(c.Events(ctx, client.Stream{})); ended <- err }()
	following(c, 1)
	cancel()
	assert.ErrorIs(t, <-ended, context.Canceled)
	following(c, 0)

	go func() { _, err := collect(c.Events(s.Ctx, client.Stream{})); ended <- err }()
	following(c, 1)
	require.NoError(t, c.Call(s.Ctx, http.MethodDelete, "/v1/tenant?confirm=acme", nil, nil))
	assert.ErrorIs(t, <-ended, api.ErrUnauthenticated)
	assert.Len(t, s.Tenants(), 1)
}
