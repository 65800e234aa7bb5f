package server_test

import (
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
)

// paged reads a list in small pages, each through another node.
func paged[T any](f *cluster, c caller, path string, limit int) (all []T) {
	for i, after := 0, ""; ; i++ {
		var page agent.Page[T]
		through := c.through([]node{f.a, f.b, f.c}[i%3].site)
		require.NoError(f.a.T, through.Call(f.a.Ctx, http.MethodGet, fmt.Sprint(path, "limit=", limit, "&after=", after), nil, &page))
		require.LessOrEqual(f.a.T, len(page.Items), limit)
		require.Empty(f.a.T, page.Missing)
		if all, after = append(all, page.Items...), page.Next; after == "" {
			return all
		}
	}
}

func each[T, U any](items []T, pick func(T) U) (picked []U) {
	for _, item := range items {
		picked = append(picked, pick(item))
	}
	return picked
}

func TestListsCoverAllNodesInOrderWithNoGapOrRepeat(t *testing.T) {
	f := threeNodes(t, server.Config{PeerPatience: time.Minute})
	ada, ctx := f.b.as("ada", admin), f.a.Ctx
	var ids, asked []string
	for i, n := range []node{f.a, f.c, f.b, f.a, f.a, f.a, f.c} {
		if ids = append(ids, f.on(n, ada, agent.Policy{})); i < 3 {
			turn := ada.begin(ids[i], "write note.txt text")
			asked = append(asked, first[agent.ApprovalRequested](n.site, turn).Approval.ID)
			Must(ada.through(f.c.site).Decide(ctx, asked[i], api.Answer{Action: agent.Allow, Remember: agent.ScopeSession}))
			Must(turn.Wait(ctx))
		}
	}
	assert.Equal(t, 4, Must(ada.Tenant(ctx)).Sessions[agent.StateHibernated])
	f.a.Until("all turns are counted", func() bool {
		turns := 0
		var page agent.Page[api.Activity]
		require.NoError(t, ada.Call(ctx, http.MethodGet, "/v1/activity", nil, &page))
		for _, step := range page.Items {
			turns += step.Turns
		}
		return turns == 3
	})
	var records []agent.AuditRecord
	for _, n := range []node{f.a, f.b, f.c} {
		records = append(records, Must(Must(n.For(ctx, "ada")).Audit().List(ctx, agent.AuditFilter{})).Items...)
	}
	slices.SortStableFunc(records, func(a, b agent.AuditRecord) int { return a.Time.Compare(b.Time) })

	f.join("d", f.a.Rig) // all that a has is now there twice
	sessionID := func(s agent.SessionInfo) string { return s.ID }
	for _, limit := range []int{1, 2, 3, 1000} {
		assert.Equal(t, ids, each(paged[agent.SessionInfo](f, ada, "/v1/sessions?", limit), sessionID))
		newest := each(paged[agent.SessionInfo](f, ada, "/v1/sessions?newest=true&state=hibernated&", limit), sessionID)
		slices.Reverse(newest)
		assert.Equal(t, ids[3:], newest)
		assert.Equal(t, asked, each(paged[agent.Approval](f, ada, "/v1/approvals?all=true&", limit), func(a agent.Approval) string { return a.ID }))
		assert.Equal(t, records, paged[agent.AuditRecord](f, ada, "/v1/audit?", limit))
		assert.ElementsMatch(t, ids[:3], each(paged[agent.Grant](f, ada, "/v1/grants?", limit), func(g agent.Grant) string { return g.Owner }))
	}
	lines := each(records, func(r agent.AuditRecord) string { return string(codec.MustMarshal(r)) + "\n" })
	assert.Equal(t, strings.Join(lines, ""), ada.do("GET /v1/audit/export", "").body)
	assert.Equal(t, http.StatusUnprocessableEntity, ada.do("GET /v1/audit?after=AAAA", "").status)

	for _, grant := range paged[agent.Grant](f, ada, "/v1/grants?", 10) {
		assert.Equal(t, http.StatusNoContent, ada.do("DELETE /v1/grants/"+grant.ID, "").status)
		assert.Equal(t, http.StatusNotFound, ada.do("DELETE /v1/grants/"+grant.ID, "").status)
	}
	own := paged[agent.AuditRecord](f, ada, "/v1/audit?session="+ids[1]+"&", 2)
	require.NoError(t, ada.Session(ids[1]).Delete(ctx, true))
	assert.NotEmpty(t, own)
	assert.Equal(t, own, paged[agent.AuditRecord](f, ada, "/v1/audit?session="+ids[1]+"&", 2), "the records outlive their session")
}

func TestListsSayWhichNodesAreMissing(t *testing.T) {
	f := threeNodes(t, server.Config{PeerPatience: 20 * time.Millisecond})
	ada, ctx := f.b.as("ada", operator), f.a.Ctx
	f.on(f.a, ada, Unrestricted)
	here := f.on(f.b, ada, Unrestricted)
	f.a.mesh.Lose()
	f.c.freeze()
	for _, path := range []string{"sessions", "approvals", "audit", "activity", "grants", "tenant"} {
		assert.Contains(t, ada.do("GET /v1/"+path, "").body, `"missing_nodes":["a","c"]`, path)
	}
	next, stop := iter.Pull2(client.All(func(paging agent.Paging) (agent.Page[agent.SessionInfo], error) {
		return ada.List(ctx, agent.SessionFilter{Paging: paging})
	}))
	defer stop()
	info, err, _ := next()
	assert.Equal(t, here, Must(info, err).ID)
	_, err, _ = next()
	assert.Equal(t, &client.Incomplete{Missing: []string{"a", "c"}}, err)

	assert.Equal(t, []api.NodeState{api.NodeMissing, api.NodeReady, api.NodeReady}, each(Must(ada.Nodes(ctx)), func(n api.Node) api.NodeState { return n.State }))
	assert.NotContains(t, ada.do("GET /v1/nodes", "").body, "127.0.0.1")
}

func TestServerThatRunsAloneHasNoNodesAndNoPeers(t *testing.T) {
	s := simulated(t)
	assert.JSONEq(t, `{"items": []}`, s.as("ada", viewer).do("GET /v1/nodes", "").body)
	assert.HTTPStatusCode(t, s.handler.Load().Peers().ServeHTTP, http.MethodGet, "/v1/me", nil, http.StatusUnauthorized)
}

func place(e agent.Event) string { return fmt.Sprint(e.Session, " ", e.Seq) }

func TestTenantsStreamGivesEachEventOnceThroughAnyNode(t *testing.T) {
	f := threeNodes(t, server.Config{PeerPatience: time.Minute})
	ada, ctx, nodes := f.b.as("ada", operator), f.a.Ctx, []node{f.a, f.b, f.c}
	f.on(f.a, f.b.as("bob", operator), Unrestricted)
	var want []string
	for _, n := range nodes {
		id := f.on(n, ada, Unrestricted)
		ada.run(id, "say Hello.")
		Must(ada.Session(id).Stop(ctx))
		want = append(want, each(Must(collect(ada.Session(id).Events(ctx, client.Stream{NoFollow: true}))), place)...)
	}
	var got []agent.Event
	for from, more := (client.Stream{NoFollow: true}), true; more; {
		more = false
		for event, err := range ada.through(nodes[len(got)/4%3].site).Events(ctx, from) {
			got, from.After = append(got, Must(event, err)), event.Cursor
			if more = len(got)%4 == 0; more {
				break
			}
		}
	}
	assert.ElementsMatch(t, want, each(got, place))

	for _, event := range got[:5] {
		rest := Must(collect(ada.Session(event.Session).Events(ctx, client.Stream{After: event.Cursor, NoFollow: true})))
		assert.Equal(t, event.Seq+1, rest[0].Seq, "its cursor serves its session too")
		_, err := collect(ada.Events(ctx, client.Stream{After: rest[0].Cursor}))
		assert.ErrorIs(t, err, agent.ErrCursorExpired, "but not the other way round")
	}
	assert.Len(t, Must(collect(ada.Events(ctx, client.Stream{NoFollow: true, Kinds: []string{"turn.finished"}}))), 3)
	assert.Empty(t, Must(collect(ada.Events(ctx, client.Stream{NoFollow: true, After: Must(ada.Tenant(ctx)).Cursor}))))
}

func TestTenantsStreamPicksUpNodesThatJoinOrReturn(t *testing.T) {
	f := threeNodes(t, server.Config{PeerPatience: time.Minute, Reroute: time.Millisecond})
	ada, ctx := f.b.as("ada", operator), f.a.Ctx
	f.on(f.a, ada, Unrestricted)
	f.on(f.c, ada, Unrestricted)
	f.a.mesh.Lose()
	_, err := collect(Must(client.New(client.Config{URL: f.b.web.URL, Token: ada.token.Secret, HTTP: f.b.web.Client(), Reconnect: -1})).Events(ctx, client.Stream{NoFollow: true}))
	assert.ErrorContains(t, err, "incomplete without node a")

	next, stop := iter.Pull2(ada.Events(ctx, client.Stream{After: Must(ada.Tenant(ctx)).Cursor, Kinds: []string{"session.state"}}))
	defer stop()
	hears := func(id string) {
		event, err, _ := next()
		require.Equal(t, id, Must(event, err).Session)
	}
	hears(f.on(f.c, ada, Unrestricted))
	f.a.mesh.Return()
	hears(f.on(f.a, ada, Unrestricted))
	hears(f.on(f.join("d", Simulated(t, anywhere)), ada, Unrestricted))
	f.c.mesh.Lose()
	unheard := Must(Must(f.c.For(ctx, "ada")).Create(ctx, agent.Spec{})).ID()
	hears(f.on(f.b, ada, Unrestricted))
	f.c.mesh.Return()
	hears(unheard)
}

func TestTenantsStreamExpiresWhenAnyNodeKnowsOfAMove(t *testing.T) {
	f := threeNodes(t, server.Config{PeerPatience: time.Minute})
	ada, ctx := f.b.as("ada", operator), f.a.Ctx
	f.on(f.a, ada, Unrestricted)
	old := Must(ada.Tenant(ctx)).Cursor
	raw := ada.open("GET /v1/events?after=latest", "")
	defer raw.Body.Close()
	f.a.Until("a is followed", func() bool { return f.a.mesh.Serving() == 1 })
	f.a.mesh.NextEra()
	arrived := f.on(f.a, ada, Unrestricted)
	rest := string(Must(io.ReadAll(raw.Body)))
	assert.Regexp(t, `event: problem\ndata: .*list again.*"cursor_expired"`, rest)
	assert.NotContains(t, rest, arrived)

	// A cursor may also be ahead of a node.
	f.b.mesh.NextEra()
	assert.Equal(t, http.StatusGone, ada.do("GET /v1/events?after="+old.String(), "").status)
	next, stop := iter.Pull2(ada.Events(ctx, client.Stream{Kinds: []string{"session.state"}}))
	defer stop()
	hears := func() string {
		event, err, _ := next()
		return Must(event, err).Session
	}
	hears()
	assert.Equal(t, arrived, hears())
	assert.Equal(t, f.on(f.c, ada, Unrestricted), hears())
	f.c.mesh.NextEra()
	assert.Equal(t, f.on(f.c, ada, Unrestricted), hears())
}

func TestTenantsStreamLeavesASlowReadersEventsOnTheirNode(t *testing.T) {
	f := threeNodes(t, server.Config{})
	ada, ctx := f.b.as("ada", operator), f.a.Ctx
	f.a.handler.Load().Close()
	f.a.config.Patience = 100 * time.Millisecond
	f.a.attach()
	var dropped atomic.Bool
	f.a.intercept(func(w http.ResponseWriter, r *http.Request, peers http.Handler) {
		defer func() { dropped.CompareAndSwap(false, r.URL.Path == "/v1/events") }()
		peers.ServeHTTP(w, r)
	})
	id := f.on(f.a, ada, Unrestricted)
	ada.run(id, "flood 500 50000")

	seq := uint64(0)
	for event, err := range ada.Events(ctx, client.Stream{}) {
		f.a.Until("a has waited for the reader in vain", dropped.Load)
		seq++
		if require.Equal(t, seq, Must(event, err).Seq); event.Kind == (agent.TurnFinished{}).Kind() {
			break
		}
	}
	assert.Greater(t, seq, uint64(500))
}
