package runtime_test

import (
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

func TestFailedStartSaysWhatToDoAndIsNotRetried(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*agent.CLI)
		code   agent.Code
		advice string
	}{
		"not found": {func(c *agent.CLI) { c.Path = "no-such-cli" }, agent.ErrCLINotFound, "install Autohand Code"},
		"not signed in": {func(c *agent.CLI) {
			c.ConfigJSON = []byte(strings.Replace(string(c.ConfigJSON), `"auth"`, `"other"`, 1))
		}, agent.ErrNotSignedIn, "autohand login"},
		"unknown flag": {func(c *agent.CLI) { c.Args = append(c.Args, "--session-id=1") }, agent.ErrBadFlag, "--session-id"},
	} {
		t.Run(name, func(t *testing.T) {
			EachCLI(t, func(t *testing.T, r *Rig) {
				a := r.Adopt(Must(r.Create(r.Ctx, agent.Spec{})))
				require.ErrorIs(t, a.Session().Wake(r.Ctx), test.code)
				assert.Empty(t, All[agent.RestartScheduled](a))
				_, err := r.Start(r.Ctx, agent.Spec{})
				require.ErrorIs(t, err, test.code)
				assert.ErrorContains(t, err, test.advice)
				assert.Len(t, Must(r.List(r.Ctx, agent.SessionFilter{})).Items, 1, "a failed Start leaves no session")
			}, func(c *runtime.Config) { test.change(&c.CLI) })
		})
	}
}

func TestBadSpecsAreRefused(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	dir := r.Folder("file", "")
	for want, spec := range map[string]agent.Spec{
		"existing folder":             {Workspace: dir + "/missing"},
		"must be a folder":            {Workspace: dir + "/file"},
		"overlaps the data directory": {Workspace: filepath.Dir(r.Config.Dir)},
		`did you mean "read_file"`:    {Policy: agent.Policy{Allow: []string{"raed_file"}}},
		"needs a decider":             {Policy: agent.Policy{Mode: agent.ModeExternal}},
		"no profile":                  {Profile: "missing"},
	} {
		_, err := r.Start(r.Ctx, spec)
		assert.ErrorContains(t, err, want)
	}
	assert.Empty(t, Must(r.List(r.Ctx, agent.SessionFilter{})).Items)
}

func TestSecondRuntimeOnADirectoryIsRefused(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	a := r.Agent(agent.Spec{})
	_, err := runtime.Open(r.Ctx, r.Config)
	require.ErrorIs(t, err, agent.ErrLocked)
	assert.Equal(t, "unharmed", a.Run("say unharmed"))
	assert.Zero(t, a.Info().Restarts)
}

func TestManyStartsLeaveTheTemplateAlone(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		count := 50
		if r.Real && testing.Short() {
			count = 4
		}
		text := string(r.Config.CLI.ConfigJSON)
		template := r.Folder("config.json", text)
		r.Config.CLI.Config, r.Config.CLI.ConfigJSON = template+"/config.json", nil
		r.Reopen()
		before := Must(os.Stat(r.Config.CLI.Config))
		agents := make([]*Agent, count)
		var starts sync.WaitGroup
		for i := range agents {
			starts.Go(func() { agents[i] = r.Agent(agent.Spec{}) })
		}
		starts.Wait()
		homes := map[string]bool{}
		for _, a := range agents {
			homes[filepath.Dir(a.Saved())] = true
		}
		assert.Len(t, homes, count)
		assert.Equal(t, count, Must(r.Counts(r.Ctx))[agent.StateIdle])
		assert.Equal(t, text, Read(r.Config.CLI.Config))
		assert.Equal(t, before.ModTime(), Must(os.Stat(r.Config.CLI.Config)).ModTime())
		assert.Len(t, Must(os.ReadDir(template)), 1)
	})
}

func TestStopReviveAndDelete(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(unrestricted)
		a.Run("write kept.txt marmalade")
		running, queued := a.Begin("Running.", "hold"), a.Begin("Queued.")
		r.Asked("Running.")
		s := a.Session()
		require.NoError(t, s.Stop(r.Ctx))
		assert.Empty(t, r.Processes())
		for _, turn := range []agent.TurnID{running, queued} {
			assert.Equal(t, agent.TurnStatusAborted, Must(a.Outcome(turn)).Status)
		}
		_, err := s.Prompt(r.Ctx, "Refused.")
		require.ErrorIs(t, err, agent.ErrStopped)

		require.NoError(t, s.Revive(r.Ctx))
		a.Run("say back")
		assert.True(t, r.LastRequest().Holds("marmalade"))

		require.ErrorIs(t, s.Delete(r.Ctx), agent.ErrUncollected)
		require.NoError(t, s.Discard(r.Ctx))
		_, err = s.Prompt(r.Ctx, "Gone.")
		require.ErrorIs(t, err, agent.ErrNotFound)
		assert.Empty(t, FilesHolding(r.Config.Dir+"/tenants", "marmalade"))
		assert.NotEmpty(t, Must(r.Audit().List(r.Ctx, agent.AuditFilter{Session: s.ID()})).Items, "audit outlives its session")
	})
}

func TestCallsAfterCloseFail(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	a := r.Agent(agent.Spec{})
	s := a.Session()
	waited := make(chan error)
	turn := s.Turn(a.Begin("Running.", "hold"))
	go func() { _, err := turn.Wait(r.Ctx); waited <- err }()
	require.NoError(t, r.Close())
	require.ErrorIs(t, <-waited, agent.ErrClosed)
	_, err := s.Prompt(r.Ctx, "Late.")
	require.ErrorIs(t, err, agent.ErrClosed)
}

func TestDataIsForItsOwnerOnly(t *testing.T) {
	t.Parallel()
	r := Simulated(t, func(c *runtime.Config) { c.Dir += "/new" })
	r.Agent(agent.Spec{}).Run()
	for _, name := range []string{"", "drover.db", "tenants"} {
		assert.Zero(t, Must(os.Stat(filepath.Join(r.Config.Dir, name))).Mode()&fs.FileMode(0o077), name)
	}
}

// logSink panics once, on the first record that holds its trigger.
type logSink struct {
	mu      sync.Mutex
	trigger string
	text    strings.Builder
}

func (l *logSink) Write(record []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.trigger != "" && strings.Contains(string(record), l.trigger) {
		l.trigger = ""
		panic("a faulty log handler")
	}
	return l.text.Write(record)
}

func (l *logSink) install(c *runtime.Config) { c.Logger = slog.New(slog.NewTextHandler(l, nil)) }

func TestPanicInOneSessionHarmsNoOther(t *testing.T) {
	t.Parallel()
	log := &logSink{trigger: "CLI failed"}
	r := Simulated(t, log.install)
	a, bystander := r.Agent(agent.Spec{}), r.Agent(agent.Spec{})
	assert.Equal(t, "recovered", a.Run("crash", "say recovered"))
	assert.ErrorIs(t, All[agent.ProcessExited](a)[0].Fault, agent.ErrInternal)
	assert.Equal(t, "fine", bystander.Run("say fine"))
	assert.Zero(t, bystander.Info().Restarts)
	require.NoError(t, r.Close())
	assert.Contains(t, log.text.String(), "session actor panicked")
	assert.NotContains(t, log.text.String(), agenttest.Script("say fine")[1:], "prompts are not logged")
}
