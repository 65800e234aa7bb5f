package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/internal/codec"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/server/api"
)

// step is a route, the least role that it takes, and a request that it accepts.
type step struct {
	role api.Role
	// line is a method and a path, in which "~" is /v1/sessions/{id}.
	line, body string
}

const (
	anyone   api.Role = ""
	viewer            = api.Viewer
	operator          = api.Operator
	admin             = api.Admin

	// private is in all of the victim's data.
	private = "marmalade"
	skill   = `{"content": "---\nname: marmalade\ndescription: A skill\n---\nStir.\n"}`
)

// walk has every route, in an order in which each succeeds for its owner.
var walk = []step{
	{anyone, "GET /healthz", ""},
	{anyone, "GET /readyz", ""},
	{anyone, "GET /openapi.json", ""},
	{viewer, "GET /metrics", ""},
	{viewer, "GET /v1/me", ""},
	{viewer, "GET /v1/tenant", ""},
	{viewer, "GET /v1/nodes", ""},
	{viewer, "GET /v1/usage", ""},
	{viewer, "GET /v1/activity", ""},
	{viewer, "GET /v1/audit", ""},
	{viewer, "GET /v1/audit/export", ""},
	{viewer, "GET /v1/events?follow=false", ""},
	{viewer, "GET /v1/sessions", ""},
	{operator, "POST /v1/sessions", `{"hibernated": true}`},
	{viewer, "GET /v1/approvals?all=true", ""},
	{viewer, "GET /v1/approvals/{id}", ""},
	{operator, "POST /v1/approvals/{id}/decision", `{"decision": "allow", "remember": "tenant"}`},
	{viewer, "GET /v1/grants", ""},
	{admin, "DELETE /v1/grants/{id}", ""},
	{admin, "GET /v1/tokens", ""},
	{admin, "POST /v1/tokens", `{"role": "viewer"}`},
	{admin, "DELETE /v1/tokens/{id}", ""},

	{viewer, "GET ~", ""},
	{viewer, "GET ~/events?follow=false", ""},
	{viewer, "GET ~/turns", ""},
	{viewer, "GET ~/turns/{turn}?wait=1m", ""},
	{viewer, "GET ~/turns/{turn}/events", ""},
	{viewer, "GET ~/messages", ""},
	{viewer, "GET ~/conversations", ""},
	{viewer, "GET ~/conversations/{conversation}", ""},
	{viewer, "GET ~/diff", ""},
	{operator, "POST ~/diff/collected", `{"checkpoint": "{checkpoint}"}`},
	{viewer, "GET ~/workspace/patch", ""},
	{admin, "PUT ~/workspace", "{archive}"},
	{admin, "POST ~/workspace/exec", `{"line": "true", "timeout": "1m"}`},
	{admin, "POST ~/workspace/rebase", ""},
	{admin, "GET ~/export", ""},
	{admin, "POST /v1/sessions/import", "{exported}"},
	{operator, "GET ~/context", ""},
	{operator, "GET ~/tools", ""},
	{operator, "GET ~/mcp/servers", ""},
	{operator, "GET ~/mcp/tools", ""},
	{operator, "POST ~/fork", `{"name": "twin"}`},
	{operator, "POST ~/handoff", ""},
	{operator, "POST ~/reset", "{}"},
	{operator, "POST ~/handoff/attach", `{"latest": true}`},
	{operator, "POST ~/attach", `{"id": "{conversation}"}`},

	{viewer, "GET /v1/skills", ""},
	{admin, "POST /v1/skills", strings.ReplaceAll(skill, private, "other")},
	{operator, "POST ~/skills", `{"name": "marmalade"}`},
	{viewer, "GET ~/skills", ""},
	{admin, "DELETE /v1/skills/{skill}", ""},
	{operator, "POST ~/skills/recommend", ""},
	{operator, "POST ~/skills/generate", `{"scope": "user"}`},
	{operator, "POST ~/skills/update", ""},

	{operator, "PUT ~/model", `{"name": "other"}`},
	{operator, "PUT ~/plan-mode", `{"enabled": true}`},
	{operator, "PUT ~/compaction", `{"enabled": false}`},
	{operator, "PUT ~/budgets", `{"turn": {"time": "90s"}}`},
	{operator, "PUT ~/tools", `{"tools": []}`},
	{operator, "PUT ~/editor-tools", `{"tools": [{"name": "open", "server_name": "editor"}]}`},
	{admin, "PUT ~/policy", `{"deny": ["delete_path"]}`},
	{admin, "PUT ~/policy/mode", `{"mode": "restricted"}`},
	{admin, "PUT ~/policy/yolo", `{"pattern": "allow:read", "timeout": "1h"}`},
	{admin, "DELETE ~/policy/yolo", ""},

	{viewer, "GET ~/runs", ""},
	{viewer, "GET ~/runs/{run}", ""},
	{viewer, "GET ~/runs/{run}/iterations", ""},
	{operator, "POST ~/automode", `{"prompt": {hold}}`},
	{operator, "POST ~/automode/pause", ""},
	{operator, "POST ~/automode/resume", ""},
	{operator, "POST ~/automode/cancel", ""},
	{viewer, "GET ~/automode?wait=1m", ""},

	{operator, "POST ~/hibernate", ""},
	{operator, "POST ~/wake", ""},
	{operator, "POST ~/prompts", `{"text": "Hello"}`},
	{operator, "POST ~/commands", `{"line": "/help"}`},
	{operator, "POST ~/turns/{turn}/abort", ""},
	{operator, "POST ~/abort", ""},
	{operator, "POST ~/stop", ""},
	{operator, "POST ~/revive", ""},
	{admin, "DELETE ~?discard=true", ""},
	{admin, "DELETE /v1/tenant?confirm={tenant}", ""},
}

func (s step) route() string {
	route, _, _ := strings.Cut(strings.Replace(s.line, "~", "/v1/sessions/{id}", 1), "?")
	return route
}

func TestWalkAndManualCoverEveryRoute(t *testing.T) {
	var spec struct {
		Paths map[string]map[string]struct{ Security []struct{ Bearer []api.Role } }
	}
	require.NoError(t, json.Unmarshal([]byte(simulated(t).nobody().do("GET /openapi.json", "").body), &spec))
	served, walked := map[string]api.Role{}, map[string]api.Role{}
	for path, methods := range spec.Paths {
		for method, op := range methods {
			route := strings.ToUpper(method) + " " + path
			if served[route] = anyone; len(op.Security) > 0 {
				served[route] = op.Security[0].Bearer[0]
			}
		}
	}
	manual := Read("../docs/http.md")
	for _, step := range walk {
		walked[step.route()] = step.role
		line, _, _ := strings.Cut(step.line, "?")
		assert.True(t, strings.Contains(manual, "`"+line+"`"), "docs/http.md lacks %s", line)
	}
	assert.Equal(t, served, walked, "each route needs a step in the walk, with its role")
}

// furnish gives a tenant one of everything, and returns what fills in a step.
func furnish(s *site, owner caller) (session string, fill *strings.Replacer) {
	id := Must(owner.Start(s.Ctx, api.NewSession{Name: private})).ID
	turn := owner.begin(id, "write note.txt "+private, "say "+private)
	approval := first[agent.ApprovalRequested](s, turn).Approval
	Must(owner.Decide(s.Ctx, approval.ID, api.Answer{Action: agent.Allow, Remember: agent.ScopeTenant}))
	Must(turn.Wait(s.Ctx))
	for _, at := range []*site{s, owner.site} { // these runtimes share no library
		require.Equal(s.T, http.StatusCreated, owner.through(at).do("POST /v1/skills", skill).status)
	}

	tenant := Must(s.For(s.Ctx, owner.token.Tenant))
	handle := Must(tenant.Get(s.Ctx, id))
	Must(handle.Automode().Start(s.Ctx, agent.Automode{Prompt: private + agenttest.Script("say <promise>DONE</promise>")}))
	return id, strings.NewReplacer(
		"PUT ~/workspace", "PUT /v1/sessions/"+Must(owner.Start(s.Ctx, api.NewSession{Hibernated: true})).ID+"/workspace", "{archive}", packed(),
		"{exported}", exportedSession(owner),
		"~", "/v1/sessions/"+id, "{turn}", "1", "{skill}", private,
		"{run}", Must(handle.Automode().Wait(s.Ctx)).ID,
		"{conversation}", Must(handle.Info(s.Ctx)).SavedSession,
		"{checkpoint}", Must(handle.Workspace().Diff(s.Ctx)).Checkpoint,
		"{hold}", string(codec.MustMarshal("Wait."+agenttest.Script("hold"))),
		"approvals/{id}", "approvals/"+approval.ID,
		"grants/{id}", "grants/"+Must(tenant.Approvals().Grants(s.Ctx, agent.Paging{})).Items[0].ID,
		"tokens/{id}", "tokens/"+s.as(owner.token.Tenant, viewer).token.ID,
	)
}

var walkers = withTenants(map[string]runtime.TenantConfig{private: {RemoteExec: true}, "stranger": {}})

func TestEveryRouteWithNoTokenALesserRoleAndAnotherTenant(t *testing.T) {
	s := simulated(t, walkers)
	walkAll(t, s, s)
}

func TestEveryRouteThroughANodeThatHasNoSession(t *testing.T) {
	f := threeNodes(t, server.Config{}, walkers)
	walkAll(t, f.b.site, f.a.site)
}

// walkAll calls one site about what is at home on another.
func walkAll(t *testing.T, s, home *site) {
	home.Model.AnswerSideCalls(func(agenttest.Request) string {
		return `{"name": "made", "description": "A skill", "body": "Stir.", "allowedTools": [], "projectSummary": "", "audit": [], "recommendations": []}`
	})
	ours := map[api.Role]caller{viewer: s.as(private, viewer), operator: s.as(private, operator), admin: s.as(private, admin), anyone: s.nobody()}
	stranger, forged := s.as("stranger", admin), s.as(private, admin)
	forged.token.Secret = ours[admin].token.ID + strings.TrimPrefix(forged.token.Secret, forged.token.ID)
	session, fill := furnish(home, ours[admin])

	for _, step := range walk {
		as := func(c caller) answer {
			return c.do(strings.Replace(fill.Replace(step.line), "{tenant}", c.token.Tenant, 1), fill.Replace(step.body))
		}
		refused := func(c caller, status int) {
			got := as(c)
			assert.Equal(t, status, got.status, "%s as %q: %s", step.line, c.token.Name, got.body)
			assert.Equal(t, "application/problem+json", got.header.Get("Content-Type"), step.line)
		}
		if step.role != anyone {
			refused(s.nobody(), http.StatusUnauthorized)
			refused(forged, http.StatusUnauthorized)
			for _, role := range []api.Role{viewer, operator} {
				if !role.Includes(step.role) {
					refused(ours[role], http.StatusForbidden)
				}
			}
		}
		if strings.Contains(step.route(), "{") {
			refused(stranger, http.StatusNotFound)
		} else {
			got := as(stranger)
			assert.Less(t, got.status, 300, "%s: %s", step.line, got.body)
			assert.NotContains(t, got.body, private, step.line)
			assert.NotContains(t, got.body, session, step.line)
		}
		got := as(ours[step.role])
		assert.Less(t, got.status, 300, "%s as %s: %s", step.line, step.role, got.body)
	}
	assert.Empty(t, Must(s.keyring.List(s.Ctx, "")), "a tenant's tokens go with it")
	assert.NoDirExists(t, fmt.Sprint(home.Config.Dir, "/tenants/", private))
}
