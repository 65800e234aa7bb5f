package server_test

import (
	"errors"
	"fmt"
	"io"
	"net"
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

func TestBadRequestsNameTheirCause(t *testing.T) {
	s := simulated(t)
	c := s.as(home, admin)
	path := "/v1/sessions/" + Must(c.Start(s.Ctx, api.NewSession{Hibernated: true})).ID
	for _, test := range []struct {
		line, body string
		status     int
		cause      string
	}{
		{"POST /v1/sessions", `{"workspce": "x"}`, 422, `unknown field "workspce"; did you mean "workspace"?`},
		{"POST /v1/sessions", `{"policy": {"deny_pattern": []}}`, 422, `unknown field "policy.deny_pattern"; did you mean "deny_patterns"?`},
		{"POST /v1/sessions", `{"cli": "/bin/sh"}`, 422, "only the host can set that"},
		{"POST /v1/sessions", `{"env": {}}`, 422, "only the host can set that"},
		{"POST /v1/sessions", `{"mcp_servers": []}`, 422, "only the host can set that"},
		{"POST /v1/sessions", `{"trust_workspace": true}`, 422, "only the host can set that"},
		{"POST /v1/sessions", `{"workspace": "` + s.Folder() + `"}`, 403, "root"},
		{"POST /v1/sessions", `{"profile": "fast"}`, 422, `no profile "fast"`},
		{"POST /v1/sessions", `{"policy": {"yolo_timeout": 60}}`, 422, `"policy.yolo_timeout": expected a time with a unit`},
		{"POST /v1/sessions", `{"policy": {"yolo_timeout": "soon"}}`, 422, `"policy.yolo_timeout": expected a time with a unit`},
		{"POST /v1/sessions", `{"policy": {"deny": "write"}}`, 422, `"policy.deny": expected a list`},
		{"POST /v1/sessions", `{"name": "a", "name": "b"}`, 422, "duplicate"},
		{"POST /v1/sessions", `[]`, 422, "expected an object"},
		{"POST /v1/sessions", `name=a`, 422, "not valid JSON"},
		{"POST /v1/sessions", strings.Repeat("[", 100_000), 422, ""},
		{"POST /v1/sessions", `{"name": "` + strings.Repeat("x", 1<<20) + `"}`, 413, "limit of 1 MiB"},
		{"POST ~/prompts", "", 400, "body is required"},
		{"POST ~/prompts", `{"text": " "}`, 422, "the prompt is empty"},
		{"POST ~/prompts", `{"text": "a", "images": [{"data": "?"}]}`, 422, `"images.0.data": expected text in base64`},
		{"POST ~/stop", `{"force": true}`, 422, `unknown field "force"`},
		{"POST /v1/approvals/a/decision", `{"decision": "allow", "by": "someone"}`, 422, `unknown field "by"`},
		{"POST /v1/tokens", `{"role": "root"}`, 422, "use viewer, operator or admin"},
		{"GET /v1/sessions?stat=idle", "", 422, "query.stat: unknown query parameter"},
		{"GET /v1/sessions?state=asleep", "", 422, `no state "asleep"`},
		{"GET /v1/sessions?limit=1001", "", 422, "query.limit"},
		{"GET /v1/audit?since=yesterday", "", 422, "query.since"},
		{"GET /v1/events?kinds=turn.finish", "", 422, `did you mean "turn.finished"?`},
		{"GET ~/turns/1?wait=30", "", 422, "a time with a unit"},
		{"GET ~/turns/1?wait=1h", "", 422, "at most 10m"},
		{"GET ~/turns/9/events", "", 404, "turn"},
		{"GET /v1/session", "", 404, "no route"},
		{"PUT /v1/sessions", "", 405, "GET or POST"},
		{"DELETE /v1/tenant?confirm=other", "", 422, "your tenant's name"},
		{"DELETE /v1/tenant?confirm=default", "", 422, "cannot be deleted"},
	} {
		got := c.do(strings.Replace(test.line, "~", path, 1), test.body)
		var problem api.Problem
		name := fmt.Sprintf("%s %.60s", test.line, test.body)
		require.NoError(t, codec.Unmarshal([]byte(got.body), &problem), name)
		assert.Equal(t, []any{test.status, test.status, "application/problem+json"}, []any{got.status, problem.Status, got.header.Get("Content-Type")}, name)
		assert.Contains(t, problem.Detail, test.cause, name)
		assert.NotEmpty(t, problem.Code, name)
		assert.Less(t, len(got.body), 600, name)
	}
	assert.Len(t, Must(c.List(s.Ctx, agent.SessionFilter{})).Items, 1)
	for _, id := range []string{"", ".", "..", "a/b", "a?b"} {
		_, err := c.Session(id).Info(s.Ctx)
		assert.ErrorIs(t, err, agent.ErrNotFound, id)
	}
}

func TestRepeatedRequestsTakeEffectOnce(t *testing.T) {
	s := simulated(t)
	c := s.as(home, operator)
	session := Must(c.Start(s.Ctx, api.NewSession{Key: "job"}))
	s.restart()
	assert.Contains(t, c.do("POST /v1/sessions", "", "Idempotency-Key", "job", "Content-Type", "application/x-www-form-urlencoded").body, session.ID)
	_, err := c.Start(s.Ctx, api.NewSession{Key: "job", Name: "other"})
	assert.ErrorIs(t, err, agent.ErrConflict)

	line := "POST /v1/sessions/" + session.ID + "/prompts"
	Must(c.Session(session.ID).Send(s.Ctx, agent.Prompt{Text: "Hello", Key: "first"}))
	assert.Contains(t, c.do(line, `{"text": "Hello"}`, "Idempotency-Key", "first").body, `"id":1,`)
	assert.Equal(t, http.StatusConflict, c.do(line, `{"text": "Other"}`, "Idempotency-Key", "first").status)
	assert.Equal(t, http.StatusUnprocessableEntity, c.do(line, `{"text": "Hello", "idempotency_key": "a"}`, "Idempotency-Key", "b").status)
}

func TestQuotaAndUnknownTenantComeThroughTheClientTyped(t *testing.T) {
	s := simulated(t, withTenants(map[string]runtime.TenantConfig{"small": {Quota: agent.Quota{TokensPerDay: 1}}}))
	c := s.as("small", operator)
	id := c.start(Unrestricted).ID
	c.run(id)
	_, err := c.Session(id).Send(s.Ctx, agent.Prompt{Text: "More"})
	require.ErrorIs(t, err, agent.ErrQuota)
	fault, _ := errors.AsType[*agent.Fault](err)
	assert.Positive(t, fault.RetryAfter)
	got := c.do("POST /v1/sessions/"+id+"/prompts", `{"text": "More"}`)
	assert.Equal(t, http.StatusTooManyRequests, got.status)
	assert.Regexp(t, `^[1-9]\d*$`, got.header.Get("Retry-After"))

	_, err = s.as("unlisted", admin).Me(s.Ctx)
	assert.ErrorIs(t, err, agent.ErrDenied)
}

func TestSettingsListsAndDecisionsReachTheRuntime(t *testing.T) {
	s := simulated(t)
	c := s.as(home, admin)
	for _, name := range []string{"red 1", "blue", "red 2"} {
		Must(c.Start(s.Ctx, api.NewSession{Name: name, Hibernated: true}))
	}
	var names []string
	for info, err := range client.All(func(paging agent.Paging) (agent.Page[agent.SessionInfo], error) {
		paging.Limit = 1
		return c.List(s.Ctx, agent.SessionFilter{Search: "red", Newest: true, Paging: paging})
	}) {
		names = append(names, Must(info, err).Spec.Name)
	}
	assert.Equal(t, []string{"red 2", "red 1"}, names)
	assert.Equal(t, 3, Must(c.Tenant(s.Ctx)).Sessions[agent.StateHibernated])
	assert.JSONEq(t, `{"items": []}`, c.do("GET /v1/approvals", "").body)

	id := c.start(agent.Policy{}).ID
	assert.Contains(t, c.do("PUT /v1/sessions/"+id+"/budgets", `{"turn": {"time": "90s"}}`).body, `"time":"1m30s"`)
	turn := c.begin(id, "run touch made")
	approval := first[agent.ApprovalRequested](s, turn).Approval
	assert.Contains(t, c.do("GET /v1/sessions/"+id+"/turns/1?wait=1ms", "").body, `"status":"running"`)
	decided := Must(c.Decide(s.Ctx, approval.ID, api.Answer{Action: agent.Deny}))
	assert.Equal(t, "default-admin ("+c.token.ID+")", decided.Decision.By)
	_, err := c.Decide(s.Ctx, approval.ID, api.Answer{Action: agent.Allow})
	assert.ErrorIs(t, err, agent.ErrConflict)
	Must(turn.Wait(s.Ctx))
	assert.NotEmpty(t, Must(c.Audit(s.Ctx, agent.AuditFilter{Tool: "run_command", Since: approval.CreatedAt.In(time.FixedZone("", 3600))})).Items)
	assert.Empty(t, Must(c.Audit(s.Ctx, agent.AuditFilter{Since: time.Now().Add(time.Hour)})).Items)

	_, err = c.begin(id, "fail 401").Wait(s.Ctx)
	assert.ErrorIs(t, err, agent.ErrProviderAuth)
}

func TestHostsOwnAuthentication(t *testing.T) {
	t.Parallel()
	s := serve(Simulated(t), server.Config{Authenticate: func(r *http.Request) (api.Identity, error) {
		switch r.Header.Get("Cookie") {
		case "member":
			return api.Identity{Tenant: home, Role: operator}, nil
		case "roleless":
			return api.Identity{Tenant: home}, nil
		case "homeless":
			return api.Identity{Role: admin}, nil
		case "outage":
			return api.Identity{}, errors.New("no database at /secret/path")
		}
		return api.Identity{}, api.ErrUnauthenticated
	}})
	for cookie, status := range map[string]int{"member": 200, "roleless": 403, "homeless": 422, "outage": 500, "": 401} {
		got := s.nobody().do("GET /v1/sessions", "", "Cookie", cookie)
		assert.Equal(t, status, got.status, cookie)
		assert.NotContains(t, got.body, "/secret/path")
	}
	assert.Equal(t, http.StatusForbidden, s.nobody().do("POST /v1/sessions", "", "Cookie", "member", "Sec-Fetch-Site", "cross-site").status)
	assert.Equal(t, http.StatusCreated, s.nobody().do("POST /v1/sessions", "", "Cookie", "member", "Sec-Fetch-Site", "same-origin").status)

	s.handler.Load().Close()
	assert.Equal(t, http.StatusOK, s.nobody().do("GET /healthz", "").status)
	assert.Equal(t, http.StatusServiceUnavailable, s.nobody().do("GET /readyz", "").status)
	_, err := server.New(server.Config{Runtime: s.Runtime})
	assert.ErrorIs(t, err, agent.ErrInvalid, "there is no server without authentication")
}

func TestBodyThatNeverComesIsGivenUpOn(t *testing.T) {
	t.Parallel()
	s := serve(Simulated(t), server.Config{Patience: 200 * time.Millisecond})
	for _, token := range []string{s.as(home, operator).token.Secret, "wrong"} {
		conn := Must(net.Dial("tcp", s.web.Listener.Addr().String()))
		defer conn.Close()
		require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		fmt.Fprintf(conn, "POST /v1/sessions HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer %s\r\nContent-Length: 9\r\n\r\n{", token)
		_, err := io.ReadAll(conn)
		assert.NoError(t, err, "the server closes the connection")
	}
	assert.Empty(t, Must(s.List(s.Ctx, agent.SessionFilter{})).Items)
}
