//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
	"github.com/drover-runtime/drover/supervisor"
)

// outage is a server on the real CLI, which is killed and started again.
type outage struct {
	user
	ctx    context.Context
	token  string
	server *exec.Cmd
	*client.Client
	// spools are copies, by session, since a keeper frees what a host has committed.
	spools map[string]string
}

func newOutage(t *testing.T) *outage {
	path := os.Getenv("AUTOHAND_CLI")
	if path == "" || testing.Short() {
		t.Skip("it takes over a minute, and needs AUTOHAND_CLI set to the path of the Autohand CLI")
	}
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	t.Cleanup(cancel)
	o, model := &outage{user: newUser(t), ctx: ctx, spools: map[string]string{}}, testkit.Must(agenttest.NewModel())
	t.Cleanup(model.Close)
	cli := model.Drive(agent.CLI{Path: path, Config: o.path("autohand.json")})
	o.write("autohand.json", string(cli.ConfigJSON))
	o.write("serve.yaml", string(testkit.Must(json.Marshal(cli))))
	o.token = o.local("token", "create", "--tenant", "default")
	t.Cleanup(func() {
		for _, dir := range o.glob("data/keepers/*") {
			supervisor.Dismiss(dir)
		}
	})
	return o
}

func (o *outage) serve() {
	p := o.command()
	o.server = exec.CommandContext(o.ctx, o.binary, "serve", "--data", "data", "--config", "serve.yaml", "--listen", "127.0.0.1:0")
	o.server.Dir, o.server.Env, o.server.Stdout, o.server.Stderr = p.Dir, p.Env, &p.stdout, &p.stdout
	require.NoError(o, o.server.Start())
	server := o.server
	o.Cleanup(func() { _ = server.Wait() }) // the test's context has ended, which kills it
	p.stdout.await(o.T, "curl ", 1)
	url := regexp.MustCompile(`Listening on (\S+)`).FindStringSubmatch(p.stdout.String())[1]
	o.Client = testkit.Must(client.New(client.Config{URL: url, Token: o.token}))
}

// begin starts an agent, and returns once its turn has had an event of a kind.
func (o *outage) begin(policy agent.Policy, until agent.Payload, steps ...string) agent.SessionInfo {
	info := testkit.Must(o.Start(o.ctx, api.NewSession{Policy: policy}))
	s := o.Session(info.ID)
	testkit.Must(s.Send(o.ctx, agent.Prompt{Text: "Go on." + agenttest.Script(append(steps, "say finished")...)}))
	for event, err := range s.Events(o.ctx, client.Stream{}) {
		if require.NoError(o, err); event.Kind == until.Kind() {
			break
		}
	}
	return testkit.Must(s.Info(o.ctx))
}

// spooled returns the times of the notifications that a session's keeper has had
// from its CLI, and the place of each method's last among them.
func (o *outage) spooled(id string) (times []time.Time, last map[string]int) {
	last = map[string]int{}
	o.spools[id] += testkit.Read(o.glob("data/keepers/*" + id + "*/spool")[0])[len(o.spools[id]):]
	for line := range strings.Lines(o.spools[id]) {
		var message struct {
			Method string
			Params struct{ Timestamp time.Time }
		}
		if json.Unmarshal([]byte(line), &message) == nil && message.Method != "" {
			last[message.Method], times = len(times), append(times, message.Params.Timestamp)
		}
	}
	return times, last
}

func TestRealAgentsDoNotNoticeAMinuteWithoutTheServer(t *testing.T) {
	o := newOutage(t)
	o.serve()
	gated := func(name string) string {
		return fmt.Sprintf("run echo %s >> log; until [ -e gate ]; do sleep 0.1; done", name)
	}
	working := o.begin(testkit.Unrestricted, agent.ToolStarted{}, gated("long"))
	waiting := o.begin(agent.Policy{}, agent.ApprovalRequested{}, "run echo approved >> log")
	asking := o.begin(agent.Policy{}, agent.ApprovalRequested{}, gated("first"), "run echo raised >> log")
	approve := func(info agent.SessionInfo) {
		var pending []agent.Approval
		require.Eventually(t, func() bool {
			pending = testkit.Must(o.Approvals(o.ctx, agent.ApprovalFilter{Session: info.ID})).Items
			return len(pending) > 0
		}, patience, 20*time.Millisecond)
		testkit.Must(o.Decide(o.ctx, pending[0].ID, api.Answer{Action: agent.Allow}))
	}
	approve(asking)
	require.Eventually(t, func() bool { return testkit.Read(asking.Workspace, "log") != "" }, patience, 20*time.Millisecond)

	require.NoError(t, o.server.Process.Kill())
	_ = o.server.Wait()
	killed := time.Now()
	testkit.Write(asking.Workspace, "gate", "")
	// The CLI denies a request that nobody has acknowledged after 30 seconds.
	require.Eventually(t, func() bool {
		times, last := o.spooled(asking.ID)
		raised, pinged := times[last["autohand.permissionRequest"]], times[last["autohand.ping"]]
		return raised.After(killed) && pinged.Sub(raised) >= time.Minute
	}, patience, 250*time.Millisecond, "the agent did not wait with its request")
	assert.Equal(t, "first\n", testkit.Read(asking.Workspace, "log"), "the keeper allows nothing")
	assert.Empty(t, testkit.Read(waiting.Workspace, "log"))
	o.spooled(working.ID)
	o.spooled(waiting.ID)

	o.serve()
	t.Logf("the server was away for %s", time.Since(killed).Round(time.Second))
	testkit.Write(working.Workspace, "gate", "")
	approve(waiting)
	approve(asking)
	for log, before := range map[string]agent.SessionInfo{"long\n": working, "approved\n": waiting, "first\nraised\n": asking} {
		s := o.Session(before.ID)
		turn := testkit.Must(s.Turn(1).Wait(o.ctx))
		assert.Equal(t, agent.TurnStatusCompleted, turn.Status)
		assert.Equal(t, "finished", turn.Output)
		assert.Zero(t, turn.Interruptions)
		assert.Equal(t, before.PID, testkit.Must(s.Info(o.ctx)).PID)
		assert.Equal(t, log, testkit.Read(before.Workspace, "log"), "each tool ran once")
		o.compareJournalWithSpool(before.ID)
	}
	o.local("shutdown")
	require.NoError(t, o.server.Wait())
}

// compareJournalWithSpool knows each of the CLI's events by the time that the CLI gave it.
func (o *outage) compareJournalWithSpool(id string) {
	own := regexp.MustCompile(`^(session|process|turn|approval)\.|^tool\.decided$`)
	sent, last := o.spooled(id)
	var stored []time.Time
	kinds, seq := map[agent.Kind]int{}, uint64(0)
	for event, err := range o.Session(id).Events(o.ctx, client.Stream{NoFollow: true}) {
		require.NoError(o, err)
		seq++
		require.Equal(o, seq, event.Seq)
		if !own.MatchString(string(event.Kind)) && kinds[agent.AgentTurnEnded{}.Kind()] == 0 {
			stored = append(stored, event.Time.UTC())
		}
		kinds[event.Kind]++
	}
	assert.Equal(o, sent[:last["autohand.turnEnd"]+1], stored)
	for payload, want := range map[agent.Payload]int{agent.ProcessReady{}: 1, agent.ProcessAdopted{}: 1, agent.ProcessExited{}: 0, agent.Noise{}: 0} {
		assert.Equal(o, want, kinds[payload.Kind()], payload.Kind())
	}
	o.Logf("%d events, of which %d are the CLI's and %d its pings", seq, len(stored), kinds[agent.Ping{}.Kind()])
}
