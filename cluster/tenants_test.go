package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/cluster"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
)

func withQuota(quota agent.Quota) func(*cluster.Config) {
	return func(c *cluster.Config) {
		c.Runtime.Tenants = func(context.Context, string) (runtime.TenantConfig, error) {
			return runtime.TenantConfig{Quota: quota}, nil
		}
	}
}

// race makes calls at once, and counts those that succeed. The rest must be over quota.
func race(t *testing.T, count int, call func(i int) error) int {
	var group sync.WaitGroup
	var succeeded atomic.Int64
	for i := range count {
		group.Go(func() {
			if err := call(i); err == nil {
				succeeded.Add(1)
			} else {
				assert.ErrorIs(t, err, agent.ErrQuota)
			}
		})
	}
	group.Wait()
	return int(succeeded.Load())
}

func TestSessionQuotaAndKeysHoldAcrossNodes(t *testing.T) {
	f := newEmbedded(t, withQuota(agent.Quota{Sessions: 5}))
	nodes := []*member{f.join("a"), f.join("b"), f.join("c")}
	clients := []*client.Client{nodes[0].admin(), nodes[1].admin(), nodes[2].admin()}
	ids := make([]string, 6)
	race(t, len(ids), func(i int) error {
		info, err := clients[i%3].Start(f.ctx, api.NewSession{Key: "the same", Hibernated: true})
		ids[i] = info.ID
		return err
	})
	for _, id := range ids {
		assert.Equal(t, ids[0], id)
	}
	assert.Equal(t, 4, race(t, 9, func(i int) error { _, err := nodes[i%3].Runtime().Create(f.ctx, agent.Spec{}); return err }))
	assert.Len(t, Must(clients[0].List(f.ctx, agent.SessionFilter{})).Items, 5, "the refused ones left nothing")

	require.NoError(t, clients[1].Session(ids[0]).Delete(f.ctx, true))
	assert.NotEqual(t, ids[0], f.start(clients[2], api.NewSession{Key: "the same", Hibernated: true}).ID)
}

func TestProcessAndQueueQuotasHoldAcrossNodes(t *testing.T) {
	f := newEmbedded(t, withQuota(agent.Quota{LiveProcesses: 2, QueuedPrompts: 3}))
	a, b := f.join("a"), f.join("b")
	c, ids := a.admin(), []string{a.create(agent.Spec{}), b.create(agent.Spec{})}
	for _, id := range ids {
		f.begin(c, id, "Wait.", "hold")
		f.until("it is at work", func() bool { return f.info(c, id).Turn != 0 })
	}
	late := b.create(agent.Spec{})
	var queued atomic.Int64
	f.until("the queue is full", func() bool {
		return queued.Add(int64(race(t, 8, func(i int) error { _, err := c.Session(ids[i%2]).Send(f.ctx, agent.Prompt{Text: "Next."}); return err }))) >= 3
	})
	assert.Equal(t, 3, f.info(c, ids[0]).Queued+f.info(c, ids[1]).Queued)
	_, err := c.Session(late).Revive(f.ctx)
	assert.ErrorIs(t, err, agent.ErrQuota, "both processes are at work")

	// An idle process on one node makes room for a session on the other.
	Must(c.Session(ids[0]).Abort(f.ctx))
	f.until("it has a process", func() bool { _, err := c.Session(late).Revive(f.ctx); return err == nil })
	assert.Equal(t, agent.StateHibernated, f.info(c, ids[0]).State)
	assert.Len(t, append(a.agents(), b.agents()...), 2)
}

func TestTokensPerDayAndUsageOutlastANode(t *testing.T) {
	f := newEmbedded(t, withQuota(agent.Quota{TokensPerDay: 200}))
	a, b := f.join("a"), f.join("b")
	c := b.admin()
	f.run(c, a.create(agent.Spec{}))
	assert.Equal(t, 1, Must(a.Drain(f.ctx, time.Minute)))
	require.NoError(t, a.Close())
	id := b.create(agent.Spec{})
	f.run(c, id)

	_, err := c.Session(id).Send(f.ctx, agent.Prompt{Text: "More."})
	assert.ErrorIs(t, err, agent.ErrQuota)
	usage := Must(b.Runtime().Usage(f.ctx, time.Now().Add(-time.Hour)))
	turns, tokens := 0, int64(0)
	for _, day := range usage {
		turns, tokens = turns+day.Turns, tokens+day.Tokens.Total
	}
	assert.Equal(t, "2 240", fmt.Sprint(turns, tokens), "a turn that moved is counted once")
}

func TestTokensGrantsAndSkillsHoldOnEveryNode(t *testing.T) {
	f := newEmbedded(t, nil)
	a, b := f.join("a"), f.join("b")
	token := Must(a.Tokens().Create(f.ctx, runtime.DefaultTenant, api.NewToken{Role: api.Admin}))
	c, here, there := b.with(token.Secret), a.create(agent.Spec{}), b.create(agent.Spec{})

	turn := f.begin(c, here, "Go on.", "run true")
	f.decide(c, f.pending(c, here).ID, api.Answer{Action: agent.Allow, Remember: agent.ScopeTenant})
	f.finish(c, here, turn)
	var grants agent.Page[agent.Grant]
	f.until("the grant is there", func() bool {
		grants = Must(b.Runtime().Approvals().Grants(f.ctx, agent.Paging{}))
		return len(grants.Items) == 1
	})
	f.run(c, there, "run true")
	require.NoError(t, b.Runtime().Approvals().Revoke(f.ctx, grants.Items[0].ID))
	f.until("it is gone", func() bool { return len(Must(a.Runtime().Approvals().Grants(f.ctx, agent.Paging{})).Items) == 0 })
	assert.Len(t, f.objects("/audit/"), 1)

	Must(a.Runtime().Library().Put(f.ctx, "---\nname: tidy\ndescription: Tidies up\n---\nTidy up.\n"))
	newcomer := f.join("c")
	newcomer.create(agent.Spec{Skills: []string{"tidy"}})
	require.NoError(t, newcomer.Runtime().Library().Remove(f.ctx, "tidy"))
	f.until("the skill is gone", func() bool { return len(Must(a.Runtime().Library().List(f.ctx))) == 0 })

	revoked := false
	for _, err := range c.Session(here).Events(f.ctx, client.Stream{}) {
		if !revoked {
			require.NoError(t, a.Tokens().Revoke(f.ctx, "", token.ID))
		}
		if revoked = true; err != nil {
			assert.ErrorIs(t, err, api.ErrUnauthenticated)
		}
	}
	_, err := c.Me(f.ctx)
	assert.ErrorIs(t, err, api.ErrUnauthenticated)
}

func TestDeletedTenantLeavesNothingEvenOnANodeThatWasAway(t *testing.T) {
	NeedConfinement(t)
	f := newEmbedded(t, nil)
	a, b, away := f.join("a"), f.join("b"), f.join("c")
	var ids []string
	for _, m := range []*member{a, b, away} {
		ids = append(ids, Must(m.tenant("acme").Create(f.ctx, agent.Spec{Key: m.name})).ID())
	}
	neighbour := Must(b.tenant("acme2").Create(f.ctx, agent.Spec{})).ID()
	_, err := a.as("acme2").Session(ids[1]).Info(f.ctx)
	assert.ErrorIs(t, err, agent.ErrNotFound, "another tenant's session")
	require.NoError(t, away.Detach())

	require.NoError(t, a.as("acme").Call(f.ctx, "DELETE", "/v1/tenant?confirm=acme", nil, nil))
	f.until("nothing is left", func() bool { return len(f.objects("/acme/"))+len(f.keys("/acme/")) == 0 })
	fresh := Must(a.tenant("acme").Create(f.ctx, agent.Spec{Key: "a"})).ID()
	require.NoError(t, away.open())

	c := away.as("acme")
	f.until("only the new session is listed", func() bool {
		page, err := c.List(f.ctx, agent.SessionFilter{})
		return err == nil && len(page.Missing) == 0 && len(page.Items) == 1 && page.Items[0].ID == fresh
	})
	for _, id := range ids {
		_, err := c.Session(id).Info(f.ctx)
		assert.True(t, errors.Is(err, agent.ErrNotFound), "%v", err)
	}
	assert.Equal(t, neighbour, f.info(a.as("acme2"), neighbour).ID)
}

func TestConversationsChangeHandsAcrossNodes(t *testing.T) {
	f := newEmbedded(t, nil)
	a, b := f.join("a"), f.join("b")
	c, giver, taker, late := a.admin(), a.create(agent.Spec{}), b.create(agent.Spec{}), a.create(agent.Spec{})
	post := func(id, path string, body, result any) error {
		return c.Call(f.ctx, "POST", "/v1/sessions/"+id+path, body, result)
	}
	f.run(c, giver, "say Marzipan.")
	saved := api.Conversation{ID: f.info(c, giver).SavedSession}
	assert.ErrorIs(t, post(taker, "/attach", saved, nil), agent.ErrConflict)
	assert.True(t, a.has(giver))

	var offer agent.Handoff
	require.NoError(t, post(giver, "/handoff", nil, &offer))
	require.NoError(t, post(taker, "/handoff/attach", api.HandoffClaim{Latest: true}, nil))
	assert.Equal(t, []string{saved.ID, ""}, []string{f.info(c, taker).SavedSession, f.info(c, giver).SavedSession})
	assert.ErrorIs(t, post(late, "/handoff/attach", api.HandoffClaim{Token: offer.Token}, nil), agent.ErrNotFound)

	Must(c.Session(taker).Stop(f.ctx))
	require.NoError(t, post(late, "/attach", saved, nil))
	require.NoError(t, a.Close())
	var messages agent.Page[agent.Message]
	require.NoError(t, b.admin().Call(f.ctx, "GET", "/v1/sessions/"+late+"/messages", nil, &messages))
	assert.Equal(t, "Marzipan.", messages.Items[len(messages.Items)-1].Content)
	f.until("no node is missing", func() bool { return len(Must(b.admin().Nodes(f.ctx))) == 1 })
	assert.ErrorIs(t, Must(b.Runtime().Get(f.ctx, late)).Saved().Attach(f.ctx, autohand.NewSavedID()), agent.ErrNotFound)
}
