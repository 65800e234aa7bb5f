package cluster_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/bench/testbed"
	. "github.com/drover-runtime/drover/internal/testkit"
)

func setting(name string, usual int) int {
	n, _ := strconv.Atoi(os.Getenv(name))
	return cmp.Or(n, usual)
}

// DROVER_TEST_ROUNDS and DROVER_TEST_SESSIONS make it a longer run.
func TestOutagesUnderLoadDoubleNoCLIAndLoseNothingAcknowledged(t *testing.T) {
	u := newUser(t)
	record := filepath.Join(u.folder(), "record")
	etcd := need(t, func() (*testbed.Etcd, error) { return testbed.NewEtcd(u.folder()) })
	t.Cleanup(func() { etcd.End(syscall.SIGKILL) })
	require.NoError(t, etcd.Start(u.ctx))
	c := u.processes(testbed.Config{
		Etcd: etcd, CLI: agenttest.Recording(agenttest.Simulator(), record), Settings: fmt.Sprintf("confinement: {write: [%q]}", filepath.Dir(record)),
	})
	l := startLoad(u, c, setting("DROVER_TEST_SESSIONS", 9))
	defer l.stop()

	// Each outage lasts until every session has done more work, so the victim's have moved.
	without := func(leave, rejoin func(*testbed.Node)) func() {
		return func() {
			victim := l.busiest()
			require.NotEmpty(t, victim.Agents())
			l.avoid.Store(victim)
			leave(victim)
			l.awaitProgress()
			assert.Empty(t, victim.Agents(), "the CLIs of a node without a lease")
			rejoin(victim)
			require.NoError(t, c.AwaitWhole(u.ctx))
			l.avoid.Store(nil)
		}
	}
	boot := func(node *testbed.Node) { require.NoError(t, node.Boot(u.ctx)) }
	outages := []struct {
		name   string
		happen func()
	}{
		{"kill", without(func(n *testbed.Node) { n.End(syscall.SIGKILL) }, boot)},
		// Now whatever it has acknowledged too early is sure to be lost.
		{"cut off from the bucket, then kill", without(func(n *testbed.Node) {
			n.ToS3.Cut(true)
			before, giveUp := l.unanswered.Load(), time.Now().Add(5*time.Second)
			u.until("a request is held up", func() bool { return l.unanswered.Load() > before || time.Now().After(giveUp) })
			n.End(syscall.SIGKILL)
		}, func(n *testbed.Node) {
			n.ToS3.Cut(false)
			boot(n)
		})},
		{"freeze", without(func(n *testbed.Node) { n.Signal(syscall.SIGSTOP) }, func(n *testbed.Node) { n.Signal(syscall.SIGCONT) })},
		{"cut off from etcd", without(func(n *testbed.Node) { n.ToEtcd.Cut(true) }, func(n *testbed.Node) { n.ToEtcd.Cut(false) })},
		{"restart etcd", func() {
			etcd.End(syscall.SIGKILL)
			require.NoError(t, etcd.Start(u.ctx))
		}},
		{"stop etcd for longer than a lease", func() {
			etcd.End(syscall.SIGKILL)
			u.until("no CLI is left", func() bool { return len(c.Nodes[0].Agents())+len(c.Nodes[1].Agents())+len(c.Nodes[2].Agents()) == 0 })
			require.NoError(t, etcd.Start(u.ctx))
		}},
		{"rolling upgrade", func() {
			for _, node := range c.Nodes {
				require.NoError(t, c.AwaitWhole(u.ctx))
				_, err := node.Run(u.ctx, "drain")
				require.NoError(t, err)
				assert.Empty(t, node.Agents())
				require.True(t, node.End(syscall.SIGTERM))
				boot(node)
			}
		}},
	}
	l.awaitProgress()
	for range setting("DROVER_TEST_ROUNDS", 1) {
		for _, outage := range outages {
			t.Log(outage.name)
			outage.happen()
			l.awaitProgress()
			require.NoError(t, c.AwaitWhole(u.ctx))
		}
	}
	l.stop()

	prompted, ran, attaches := map[string]bool{}, map[string]int{}, 0
	for _, entry := range Must(agenttest.ReadRecord(record)) {
		switch entry.Deed {
		case agenttest.Attached:
			attaches++
			assert.False(t, entry.Contested, "two CLIs were attached to %s", entry.Saved)
		case agenttest.Prompted:
			prompted[entry.Text] = true
		case agenttest.Ran:
			ran[entry.Text]++
		}
	}
	totals := map[string]int{}
	for _, w := range l.workers {
		w.check(prompted, ran, totals)
	}
	t.Logf("%d attaches; %v", attaches, totals)
	assert.Positive(t, totals[string(agent.MoveNodeLost)])
	assert.Positive(t, totals[string(agent.MoveDrained)])
	assert.Positive(t, totals["interruptions"])
	listed := Must(c.Nodes[0].List(u.ctx, agent.SessionFilter{Paging: agent.Paging{Limit: 1000}}))
	assert.Len(t, listed.Items, len(l.workers))
	assert.Empty(t, listed.Missing)
	copies := 0
	for _, node := range c.Nodes {
		copies += len(Must(filepath.Glob(node.Data + "/tenants/*/sessions/*")))
	}
	assert.NotContains(t, Read(c.Nodes[0].Log), "SDK ", "the S3 library writes to the log")
	assert.Equal(t, len(l.workers), copies, "each session is on one node")
}
