package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each attempt notes itself in repo/ran. The gate holds the run until repo/open exists.
const batch = `
parallel: 1
confinement: {write: [repo]}
defaults:
  prompt: Work
  retries: 1
  retry_delay: 1ms
  setup: echo $TRIAL_ID >>"$TASK_NOTES/ran"
  data: {notes: NOTES}
  verify: "true"
  recovery: {max_restarts: 0}
tasks:
  - {id: right-1}
  - {id: wrong-1, verify: "false"}
  - {id: crash-1, simulate: [crash]}
  - {id: slow-1, verify: sleep 600, verify_timeout: 50ms}
  - {id: gate, verify: test -e "$TASK_NOTES/open" || sleep 600}
  - {id: wrong-2, verify: "false"}
  - {id: crash-2, simulate: [crash]}
  - {id: slow-2, verify: sleep 600, verify_timeout: 50ms}`

func TestKilledBatchResumesAndIsReported(t *testing.T) {
	u := newUser(t)
	u.write("fleet.yaml", strings.ReplaceAll(batch, "NOTES", u.path("repo")))
	run := func(more ...string) *process {
		return u.start(append([]string{"run", "--simulate", "--json", "--data", "data", "fleet.yaml"}, more...)...)
	}
	first := run()
	first.stderr.await(t, "verifying: test -e", 1)
	assert.Contains(t, u.start("report", "data").exits(0).stdout.String(), "4 of 8 trials still to run")
	require.NoError(t, first.Process.Kill())
	before := first.exits(-1).results()
	require.Len(t, before, 4)
	require.Eventually(t, func() bool { return len(u.agents()) == 0 }, patience, 5*time.Millisecond)

	u.write("repo/open", "")
	assert.Equal(t, "8 trials: 4 already finished, 4 to run.\n", run("--plan").exits(0).stderr.String())
	after := run().exits(1).results()
	require.Len(t, after, 8)
	for id, result := range after {
		kind, _, _ := strings.Cut(id, "-")
		assert.Regexp(t, map[string]string{
			"right": "^completed $", "gate": "^completed $", "wrong": "^failed verify failed", "crash": "^error .*killed", "slow": "^error verify gave no verdict",
		}[kind], result.Outcome+" "+result.Error, id)
		if earlier, ok := before[id]; ok {
			assert.Equal(t, earlier, result)
		}
	}
	ran, err := os.ReadFile(u.path("repo/ran"))
	require.NoError(t, err)
	assert.Equal(t, strings.Fields("right-1 wrong-1 crash-1 crash-1 slow-1 gate gate wrong-2 crash-2 crash-2 slow-2"), strings.Fields(string(ran)))
	assert.Empty(t, u.glob("data/tenants/*/sessions/*"))
	assert.Regexp(t, `default +50.0% +15.0% to 85.0% +2 +2 +0 +4 +0`, u.start("report", "data").exits(0).stdout.String())

	for name, start := range map[string]string{"r.html": "<!doctype", "r.xml": "<?xml", "r.csv": "id,variant", "r.json": `{"started_at"`, "r.jsonl": `{"instance_id"`} {
		u.start("report", "--output", name, "data").exits(0)
		text, err := os.ReadFile(u.path(name))
		require.NoError(t, err)
		assert.True(t, strings.HasPrefix(string(text), start), name)
	}
	for args, want := range map[string]string{
		"report":                         "name one data directory",
		"report repo":                    "holds no results",
		"report --format pdf data":       `there is no format "pdf"`,
		"report --baseline other data":   `there is no variant "other"`,
		"run --plan --only x fleet.yaml": `no task matches "x"`,
	} {
		assert.Contains(t, u.start(strings.Fields(args)...).exits(2).stderr.String(), want)
	}
}
