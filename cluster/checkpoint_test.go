package cluster_test

import (
	"context"
	"crypto/rand"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/cluster"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
)

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return string(data)
}

func TestCheckpointsHoldOnlyTheChangeAndStayFew(t *testing.T) {
	f := newEmbedded(t, nil)
	a, source := f.join("a"), f.folder()
	Write(source, "big.bin", noise(2<<20))
	c, id := a.admin(), a.create(agent.Spec{Workspace: source, Isolation: agent.Copy, Policy: Unrestricted})
	whole := f.objects("/sessions/")
	added := func() (total int64) {
		now := f.objects("/sessions/")
		for name, size := range now {
			if whole[name] == 0 {
				total += size
			}
		}
		for name := range whole {
			assert.Contains(t, now, name, "the workspace was uploaded again")
		}
		return total
	}
	for range 12 {
		f.run(c, id, "run echo line >> log")
	}
	require.NoError(t, a.Detach())
	require.NoError(t, a.open())
	c = a.admin()
	f.run(c, id, "run echo line >> log")
	assert.Less(t, added(), int64(300<<10))
	f.until("the layers are merged", func() bool { return len(f.objects("/sessions/")) < 25 })

	b := f.join("b")
	assert.True(t, a.has(id), "a node that joins moves nothing")
	require.NoError(t, a.Close())
	c = b.admin()
	assert.Equal(t, strings.Repeat("line\n", 13), Read(f.info(c, id).Workspace, "log"))
	f.run(c, id, "run cmp big.bin big.bin")
	assert.Less(t, added(), int64(400<<10))
	assert.Empty(t, Must(b.Runtime().Verify(f.ctx)).Problems)

	require.NoError(t, c.Session(id).Delete(f.ctx, true))
	f.until("its objects and keys are gone", func() bool { return len(f.objects("/sessions/"))+len(f.keys(id))+len(f.keys("/trash/")) == 0 })
	for name := range maps.Keys(f.objects(id)) {
		assert.Equal(t, 13+1, strings.Count(Read(name), `"kind":"tool_start"`), "its audit outlives it")
	}
	assert.Len(t, f.objects(id), 1)
}

func TestNothingIsAcknowledgedOrRunWhileTheBucketFails(t *testing.T) {
	f := newEmbedded(t, nil)
	a := f.join("a")
	c, id := a.admin(), a.create(agent.Spec{})
	turn := f.begin(c, id, "Go on.", "run echo once >> log")
	approval := f.pending(c, id)
	mend := f.breakBucket(Must(a.Runtime().Get(f.ctx, id)))

	for range 2 { // a repeat is no more acknowledged than the first
		ctx, cancel := context.WithTimeout(f.ctx, 300*time.Millisecond)
		_, err := a.Runtime().Approvals().Decide(ctx, approval.ID, agent.Decision{Action: agent.Allow})
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		cancel()
	}
	assert.Empty(t, Read(f.info(c, id).Workspace, "log"))

	mend()
	f.finish(c, id, turn)
	assert.Equal(t, "once\n", Read(f.info(c, id).Workspace, "log"))
}

func TestLostNodesEventsAreNeverReplacedUnseenAndItsCopyGoes(t *testing.T) {
	f := newEmbedded(t, nil)
	a, b := f.join("a"), f.join("b")
	c, id, doomed := b.admin(), a.create(agent.Spec{Policy: Unrestricted}), a.create(agent.Spec{})
	turn := f.begin(c, id, "Go on.", "run echo began >> log; sleep 600", "say Checked.")
	var past agent.Event
	for event, err := range c.Session(id).Events(f.ctx, client.Stream{}) {
		if past = Must(event, err); event.Kind == (agent.ToolStarted{}).Kind() {
			break
		}
	}
	a.toEtcd.Cut(true)
	f.until("the list says that a node is missing", func() bool { return len(Must(c.List(f.ctx, agent.SessionFilter{})).Missing) == 1 })
	a.lose(id, b)
	assert.Empty(t, a.agents())

	assert.Equal(t, "Checked.", f.finish(c, id, turn).Output)
	interrupted := payloads[agent.TurnInterrupted](f.journal(c, id, agent.Cursor{}))
	require.Len(t, interrupted, 1)
	assert.Equal(t, agent.TurnInterrupted{Reason: "its node was lost", UnknownTools: []agent.UnknownTool{{Tool: "run_command", Summary: "echo began >> log; sleep 600"}}}, interrupted[0])
	assertExpired := func() {
		t.Helper()
		for _, err := range c.Session(id).Events(f.ctx, client.Stream{After: past.Cursor, NoFollow: true}) {
			assert.ErrorIs(t, err, agent.ErrCursorExpired)
			return
		}
		t.Error("a cursor past the checkpoint was taken")
	}
	assertExpired()

	require.NoError(t, c.Session(doomed).Delete(f.ctx, true))
	a.toEtcd.Cut(false)
	f.until("it is back", func() bool { nodes, _ := c.Nodes(f.ctx); return len(nodes) == 2 && nodes[0].State == api.NodeReady })
	assert.False(t, a.has(id) || a.has(doomed))
	assert.Empty(t, f.keys(doomed))
	assert.Empty(t, Must(a.Runtime().Audit().List(f.ctx, agent.AuditFilter{})).Items)

	assert.Equal(t, 1, Must(b.Drain(f.ctx, time.Minute)))
	assertExpired() // also on the node that once gave it out
	assert.Empty(t, Must(a.Runtime().Verify(f.ctx)).Problems)
}

func TestStaleOwnersWriteIsRefused(t *testing.T) {
	f := newEmbedded(t, func(c *cluster.Config) {
		c.Lease = map[string]time.Duration{"a": time.Hour, "b": 2 * time.Second}[c.Name]
	})
	a := f.join("a")
	lease := Must(f.etcd.Get(f.ctx, f.keys("/nodes/")[0])).Kvs[0].Lease
	b, id := f.join("b"), a.create(agent.Spec{})
	s := Must(a.Runtime().Get(f.ctx, id))

	// It still believes in its lease, and will not ask for minutes.
	Must(f.etcd.Revoke(f.ctx, clientv3.LeaseID(lease)))
	f.until("the session is taken over", func() bool { return b.has(id) })
	assert.ErrorIs(t, s.Settings().SetModel(f.ctx, "stale"), agent.ErrUnavailable)

	assert.False(t, a.has(id))
	assert.Empty(t, f.info(b.admin(), id).Spec.Model)
}

func TestSessionThatWorksInPlaceGoesOnInACopyUnlessRootsAreShared(t *testing.T) {
	for name, shared := range map[string]bool{"apart": false, "shared": true} {
		t.Run(name, func(t *testing.T) {
			f := newEmbedded(t, func(c *cluster.Config) { c.SharedRoots = shared })
			a, b, folder := f.join("a"), f.join("b"), f.folder()
			c, id := b.admin(), a.create(agent.Spec{Workspace: folder, Policy: Unrestricted})
			f.run(c, id, "run echo first >> log")
			Must(a.Drain(f.ctx, time.Minute))
			f.run(c, id, "run echo second >> log")

			info := f.info(c, id)
			assert.Equal(t, "first\nsecond\n", Read(info.Workspace, "log"))
			assert.Equal(t, shared, info.Workspace == folder)
			if !shared {
				assert.Equal(t, "first\n", Read(folder, "log"))
				assert.Contains(t, f.patch(c, id), "+second")
				assert.ErrorIs(t, c.Session(id).Delete(f.ctx, false), agent.ErrUncollected)
			}
		})
	}
}

func TestDrainLetsTurnsEndAndKeepsWhatCannotMove(t *testing.T) {
	f := newEmbedded(t, func(c *cluster.Config) {
		if c.Name == "narrow" {
			c.Runtime.Tenants = func(context.Context, string) (runtime.TenantConfig, error) {
				return runtime.TenantConfig{}, agent.ErrNotFound
			}
		}
		c.Runtime.Confinement.Off, c.Lease = true, 2*time.Second
	})
	a := f.join("a")
	c, id := a.as("acme"), Must(a.tenant("acme").Create(f.ctx, agent.Spec{Policy: Unrestricted})).ID()
	_, err := a.Drain(f.ctx, time.Minute)
	assert.ErrorContains(t, err, "no other node")

	narrow := f.join("narrow")
	f.until("it is seen", func() bool { return len(Must(c.Nodes(f.ctx))) == 2 && Must(c.Nodes(f.ctx))[1].State == api.NodeReady })
	_, err = a.Drain(f.ctx, time.Minute)
	assert.ErrorContains(t, err, "node narrow declined")
	f.run(c, id)
	require.NoError(t, narrow.Close())

	f.join("wide")
	first, second := f.begin(c, id, "First.", "think 500ms", "say One."), f.begin(c, id, "Second.", "say Two.")
	f.until("it is under way", func() bool { return f.info(c, id).Turn >= first })
	assert.Equal(t, 1, Must(a.Drain(f.ctx, time.Minute)))
	assert.Zero(t, f.finish(c, id, first).Interruptions+f.finish(c, id, second).Interruptions)
	for range 5 {
		assert.Equal(t, "wide", f.start(c, api.NewSession{Hibernated: true}).Node)
	}
	require.NoError(t, a.Detach())
	assert.Len(t, f.keys("/nodes/"), 1, "an empty node leaves at once")
}
