package fleet_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/supervisor"
)

func TestNextTrialsCLIStartsWhileThisOneRuns(t *testing.T) {
	f := &fleet.Fleet{Parallel: 1, Repeats: 3, Tasks: []fleet.Task{{ID: "task", Prompt: "Go on.", Simulate: []string{"think 200ms"}}}}
	o, spared := options(t), 0
	o.OnProgress = func(p fleet.Progress) {
		if p.Result != nil && len(supervisor.Marked(actors.OwnedBy(o.Runtime.Dir))) > 0 {
			spared++
		}
	}
	_, err := f.Simulated().Stream(t.Context(), o)
	require.NoError(t, err)
	require.GreaterOrEqual(t, spared, 2, "a CLI is up although the only trial has ended")
}
