package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/fleet"
)

// onBothCLIs gives the test the simulator and then the real CLI, each driven by
// a scripted model.
func onBothCLIs(t *testing.T, test func(user, *agenttest.Model, agent.CLI)) {
	for name, cli := range map[string]agent.CLI{"simulator": agenttest.Simulator(), "real": {Path: os.Getenv("AUTOHAND_CLI")}} {
		t.Run(name, func(t *testing.T) {
			if cli.Path == "" {
				t.Skip("set AUTOHAND_CLI to the Autohand CLI's path to run this")
			}
			model, err := agenttest.NewModel()
			require.NoError(t, err)
			defer model.Close()
			test(newUser(t), model, model.Drive(cli))
		})
	}
}

func TestKilledSessionsKeepTheirOwnConversations(t *testing.T) {
	onBothCLIs(t, func(u user, model *agenttest.Model, cli agent.CLI) {
		prompt := func(i int) string { return fmt.Sprintf("You are agent-%d.", i) }
		// Only the tool's output has this spelling.
		output := func(i int) string { return fmt.Sprintf("result-%d", i) }
		tasks := make([]fleet.Task, 8)
		for i := range tasks {
			tasks[i] = fleet.Task{
				ID: fmt.Sprint("task-", i), Spec: agent.Spec{Policy: agent.Policy{AllowPatterns: []string{"printf *"}}},
				Prompt: prompt(i) + agenttest.Script(fmt.Sprintf("run printf result-%%s %d", i), "hold", fmt.Sprint("say answer-", i)),
			}
		}
		u.writeFleet(cli, tasks...)
		p := u.start("run", "--json", "--data", "data", "fleet.yaml")
		ctx, cancel := context.WithTimeout(u.Context(), patience)
		defer cancel()
		for i := range tasks {
			_, err := model.Await(ctx, func(r agenttest.Request) bool { return r.Holds(output(i)) })
			require.NoError(u, err, "%s", &p.stderr)
		}

		before := len(model.Requests())
		active := u.glob("data/tenants/*/sessions/*/cli/home/.autohand/active-agents/*.json")
		require.Len(u, active, len(tasks))
		for _, path := range active {
			var record struct{ PID int }
			text, err := os.ReadFile(path)
			require.NoError(u, err)
			require.NoError(u, json.Unmarshal(text, &record))
			require.Greater(u, record.PID, 1)
			require.NoError(u, syscall.Kill(record.PID, syscall.SIGKILL))
		}

		results := p.exits(0).results()
		after := model.Requests()[before:]
		require.Len(u, after, len(tasks))
		for i, task := range tasks {
			result := results[task.ID]
			assert.Equal(u, fmt.Sprint("answer-", i), result.Output)
			assert.Equal(u, 1, result.Restarts)
			assert.False(u, result.Simulated)
			holders := 0
			for _, request := range after {
				assert.Equal(u, request.Holds(prompt(i)), request.Holds(output(i)))
				if request.Holds(prompt(i)) {
					holders++
					for j := range tasks {
						assert.Equal(u, i == j, request.Holds(prompt(j)), "%s and task-%d", task.ID, j)
					}
				}
			}
			assert.Equal(u, 1, holders, task.ID)
		}
	})
}
