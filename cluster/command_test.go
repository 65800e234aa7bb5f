package cluster_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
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
)

func TestBenchmarkSpreadsOverTheFleetAndOutlivesANode(t *testing.T) {
	eachCLI(t, func(u user, _ *agenttest.Model, cli agent.CLI) {
		c, dir := u.processes(testbed.Config{CLI: cli, Settings: "tenants: {default: {remote_exec: true}}"}), u.folder()
		task := func(id, answer string) string {
			return fmt.Sprintf("  - {id: %s, prompt: %q}\n", id, "Answer."+agenttest.Script("think 300ms", "write answer "+answer, "say Answered."))
		}
		Write(dir, "repo/question", "six times seven", "fleet.yaml", `
parallel: 6
repeats: 8
defaults:
  {workspace: repo, isolation: copy, setup: echo set > up, verify: grep -q 42 answer && grep -q six question && grep -q set up, policy: {allow: [write]}}
tasks:
`+task("right", "42")+task("wrong", "41"))
		var stdout, stderr strings.Builder
		run := exec.CommandContext(u.ctx, c.Binary, "run", "--json", "--server", c.Nodes[0].URL, "--data", filepath.Join(dir, "data"), filepath.Join(dir, "fleet.yaml"))
		run.Env, run.Stdout, run.Stderr = append(os.Environ(), "DROVER_TOKEN="+c.Token), &stdout, &stderr
		require.NoError(u, run.Start())

		var victim *testbed.Node
		u.until("another node is at work on a trial", func() bool {
			page, _ := c.Nodes[0].List(u.ctx, agent.SessionFilter{State: agent.StateRunning})
			for _, info := range page.Items {
				if info.Node != c.Nodes[0].Name {
					victim = c.Named(info.Node)
				}
			}
			return victim != nil
		})
		victim.End(syscall.SIGKILL)
		_ = run.Wait()

		outcomes, nodes := map[string]int{}, map[string]bool{}
		for line := range strings.Lines(stdout.String()) {
			var result struct{ ID, Outcome, Node, Error string }
			require.NoError(u, json.Unmarshal([]byte(line), &result))
			outcomes[result.ID+" "+result.Outcome]++
			nodes[result.Node] = true
		}
		assert.Equal(u, map[string]int{"right completed": 8, "wrong failed": 8}, outcomes, stdout.String()+stderr.String())
		assert.Greater(u, len(nodes), 1)
		assert.Empty(u, Must(c.Nodes[0].List(u.ctx, agent.SessionFilter{})).Items)
	})
}
