package fleet_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/fleet"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/supervisor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const png = "\x89PNG\r\n\x1a\n"

func tempDir(t testing.TB) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	return dir
}

// write makes fleet.yaml in a new folder, beside repo/main.go and shot.png.
func write(t testing.TB, text string) string {
	t.Helper()
	dir := tempDir(t)
	require.NoError(t, os.Mkdir(filepath.Join(dir, "repo"), 0o700))
	for name, content := range map[string]string{"fleet.yaml": text, "repo/main.go": "package main\n", "shot.png": png} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return filepath.Join(dir, "fleet.yaml")
}

func load(t *testing.T, text string) *fleet.Fleet {
	t.Helper()
	f, err := fleet.Load(write(t, text))
	require.NoError(t, err)
	return f
}

// options has a new data directory, which must own no process when the test ends.
func options(t *testing.T) fleet.Options {
	t.Helper()
	dir := tempDir(t)
	t.Cleanup(func() { assert.Empty(t, supervisor.Marked(actors.OwnedBy(dir)), "leaked processes") })
	return fleet.Options{Runtime: runtime.Config{Dir: dir}}
}

// scripted moves each task's steps to its prompt, for the rig's CLI and model.
func scripted(f *fleet.Fleet, r *Rig) *fleet.Fleet {
	f.CLI = r.Config.CLI
	for i := range f.Tasks {
		f.Tasks[i].Prompt += agenttest.Script(f.Tasks[i].Simulate...)
	}
	return f
}

// loadWith is load with pairs of a further file's name and its content.
func loadWith(t *testing.T, text string, files ...string) (*fleet.Fleet, error) {
	path := write(t, text)
	Write(filepath.Dir(path), files...)
	return fleet.Load(path)
}

func simulate(t *testing.T, f *fleet.Fleet, options fleet.Options) map[string]fleet.Result {
	t.Helper()
	results, err := f.Simulated().Run(t.Context(), options)
	require.NoError(t, err)
	require.Len(t, results, len(f.Tasks)*max(len(f.Variants), 1)*max(f.Repeats, 1))
	byID := map[string]fleet.Result{}
	for _, result := range results {
		byID[result.Label()] = result
	}
	return byID
}
