package cluster_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/bench/testbed"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/server/api"
)

func eachCLI(t *testing.T, test func(user, *agenttest.Model, agent.CLI)) {
	t.Parallel()
	for name, cli := range map[string]agent.CLI{"simulator": agenttest.Simulator(), "real": {Path: os.Getenv("AUTOHAND_CLI")}} {
		t.Run(name, func(t *testing.T) {
			if cli.Path == "" {
				t.Skip("set AUTOHAND_CLI to the path of the Autohand CLI to run this test")
			}
			model := Must(agenttest.NewModel())
			t.Cleanup(func() { model.Close() })
			test(newUser(t), model, model.Drive(cli))
		})
	}
}

func TestSessionMovesWithItsConversationFilesAndApproval(t *testing.T) {
	eachCLI(t, func(u user, model *agenttest.Model, cli agent.CLI) {
		c := u.processes(testbed.Config{CLI: cli})
		first := u.start(c.Nodes[0].Client, api.NewSession{})
		id := first.ID
		noting := u.begin(c.Nodes[2].Client, id, "The password is marzipan.", "write notes.txt uncommitted", "say Noted.")
		u.decide(c.Nodes[0].Client, u.pending(c.Nodes[1].Client, id).ID, api.Answer{Action: agent.Allow})
		u.finish(c.Nodes[1].Client, id, noting)

		// Each move finds an approval pending, and the next node must run that command, once.
		move := func(cause agent.MoveCause, word string, leave func(*testbed.Node)) {
			from := c.Named(u.info(c.Nodes[0].Client, id).Node)
			via := other(c, from.Name).Client
			turn := u.begin(via, id, "Go on.", "run cat notes.txt >> copies.txt && echo "+word+" >> copies.txt", "say Copied.")
			approval := u.pending(via, id)
			require.NoError(u, via.Call(u.ctx, "PUT", "/v1/sessions/"+id+"/budgets", agent.Budgets{}, nil), "which waits for a checkpoint")
			before, seen := u.info(via, id), u.journal(via, id, agent.Cursor{})

			leave(from)

			after := u.info(via, id)
			assert.NotEqual(u, before.Node, after.Node)
			assert.True(u, strings.HasPrefix(after.Workspace, c.Named(after.Node).Data), after.Workspace)
			assert.Equal(u, first.SavedSession, after.SavedSession)
			assert.Equal(u, "uncommitted", Read(after.Workspace, "notes.txt"))
			assert.Equal(u, approval.ID, u.pending(via, id).ID)
			assert.Empty(u, from.Agents())

			u.decide(via, approval.ID, api.Answer{Action: agent.Allow})
			assert.Equal(u, "Copied.", u.finish(via, id, turn).Output)
			assert.Equal(u, 1, strings.Count(Read(after.Workspace, "copies.txt"), "uncommitted"+word))
			requests := model.Requests()
			assert.True(u, requests[len(requests)-1].Holds("The password is marzipan."), "the conversation came along")

			rest := u.journal(via, id, seen[len(seen)-1].Cursor)
			assert.Equal(u, seen[len(seen)-1].Seq+1, rest[0].Seq, "a cursor from the old node goes on")
			assert.Equal(u, []agent.SessionMoved{{Cause: cause, From: before.Node, To: after.Node, Workspace: after.Workspace}}, payloads[agent.SessionMoved](rest))
			assert.Len(u, payloads[agent.TurnInterrupted](rest), 1)
			ready := payloads[agent.ProcessReady](rest)
			require.Len(u, ready, 1)
			assert.True(u, ready[0].Attached && ready[0].SavedSession == first.SavedSession)
		}
		move(agent.MoveDrained, "drained", func(node *testbed.Node) {
			assert.Equal(u, "Moved 1 session(s). This node can be stopped.", Must(node.Run(u.ctx, "drain")))
			assert.Empty(u, Must(filepath.Glob(node.Data+"/tenants/*/sessions/*")))
		})
		move(agent.MoveNodeLost, "lost", func(node *testbed.Node) {
			node.End(syscall.SIGKILL)
			require.NoError(u, os.RemoveAll(node.Data+"/tenants"))
		})
	})
}

func TestQuickRestartKeepsSessionsAndTheirCLIs(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	c := u.processes(testbed.Config{CLI: agenttest.Simulator()})
	info := u.start(c.Nodes[0].Client, api.NewSession{})
	node, via := c.Named(info.Node), other(c, info.Node).Client
	turn := u.begin(via, info.ID, "Go on.", "run echo once >> log")
	approval := u.pending(via, info.ID)

	require.True(t, node.End(syscall.SIGTERM))
	require.NoError(t, node.Boot(u.ctx))

	u.decide(via, approval.ID, api.Answer{Action: agent.Allow})
	assert.Zero(t, u.finish(via, info.ID, turn).Interruptions)
	after := u.info(via, info.ID)
	assert.Equal(t, []any{info.Node, info.PID}, []any{after.Node, after.PID})
}
