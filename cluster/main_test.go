package cluster_test

import (
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/bench/testbed"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
)

const (
	patience = 2 * time.Minute
	lease    = 3 * time.Second
)

// The tests share the services, each with a prefix of its own.
var (
	commonDir string
	running   sync.Map // of *testbed.Process
)

func TestMain(m *testing.M) {
	// They mostly wait for leases. A flag that is given is read later, and holds.
	_ = flag.Set("test.parallel", "6")
	commonDir = Must(os.MkdirTemp("", "cluster-"))
	goleak.VerifyTestMain(cleaned{m})
}

type cleaned struct{ *testing.M }

func (c cleaned) Run() int {
	defer os.RemoveAll(commonDir)
	defer running.Range(func(p, _ any) bool { p.(*testbed.Process).End(syscall.SIGKILL); return true })
	return c.M.Run()
}

var commonEtcd = sync.OnceValues(func() (*testbed.Etcd, error) {
	etcd, err := testbed.NewEtcd(commonDir)
	if err != nil {
		return nil, err
	}
	running.Store(&etcd.Process, true)
	return etcd, etcd.Start(context.Background())
})

var commonS3 = sync.OnceValues(func() (*testbed.S3, error) {
	s3, err := testbed.NewS3(commonDir)
	if err != nil {
		return nil, err
	}
	running.Store(&s3.Process, true)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return s3, s3.Start(ctx)
})

var binary = sync.OnceValues(func() (string, error) { return testbed.Build(context.Background(), commonDir) })

func need[T any](t *testing.T, get func() (T, error)) T {
	t.Helper()
	value, err := get()
	if errors.Is(err, testbed.ErrNotInstalled) {
		t.Skip(err)
	}
	require.NoError(t, err)
	return value
}

// user is what the tests of processes and those of embedded nodes share.
type user struct {
	*testing.T
	ctx context.Context
}

func newUser(t *testing.T) user {
	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(setting("DROVER_TEST_ROUNDS", 1))*patience)
	t.Cleanup(cancel)
	return user{t, ctx}
}

func (u user) folder() string { return Must(filepath.EvalSymlinks(u.TempDir())) }

func (u user) until(what string, holds func() bool) {
	u.Helper()
	require.NoError(u, testbed.Await(u.ctx, what, func() (bool, error) { return holds(), nil }))
}

func (u user) start(c *client.Client, wanted api.NewSession) agent.SessionInfo {
	u.Helper()
	info, err := c.Start(u.ctx, wanted)
	require.NoError(u, err)
	return info
}

func (u user) info(c *client.Client, id string) agent.SessionInfo {
	u.Helper()
	info, err := c.Session(id).Info(u.ctx)
	require.NoError(u, err)
	return info
}

func (u user) begin(c *client.Client, id, text string, steps ...string) agent.TurnID {
	u.Helper()
	turn, err := c.Session(id).Send(u.ctx, agent.Prompt{Text: text + agenttest.Script(steps...)})
	require.NoError(u, err)
	return turn.ID
}

func (u user) finish(c *client.Client, id string, turn agent.TurnID) agent.TurnInfo {
	u.Helper()
	info, err := c.Session(id).Turn(turn).Wait(u.ctx)
	require.NoError(u, err)
	require.Equal(u, agent.TurnStatusCompleted, info.Status)
	return info
}

func (u user) run(c *client.Client, id string, steps ...string) string {
	u.Helper()
	return u.finish(c, id, u.begin(c, id, "Go on.", steps...)).Output
}

func (u user) pending(c *client.Client, id string) agent.Approval {
	u.Helper()
	var page agent.Page[agent.Approval]
	u.until("an approval is pending", func() bool {
		page, _ = c.Approvals(u.ctx, agent.ApprovalFilter{Session: id})
		return len(page.Items) > 0
	})
	return page.Items[0]
}

func (u user) decide(c *client.Client, id string, answer api.Answer) {
	u.Helper()
	_, err := c.Decide(u.ctx, id, answer)
	require.NoError(u, err)
}

func (u user) journal(c *client.Client, id string, after agent.Cursor) (events []agent.Event) {
	u.Helper()
	for event, err := range c.Session(id).Events(u.ctx, client.Stream{After: after, NoFollow: true}) {
		require.NoError(u, err)
		events = append(events, event)
	}
	return events
}

func payloads[P agent.Payload](events []agent.Event) (found []P) {
	for _, event := range events {
		if payload, ok := event.Payload().(P); ok {
			found = append(found, payload)
		}
	}
	return found
}

func (u user) patch(c *client.Client, id string) string {
	u.Helper()
	var diff agent.Diff
	require.NoError(u, c.Call(u.ctx, "GET", "/v1/sessions/"+id+"/diff", nil, &diff))
	return diff.Patch
}

// processes starts three nodes. The config's services and folder are filled in.
func (u user) processes(config testbed.Config) *testbed.Cluster {
	if testing.Short() {
		u.Skip("it builds the program")
	}
	if config.Etcd == nil {
		config.Etcd = need(u.T, commonEtcd)
	}
	config.S3, config.Binary, config.Dir, config.Lease = need(u.T, commonS3), need(u.T, binary), u.folder(), lease
	c, err := testbed.Start(u.ctx, config)
	require.NoError(u, err)
	u.Cleanup(func() {
		c.Close()
		for _, node := range c.Nodes {
			assert.Empty(u, node.Agents(), "leaked processes")
			if log := Read(node.Log); u.Failed() {
				u.Logf("node %s:\n%s", node.Name, log[max(0, len(log)-6000):])
			}
		}
	})
	return c
}

// other returns a node that is not the named one.
func other(c *testbed.Cluster, name string) *testbed.Node {
	if c.Nodes[0].Name == name {
		return c.Nodes[1]
	}
	return c.Nodes[0]
}
