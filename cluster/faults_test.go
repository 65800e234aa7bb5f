package cluster_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/cluster"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
)

// losing has node a lose etcd's answer to the first write of a session's record that
// matches, which is empty for a deletion. What is in meanwhile happens before it asks again.
func losing(match func(record []byte) bool, meanwhile *func()) func(*cluster.Config) {
	var lost atomic.Bool
	lose := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, send grpc.UnaryInvoker, options ...grpc.CallOption) error {
		err := send(ctx, method, request, reply, conn, options...)
		if txn, _ := request.(*etcdserverpb.TxnRequest); len(txn.GetSuccess()) > 0 {
			put, remove := txn.Success[0].GetRequestPut(), txn.Success[0].GetRequestDeleteRange()
			if bytes.Contains(append(put.GetKey(), remove.GetKey()...), []byte("/sessions/default/")) && match(put.GetValue()) && !lost.Swap(true) {
				(*meanwhile)()
				return context.DeadlineExceeded
			}
		}
		return err
	}
	return func(c *cluster.Config) {
		if c.Name == "a" {
			c.Etcd.DialOptions = []grpc.DialOption{grpc.WithChainUnaryInterceptor(lose)}
		}
	}
}

func isRelease(record []byte) bool { return bytes.Contains(record, []byte(`"released":true`)) }

func TestLayerOfAReleaseWhoseAnswerWasLostStays(t *testing.T) {
	var meanwhile func()
	f := newEmbedded(t, losing(isRelease, &meanwhile))
	a, b := f.join("a"), f.join("b")
	id := a.create(agent.Spec{Policy: Unrestricted})
	f.run(a.admin(), id, "write notes.txt kept")
	meanwhile = func() { assert.Equal(t, "b", f.info(b.admin(), id).Node) }
	assert.Equal(t, 1, Must(a.Drain(f.ctx, time.Minute)))

	last := f.join("c")
	require.NoError(t, b.Close())
	assert.Equal(t, "kept", Read(f.info(last.admin(), id).Workspace, "notes.txt"))
}

func TestSessionWhoseMoveWasCutShortGoesOnWhereItWas(t *testing.T) {
	var meanwhile func()
	f := newEmbedded(t, losing(isRelease, &meanwhile))
	a, b := f.join("a"), f.join("b")
	id := a.create(agent.Spec{})
	workspace := f.info(a.admin(), id).Workspace
	meanwhile = func() {
		assert.NoError(t, b.Close())
		a.toEtcd.Cut(true)
	}
	_, err := a.Drain(f.ctx, time.Minute)
	assert.ErrorIs(t, err, agent.ErrUnavailable)

	a.toEtcd.Cut(false)
	c := a.admin()
	f.run(c, id)
	assert.Equal(t, workspace, f.info(c, id).Workspace)
}

func TestDeletionWhoseAnswerWasLostIsNotUndone(t *testing.T) {
	var meanwhile func()
	f := newEmbedded(t, losing(func(record []byte) bool { return len(record) == 0 }, &meanwhile))
	a := f.join("a")
	c, id := a.admin(), a.create(agent.Spec{})
	meanwhile = func() { a.toEtcd.Cut(true) }
	assert.ErrorIs(t, Must(a.Runtime().Get(f.ctx, id)).Discard(f.ctx), agent.ErrUnavailable)

	a.toEtcd.Cut(false)
	_, err := c.Session(id).Info(f.ctx)
	assert.ErrorIs(t, err, agent.ErrNotFound)
}

func TestDrainKeepsASessionThatItCannotMoveWhole(t *testing.T) {
	f := newEmbedded(t, nil)
	a, b := f.join("a"), f.join("b")
	c, id, plain := b.admin(), a.create(agent.Spec{}), a.create(agent.Spec{})
	workspace := f.info(c, id).Workspace
	Write(workspace, strings.Repeat("d/", 300)+"file", "too deep")

	moved, err := a.Drain(f.ctx, time.Minute)
	assert.ErrorContains(t, err, "not all of it can be moved")
	assert.True(t, moved == 1 && b.has(plain) && a.has(id))

	require.NoError(t, os.RemoveAll(workspace+"/d"))
	assert.Equal(t, 1, Must(a.Drain(f.ctx, time.Minute)))
}

func TestRememberedDecisionOnAHugeCommandReachesOtherNodes(t *testing.T) {
	f := newEmbedded(t, nil)
	a, b := f.join("a"), f.join("b")
	c, id := a.admin(), a.create(agent.Spec{})
	Must(Must(a.Runtime().Get(f.ctx, id)).Prompt(f.ctx, "Go on."+agenttest.Script("run echo "+strings.Repeat(`\`, 820_000))))
	f.decide(c, f.pending(c, id).ID, api.Answer{Action: agent.Deny, Remember: agent.ScopeTenant})
	f.until("it is there", func() bool { return len(Must(b.Runtime().Approvals().Grants(f.ctx, agent.Paging{})).Items) == 1 })
}

// alone uses a node's directory without the cluster.
func (m *member) alone(use func(*runtime.Runtime)) *member {
	rt := Must(runtime.Open(m.fleet.ctx, runtime.Config{Dir: m.dir, CLI: agenttest.Simulator()}))
	use(rt)
	require.NoError(m.fleet, rt.Close())
	return m
}

func TestSessionsThatBringTheSameKeyCanShareANode(t *testing.T) {
	f := newEmbedded(t, nil)
	var ids []string
	keyed := func(rt *runtime.Runtime) { ids = append(ids, Must(rt.Create(f.ctx, agent.Spec{Key: "nightly"})).ID()) }
	a, b := f.prepare("a").alone(keyed), f.prepare("b").alone(keyed)
	require.NoError(t, errors.Join(a.open(), b.open()))

	assert.Equal(t, 1, Must(b.Drain(f.ctx, time.Minute)))
	c := b.admin()
	require.NoError(t, c.Session(ids[1]).Delete(f.ctx, true))
	assert.Equal(t, ids[0], f.start(c, api.NewSession{Key: "nightly", Hibernated: true}).ID)
}

func TestOpenSaysWhatKeepsADirectoryOut(t *testing.T) {
	f := newEmbedded(t, nil)
	a := f.prepare("a").alone(func(rt *runtime.Runtime) {
		Must(rt.Library().Put(f.ctx, "---\nname: long\ndescription: Long\n---\n"+strings.Repeat("x", 300<<10)))
	})
	assert.ErrorContains(t, a.open(), "long does not fit")
}

func TestDamagedRecordHoldsBackOnlyItsSession(t *testing.T) {
	f := newEmbedded(t, nil)
	a := f.join("a")
	damaged, sound := a.create(agent.Spec{}), a.create(agent.Spec{})
	require.NoError(t, a.Detach())
	Must(f.etcd.Put(f.ctx, f.prefix+"sessions/default/"+damaged, "not JSON"))
	require.NoError(t, a.open())

	f.run(a.admin(), sound)
	assert.ErrorIs(t, Must(a.Runtime().Get(f.ctx, damaged)).Wake(f.ctx), agent.ErrUnavailable)
}

func TestSessionsLeaveANodeThatCannotWrite(t *testing.T) {
	f := newEmbedded(t, nil)
	a, b := f.join("a"), f.join("b")
	c, id := b.admin(), a.create(agent.Spec{})
	f.run(c, id)
	f.until("its fence is in the way", func() bool { return os.Mkdir(a.dir+"/cluster/fence.new", 0o700) == nil })

	f.until("the session is taken over", func() bool { return b.has(id) })
	assert.Empty(t, a.agents())
	f.run(c, id)
}

func TestNodesRebuildAClusterWhoseEtcdWasLost(t *testing.T) {
	f := newEmbedded(t, nil)
	a := f.join("a")
	id := a.create(agent.Spec{Policy: Unrestricted})
	f.run(a.admin(), id, "write notes.txt kept")
	require.NoError(t, a.Detach())
	f.prefix += "empty/"
	require.NoError(t, os.RemoveAll(a.dir+"/cluster"))
	require.NoError(t, a.open())

	b := f.join("b")
	require.NoError(t, a.Close())
	assert.Equal(t, "kept", Read(f.info(b.admin(), id).Workspace, "notes.txt"))
}

func TestReviewThatWaitsForACheckpointAppliesNothingAndHoldsNoNodeUp(t *testing.T) {
	f := newEmbedded(t, nil)
	a, b := f.join("a"), f.join("b")
	c, id := b.admin(), a.create(agent.Spec{ReviewChanges: true, Policy: Unrestricted})
	f.run(c, id, "write notes.txt staged")
	review, workspace := f.pending(c, id), f.info(c, id).Workspace
	mend := f.breakBucket(Must(a.Runtime().Get(f.ctx, id)))
	ctx, cancel := context.WithTimeout(f.ctx, 300*time.Millisecond)
	defer cancel()
	_, err := a.Runtime().Approvals().Decide(ctx, review.ID, agent.Decision{Action: agent.Allow})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.NoFileExists(t, workspace+"/notes.txt")

	a.toEtcd.Cut(true)
	f.until("its lease is over", func() bool { return len(f.keys("/nodes/")) == 1 })
	mend()
	a.lose(id, b)
	a.toEtcd.Cut(false)
	f.until("it has dropped its copy", func() bool { return !a.has(id) })
	f.decide(c, review.ID, api.Answer{Action: agent.Allow})
	f.until("the edit is applied", func() bool { return Read(f.info(c, id).Workspace, "notes.txt") == "staged" })
}

func TestDrainSaysThatATenantWithoutAConfigStays(t *testing.T) {
	f := newEmbedded(t, func(c *cluster.Config) { c.Runtime.Confinement.Off = true })
	a := f.join("a")
	Must(a.tenant("acme").Create(f.ctx, agent.Spec{}))
	require.NoError(t, a.Detach())
	f.configure = func(c *cluster.Config) {
		c.Runtime.Tenants = func(context.Context, string) (runtime.TenantConfig, error) {
			return runtime.TenantConfig{}, agent.ErrNotFound
		}
	}
	require.NoError(t, a.open())
	_, err := a.Drain(f.ctx, time.Minute)
	assert.ErrorContains(t, err, "tenant acme")
}
