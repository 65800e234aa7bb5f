package runtime_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/supervisor"
)

func keptFor(grace time.Duration) Option {
	return func(c *runtime.Config) { c.KeepFor = grace }
}

func kept(t *testing.T) Option {
	if !supervisor.CanKeep {
		t.Skip("agents do not outlive the host here")
	}
	return keptFor(time.Minute)
}

// assertUnnoticed checks that a session has had the one process all along.
func assertUnnoticed(t *testing.T, a *Agent) {
	t.Helper()
	assert.Len(t, All[agent.ProcessReady](a), 1)
	assert.Empty(t, All[agent.ProcessExited](a))
	assert.Empty(t, All[agent.TurnContinued](a))
	assert.Empty(t, All[agent.Noise](a))
}

func keeperOf(pid int) int {
	stat := Read("/proc", strconv.Itoa(pid), "stat")
	return Must(strconv.Atoi(strings.Fields(stat[strings.LastIndexByte(stat, ')'):])[2]))
}

const awaitGate = "run echo began >> log; until [ -e gate ]; do sleep 0.01; done; echo ended >> log"

func TestAgentDoesNotNoticeTheHostsDeath(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Adopt(Must(r.Create(r.Ctx, unrestricted)))
		workspace := a.Info().Workspace
		kill := a.PromptElsewhere("Go on."+agenttest.Script(awaitGate, "run echo later >> log", "say finished"), agent.ToolStarted{}.Kind())
		kill()
		Write(workspace, "gate", "")
		r.Until("the next request is spooled", func() bool { return len(FilesHolding(r.Config.Dir+"/keepers", `"command":"echo later`)) > 0 })
		assert.Equal(t, "began\nended\n", Read(workspace, "log"), "the keeper allows nothing")

		r.Reopen()
		assert.Equal(t, "finished", a.Finish(1).Output)
		assert.Equal(t, "began\nended\nlater\n", a.File("log"))
		assert.Len(t, All[agent.ToolEnded](a), 2)
		assertUnnoticed(t, a)
	}, kept(t))
}

func TestDetachLeavesAgentsRunningAndCloseStopsThem(t *testing.T) {
	echo := runtime.NewTool("echo", "Echo", func(context.Context, struct{}) (string, error) { return "marmalade", nil })
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{Tools: []string{"echo"}})
		turn := a.Begin("Go on.", "call mcp__host__echo", "echo")
		a.Pending()
		require.NoError(t, r.Detach())
		r.Until("only the CLI is left, and not the hook that made it ask", func() bool { return len(r.Processes()) == 1 })
		r.Reopen()
		a.Decide(allow)
		assert.Contains(t, a.Finish(turn).Output, "marmalade")
		assertUnnoticed(t, a)

		require.NoError(t, r.Detach())
		r.Config.KeepFor = 0
		r.Reopen()
		require.NoError(t, r.Close())
		assert.Empty(t, r.Processes())
		assert.Empty(t, Must(os.ReadDir(r.Config.Dir+"/keepers")))
	}, kept(t), func(c *runtime.Config) { c.Tools = []runtime.Tool{echo} })
}

func TestRestartsInMidStreamLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	const count, tools = 60_000, 40
	r := Simulated(t, kept(t))
	a := r.Agent(unrestricted)
	steps, want := []string{fmt.Sprint("flood ", count, " 100")}, ""
	for i := range tools {
		steps, want = append(steps, fmt.Sprint("run echo ", i, " >> log")), fmt.Sprintln(want+strconv.Itoa(i))
	}
	turn := a.Begin("Go on.", steps...)
	for seen := 0; !Must(a.Session().Turn(turn).Info(r.Ctx)).Status.Done(); seen++ {
		n := 0
		for _, err := range a.Session().Turn(turn).Events(r.Ctx, runtime.After(Must(a.Session().Latest(r.Ctx)))) {
			require.NoError(t, err)
			if n++; n > 1+seen%7 {
				break
			}
		}
		require.NoError(t, r.Detach())
		r.Reopen()
	}
	a.Finish(turn)
	assert.Equal(t, want, a.File("log"))
	deltas := All[agent.MessageDelta](a)
	require.Len(t, deltas, count+1)
	for i, delta := range deltas[:count] {
		require.True(t, strings.HasPrefix(delta.Delta, strconv.Itoa(i)+" "))
	}
	assert.Greater(t, len(All[agent.ProcessAdopted](a)), 2)
	assertUnnoticed(t, a)
}

func TestKeeperKeepsTheExitStatus(t *testing.T) {
	t.Parallel()
	r := Simulated(t, kept(t))
	a := r.Agent(unrestricted)
	turn, workspace := a.Begin("Go on.", awaitGate, "stderr 10", "say recovered"), a.Info().Workspace
	Nth[agent.ToolStarted](a, 1)
	require.NoError(t, r.Detach())
	Write(workspace, "gate", "")
	r.Until("the CLI has exited", func() bool { return len(r.Processes()) == 0 })
	r.Reopen()
	assert.Equal(t, "recovered", a.Finish(turn).Output)
	assert.Equal(t, "exit status 1", Nth[agent.ProcessExited](a, 1).Status)
	assert.Empty(t, Nth[agent.TurnInterrupted](a, 1).UnknownTools, "its last output was not lost")
}

func TestOrdinaryReattachTakesOverFromAKeeper(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		grace time.Duration
		then  func(keeper int)
	}{
		"that gave up":    {50 * time.Millisecond, func(int) {}},
		"that was killed": {time.Minute, func(keeper int) { _ = syscall.Kill(keeper, syscall.SIGKILL) }},
	} {
		t.Run(name, func(t *testing.T) {
			r := Simulated(t, kept(t), keptFor(test.grace))
			a := r.Agent(agent.Spec{})
			turn := a.Begin("Go on.", "hold", "say recovered")
			r.Asked("Go on.")
			keeper := keeperOf(a.Info().PID)
			require.NoError(t, r.Detach())
			test.then(keeper)
			r.Until("the tree has ended", func() bool { return len(r.Processes()) == 0 })
			r.Reopen()
			assert.Equal(t, "recovered", a.Finish(turn).Output)
			assert.True(t, Nth[agent.ProcessReady](a, 2).Attached)
		})
	}
}

func TestKeeperAnswersOnlyItsOwner(t *testing.T) {
	t.Parallel()
	r := Simulated(t, kept(t))
	a := r.Agent(agent.Spec{})
	require.NoError(t, r.Detach())
	dir := Must(filepath.Glob(r.Config.Dir + "/keepers/*"))[0]
	assert.Zero(t, Must(os.Stat(dir)).Mode().Perm()&0o077)
	folder := Must(os.Open(dir))
	defer folder.Close()
	stranger := Must(net.Dial("unix", fmt.Sprintf("/proc/self/fd/%d/socket", folder.Fd())))
	defer stranger.Close()
	Must(stranger.Write([]byte("00000000not the token")))
	_, err := stranger.Read(make([]byte, 1))
	require.Error(t, err)
	r.Reopen()
	a.Run()
	assertUnnoticed(t, a)
}
