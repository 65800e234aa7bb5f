// Package testkit sets up runtimes for Drover's own tests, on the simulator and
// on the real CLI.
package testkit

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/supervisor"
)

// patience bounds a test that waits for something that never comes.
const patience = 2 * time.Minute

// Main runs a package's tests, and fails if they leak a goroutine.
func Main(m *testing.M) { goleak.VerifyTestMain(m) }

// Rig is a runtime with a scripted model, which ends with its test.
type Rig struct {
	*runtime.Runtime
	T      *testing.T
	Ctx    context.Context
	Model  *agenttest.Model
	Config runtime.Config
	// Real is whether the CLI is the real one.
	Real bool
}

// Option changes the runtime's config before it is opened.
type Option func(*runtime.Config)

// EachCLI runs a test on the simulator and on the real CLI.
func EachCLI(t *testing.T, test func(*testing.T, *Rig), options ...Option) {
	t.Parallel()
	t.Run("simulator", func(t *testing.T) { test(t, Simulated(t, options...)) })
	t.Run("real", func(t *testing.T) { test(t, Real(t, options...)) })
}

// Simulated returns a rig on the simulator.
func Simulated(t *testing.T, options ...Option) *Rig {
	return newRig(t, agenttest.Simulator(), false, options)
}

// Real returns a rig on the real CLI, or skips the test.
func Real(t *testing.T, options ...Option) *Rig {
	path := os.Getenv("AUTOHAND_CLI")
	if path == "" {
		t.Skip("set AUTOHAND_CLI to the path of the Autohand CLI to run this test")
	}
	return newRig(t, agent.CLI{Path: path}, true, options)
}

// NeedConfinement skips a test where the kernel cannot confine.
func NeedConfinement(t *testing.T) {
	if err := supervisor.CanConfine(); err != nil {
		t.Skip(err)
	}
}

// Quirk makes the simulator misbehave at every start.
func Quirk(quirk agenttest.Quirk) Option {
	return func(c *runtime.Config) { c.CLI.Args = append(c.CLI.Args, "--quirk="+string(quirk)) }
}

func newRig(t *testing.T, cli agent.CLI, isReal bool, options []Option) *Rig {
	model, err := agenttest.NewModel()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	r := &Rig{T: t, Ctx: ctx, Model: model, Real: isReal}
	r.Config = runtime.Config{Dir: r.Folder(), CLI: model.Drive(cli)}
	if os.Getenv("DROVER_TEST_KEEP") != "" {
		r.Config.KeepFor = time.Minute
	}
	for _, option := range options {
		option(&r.Config)
	}
	r.Reopen()
	t.Cleanup(func() {
		defer cancel()
		defer model.Close()
		if t.Failed() {
			r.logJournal()
		}
		require.NoError(t, r.Close())
		require.Empty(t, r.Processes(), "processes outlived the runtime")
	})
	return r
}

// Reopen closes the runtime, if it is open, and opens it with the rig's Config.
func (r *Rig) Reopen() {
	r.T.Helper()
	if r.Runtime != nil {
		require.NoError(r.T, r.Close())
	}
	rt, err := runtime.Open(r.Ctx, r.Config)
	require.NoError(r.T, err)
	r.Runtime = rt
}

// logJournal shows what led up to a failure.
func (r *Rig) logJournal() {
	const shown = 30
	var last []agent.Event
	for event, err := range r.Events(context.Background(), runtime.NoFollow()) {
		if err == nil && !strings.HasPrefix(string(event.Kind), "hook.") {
			last = append(last[max(0, len(last)-shown):], event)
		}
	}
	for _, event := range last {
		r.T.Logf("journal %s %d turn %d %s %.400s", event.Session[len(event.Session)-4:], event.Seq, event.Turn, event.Kind, event.Data)
	}
}

// Processes returns the live CLIs of the rig, and their descendants.
func (r *Rig) Processes() []int { return supervisor.Marked(actors.OwnedBy(r.Config.Dir)) }

// Until waits for a condition that no event announces.
func (r *Rig) Until(what string, holds func() bool) {
	r.T.Helper()
	for poll := time.Tick(2 * time.Millisecond); !holds(); <-poll {
		require.NoError(r.T, r.Ctx.Err(), "waiting until %s", what)
	}
}

// Asked waits for a model request that holds the text.
func (r *Rig) Asked(text string) agenttest.Request {
	r.T.Helper()
	return Must(r.Model.Await(r.Ctx, func(request agenttest.Request) bool { return request.Holds(text) }))
}

// LastRequest returns what the model was last sent.
func (r *Rig) LastRequest() agenttest.Request {
	r.T.Helper()
	requests := r.Model.Requests()
	require.NotEmpty(r.T, requests, "the model was never called")
	return requests[len(requests)-1]
}

// Folder makes a folder from pairs of a file's name and its content.
func (r *Rig) Folder(files ...string) string {
	dir := Must(filepath.EvalSymlinks(r.T.TempDir()))
	Write(dir, files...)
	return dir
}

// Must returns a value whose making is not what is being tested.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
