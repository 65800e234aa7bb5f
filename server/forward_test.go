package server_test

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
	"github.com/drover-runtime/drover/server/internal/meshtest"
)

func TestOnlyAnIdentityIsPassedOnAndOnlyPeersHeedIt(t *testing.T) {
	f := threeNodes(t, server.Config{})
	ada := f.b.as("ada", viewer)
	id := f.on(f.a, f.b.as("ada", operator), Unrestricted)
	var seen atomic.Pointer[http.Header]
	f.a.intercept(func(w http.ResponseWriter, r *http.Request, peers http.Handler) {
		seen.Store(&r.Header)
		peers.ServeHTTP(w, r)
	})
	forged := base64.RawURLEncoding.EncodeToString([]byte(`{"tenant": "ada", "role": "admin"}`))
	assert.Equal(t, http.StatusOK, ada.do("GET /v1/sessions/"+id, "", "Cookie", "a=b", "X-Key", "c", "Drover-Caller", forged).status)
	header := *seen.Load()
	assert.Empty(t, header.Get("Authorization")+header.Get("Cookie")+header.Get("X-Key"))
	assert.Contains(t, string(Must(base64.RawURLEncoding.DecodeString(header.Get("Drover-Caller")))), `"viewer"`)
	assert.Equal(t, http.StatusUnauthorized, f.a.nobody().do("GET /v1/sessions/"+id, "", "Drover-Caller", forged).status)
	assert.Equal(t, http.StatusNotFound, f.a.as("bob", admin).do("GET /v1/sessions/"+id, "", "Drover-Caller", forged).status)

	atPeers := func(n node, header http.Header) int {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/v1/sessions/"+id, nil)
		r.Header = header
		n.handler.Load().Peers().ServeHTTP(w, r)
		return w.Code
	}
	assert.Equal(t, http.StatusMisdirectedRequest, atPeers(f.c, header), "a peer does not forward")
	assert.Equal(t, http.StatusUnauthorized, atPeers(f.a, http.Header{"Authorization": {"Bearer " + ada.token.Secret}}))

	before := f.a.mesh.Lookups.Load()
	Must(ada.through(f.a.site).Session(id).Info(f.a.Ctx))
	assert.Equal(t, before, f.a.mesh.Lookups.Load(), "the owner asks nobody")
}

func TestOnlyWhatIsSafeIsSentTwice(t *testing.T) {
	f := threeNodes(t, server.Config{})
	ada := f.b.as("ada", admin)
	id := f.on(f.a, ada, agent.Policy{})
	path := "/v1/sessions/" + id
	approval := first[agent.ApprovalRequested](f.b.site, ada.begin(id, "write note.txt text")).Approval
	Must(ada.Approval(f.b.Ctx, approval.ID))

	for _, one := range []struct {
		line, body, key string
		sent            int32
	}{
		{"GET " + path, "", "", 2},
		{"POST " + path + "/prompts", `{"text": "a"}`, "", 1},
		{"POST " + path + "/prompts", `{"text": "b"}`, "header", 2},
		{"POST " + path + "/prompts", `{"text": "c", "idempotency_key": "body"}`, "", 2},
		{"POST " + path + "/commands", `{"line": "/help"}`, "unheeded", 1},
		{"POST /v1/sessions", `{"hibernated": true}`, "", 1},
		{"POST /v1/sessions", `{"hibernated": true, "idempotency_key": "once"}`, "", 2},
		{"POST /v1/approvals/" + approval.ID + "/decision", `{"decision": "deny"}`, "", 2},
	} {
		var sent atomic.Int32
		f.a.intercept(func(w http.ResponseWriter, r *http.Request, peers http.Handler) {
			if sent.Add(1) == 1 { // it takes effect, and the answer is lost
				peers.ServeHTTP(httptest.NewRecorder(), r)
				panic(http.ErrAbortHandler)
			}
			peers.ServeHTTP(w, r)
		})
		got := ada.do(one.line, one.body, "Idempotency-Key", one.key)
		if assert.Equal(t, one.sent, sent.Load(), "%+v", one); one.sent == 1 {
			assert.Equal(t, http.StatusServiceUnavailable, got.status)
			assert.Contains(t, got.body, "node a does not answer; the request may have taken effect")
		} else {
			assert.Less(t, got.status, 300, got.body)
		}
	}
	var turns agent.Page[agent.TurnInfo]
	require.NoError(t, ada.Call(f.b.Ctx, http.MethodGet, path+"/turns", nil, &turns))
	assert.Len(t, turns.Items, 5)
	assert.Len(t, Must(ada.List(f.b.Ctx, agent.SessionFilter{})).Items, 3)
}

func TestRequestsAndStreamsRideOutAMove(t *testing.T) {
	for name, entry := range map[string]func(*cluster) node{"forwarded": func(f *cluster) node { return f.b }, "at the owner": func(f *cluster) node { return f.a }} {
		t.Run(name, func(t *testing.T) {
			f := threeNodes(t, server.Config{})
			ada, ctx := entry(f).as("ada", operator), f.a.Ctx
			id := f.on(f.a, ada, agent.Policy{})
			turn := ada.begin(id, "write note.txt text", "say Done.")
			approval := first[agent.ApprovalRequested](f.a.site, turn).Approval
			f.a.Until("its stream has gone", func() bool { return f.a.mesh.Serving() == 0 })

			raw := ada.open("GET /v1/sessions/"+id+"/events", "")
			defer raw.Body.Close()
			followed := later(func() []agent.Event { return Must(collect(turn.Events(ctx, client.Stream{}))) })
			waited := later(func() answer { return ada.do("GET /v1/sessions/"+id+"/turns/1?wait=1m", "") })
			f.a.Until("all three are open", func() bool { return f.a.mesh.Serving() == 3 })
			heir := f.join("d", f.a.Rig)
			f.a.mesh.Yield()
			assert.Regexp(t, `event: problem\ndata: .*"unavailable".*\n\n$`, string(Must(io.ReadAll(raw.Body))))
			f.a.Until("the others have resumed", func() bool { return heir.mesh.Serving() == 2 })

			Must(ada.Decide(ctx, approval.ID, api.Answer{Action: agent.Allow}))
			assert.Contains(t, waited().body, `"completed"`)
			assert.Equal(t, Must(collect(turn.Events(ctx, client.Stream{}))), followed())
		})
	}
}

func TestRequestsRideOutAFrozenNodeAndADeadOne(t *testing.T) {
	f := threeNodes(t, server.Config{})
	ada := f.b.as("ada", operator)
	path := "/v1/sessions/" + f.on(f.a, ada, Unrestricted)
	taken := f.a.freeze()
	read, change := later(func() answer { return ada.do("GET "+path, "") }), later(func() answer { return ada.do("POST "+path+"/stop", "") })
	f.a.Until("both hang", func() bool { return taken.Load() == 2 })
	f.a.mesh.Lose()
	assert.Contains(t, change().body, "node a is missing; the request may have taken effect")
	heir := f.join("d", f.a.Rig)
	f.a.mesh.Yield()
	assert.Equal(t, http.StatusOK, read().status)

	heir.mesh.Unplug()
	change = later(func() answer { return ada.through(f.c.site).do("POST "+path+"/stop", "") })
	f.a.Until("it has been refused a connection", func() bool { return f.c.mesh.Lookups.Load() > 1 })
	f.a.thaw()
	f.a.mesh.Return()
	heir.mesh.Yield()
	assert.Equal(t, http.StatusOK, change().status)
}

func TestLostNodeIsNamedAndNothingOfItsIsNotFound(t *testing.T) {
	f := threeNodes(t, server.Config{Reroute: 30 * time.Millisecond})
	ada := f.b.as("ada", admin)
	id := f.on(f.a, ada, agent.Policy{})
	approval := first[agent.ApprovalRequested](f.b.site, ada.begin(id, "write note.txt text")).Approval
	assert.Equal(t, http.StatusNotFound, ada.do("GET /v1/approvals/apr_none", "").status)
	f.c.mesh.NextEra()
	assert.Contains(t, ada.do("GET /v1/approvals/apr_none", "").body, "sessions are changing nodes")

	f.a.mesh.Lose()
	for _, line := range []string{
		"GET /v1/sessions/" + id, "POST /v1/sessions/" + id + "/stop", "GET /v1/approvals/" + approval.ID, "DELETE /v1/grants/any",
		"GET /v1/approvals?session=" + id, "GET /v1/audit?session=" + id, "GET /v1/audit/export",
	} {
		got := ada.do(line, "")
		assert.Equal(t, http.StatusServiceUnavailable, got.status, line)
		assert.Equal(t, "1", got.header.Get("Retry-After"), line)
		assert.Regexp(t, `node a\b.*"unavailable"`, got.body, line)
	}
	cutOff := ada.through(f.a.site)
	for line, status := range map[string]int{"GET /readyz": 503, "GET /v1/sessions/" + id: 503, "GET /v1/usage": 503, "GET /healthz": 200, "GET /metrics": 200} {
		assert.Equal(t, status, cutOff.do(line, "").status, line)
	}
	assert.Equal(t, http.StatusOK, ada.do("GET /readyz", "").status)
}

func TestForwardedStreamsAndWaitsAreHeldWhereTheyCameIn(t *testing.T) {
	f := threeNodes(t, server.Config{MaxStreams: 2})
	ada, bob := f.b.as("ada", operator), f.b.as("ada", viewer)
	id := f.on(f.a, ada, Unrestricted)
	ada.begin(id, "hold")
	open := func(c caller) (stream func() string, wait func() answer) {
		f.a.Until("none is open", func() bool { return f.a.mesh.Serving() == 0 })
		raw := c.open("GET /v1/sessions/"+id+"/events?kinds=automode", "")
		t.Cleanup(func() { raw.Body.Close() })
		wait = later(func() answer { return c.do("GET /v1/sessions/"+id+"/turns/1?wait=1m", "") })
		f.a.Until("both are open", func() bool { return f.a.mesh.Serving() == 2 })
		return func() string { return string(Must(io.ReadAll(raw.Body))) }, wait
	}
	stream, wait := open(bob)
	assert.Equal(t, http.StatusTooManyRequests, ada.do("GET /v1/sessions/"+id+"/events", "").status)
	require.NoError(t, f.b.keyring.Revoke(f.b.Ctx, "ada", bob.token.ID))
	f.b.handler.Load().Recheck()
	assert.Contains(t, stream(), `"unauthenticated"`)
	assert.Equal(t, http.StatusUnauthorized, wait().status)

	stream, wait = open(ada)
	f.b.handler.Load().Close()
	assert.Contains(t, stream(), `"closed"`)
	assert.Contains(t, wait().body, `"closed"`)
}

func TestAnswerThatBreaksOffNeverLooksWhole(t *testing.T) {
	f := threeNodes(t, server.Config{})
	ada := f.b.as("ada", operator)
	id := f.on(f.a, ada, Unrestricted)
	for _, one := range [][2]string{{"text/event-stream", ":\n\ndata: {"}, {"application/jsonl", "{}\n\n"}} {
		f.a.intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Content-Type", one[0])
			_, _ = io.WriteString(w, strings.Repeat(one[1], 10_000))
			assert.NoError(t, http.NewResponseController(w).Flush())
			panic(http.ErrAbortHandler)
		})
		raw := ada.open("GET /v1/audit/export?session="+id, "")
		_, err := io.ReadAll(raw.Body)
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF, one[0])
		assert.NoError(t, raw.Body.Close())
	}
}

func TestCreateIsPlacedAgainWhenItsNodeDeclinesOrLosesItsKey(t *testing.T) {
	f := threeNodes(t, server.Config{})
	f.a.handler.Load().Close()
	f.c.intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = io.WriteString(w, `{"status": 503, "code": "unavailable", "detail": "another node has the key"}`)
	})
	ada := f.b.as("ada", operator)
	for key, nodes := range map[string][]node{"": {f.a, f.b}, "key": {f.a, f.c, f.b}} {
		f.Place = func(given string) *meshtest.Node {
			assert.Equal(t, key, given)
			defer func() { nodes = nodes[1:] }()
			return nodes[0].mesh
		}
		id := Must(ada.Start(f.b.Ctx, api.NewSession{Hibernated: true, Key: key})).ID
		Must(Must(f.b.For(f.b.Ctx, "ada")).Get(f.b.Ctx, id))
		assert.Empty(t, nodes)
	}
}

func TestHugeBodyIsPassedOnAsItComesAndOnlyOnce(t *testing.T) {
	f := threeNodes(t, server.Config{})
	ada := f.b.as("ada", admin)
	var sent atomic.Int32
	body, feed := io.Pipe()
	f.a.intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		sent.Add(1)
		Must(io.ReadFull(r.Body, make([]byte, 1<<20))) // before the client has sent the rest
		assert.NoError(t, feed.Close())
		w.WriteHeader(http.StatusMisdirectedRequest)
	})
	go feed.Write(make([]byte, 1<<20)) //nolint:errcheck // the node reads it
	request := Must(http.NewRequestWithContext(f.b.Ctx, http.MethodPost, f.b.web.URL+"/v1/sessions/import", body))
	request.Header.Set("Authorization", "Bearer "+ada.token.Secret)
	response, err := f.b.web.Client().Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusServiceUnavailable, response.StatusCode)
	assert.EqualValues(t, 1, sent.Load())
}

func TestTrailersArePassedOn(t *testing.T) {
	f := threeNodes(t, server.Config{})
	ada := f.b.as("ada", admin)
	id := f.on(f.a, ada, Unrestricted)
	f.a.intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Trailer", "Note")
		_, _ = io.WriteString(w, "archive")
		w.Header().Set("Note", "one")
	})
	for _, entry := range []node{f.b, f.c} {
		raw := ada.through(entry.site).open("GET /v1/sessions/"+id+"/export", "")
		assert.Equal(t, "archive", string(Must(io.ReadAll(raw.Body))))
		assert.Equal(t, http.Header{"Note": {"one"}}, raw.Trailer)
		assert.NoError(t, raw.Body.Close())
	}
}
