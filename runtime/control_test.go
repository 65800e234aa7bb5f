package runtime_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

func TestModelChangeTakesEffect(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		a.Run("say marmalade")
		require.NoError(t, a.Session().Settings().SetModel(r.Ctx, "openai/gpt-4o"))
		assert.True(t, remembers(r, a, "marmalade"))
		assert.Equal(t, "openai/gpt-4o", r.LastRequest().Model)
		assert.Zero(t, a.Info().Restarts)
		require.ErrorIs(t, a.Session().Settings().SetModel(r.Ctx, "two\nlines"), agent.ErrInvalid)
	})
}

func TestPlanModeChangesNothingEvenAfterACrash(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{Workspace: r.Folder("notes.txt", "marmalade"), Policy: Unrestricted})
		require.NoError(t, a.Session().Settings().SetPlanMode(r.Ctx, true))
		assert.Contains(t, a.Run("write made x", "read notes.txt", "echo"), "marmalade")
		a.Kill()
		a.Run("call exit_plan_mode", "run touch made")
		assert.NoFileExists(t, a.Info().Workspace+"/made")
		require.NoError(t, a.Session().Settings().SetPlanMode(r.Ctx, false))
		a.Run("run touch made")
		assert.FileExists(t, a.Info().Workspace+"/made")
	})
}

func TestStopConditionEndsATurnAfterAStep(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(unrestricted)
		for condition, want := range map[string]string{"second": "1\n2\n", "broken": "1\n"} {
			Write(a.Info().Workspace, "log", "")
			script := agenttest.Script("run echo 1 >> log", "run echo 2 >> log", "run echo 3 >> log", "say "+condition)
			turn := Must(a.Session().Send(r.Ctx, agent.Prompt{Text: "Count." + script, StopWhen: condition}))
			assert.Equal(t, agent.TurnStatusStopped, Must(turn.Wait(r.Ctx)).Status)
			assert.Equal(t, want, a.File("log"))
		}
		_, err := a.Session().Send(r.Ctx, agent.Prompt{Text: "Count.", StopWhen: "missing"})
		require.ErrorIs(t, err, agent.ErrInvalid)
	}, func(c *runtime.Config) {
		c.StopConditions = map[string]runtime.StopWhen{
			"second": func(_ context.Context, step agent.Step) (bool, error) { return step.StepNumber == 2, nil },
			"broken": func(context.Context, agent.Step) (bool, error) { return false, errors.New("no") },
		}
	})
}

func TestSlashCommandsAreGoverned(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		s := a.Session()
		for _, line := range []string{"/yolo", "/add-dir /", "/init", "/help\n/yolo", "/YOLO"} {
			_, err := s.Command(r.Ctx, line)
			require.ErrorIs(t, err, agent.ErrDenied, line)
		}
		assert.Len(t, a.Audit(agent.AuditDecision), 5)
		assert.NotEmpty(t, a.Finish(Must(s.Command(r.Ctx, "/help")).ID()).Output)
		assert.Empty(t, r.Model.Requests())
		mustAsk(t, a)

		require.ErrorIs(t, s.Policy().Set(r.Ctx, agent.Policy{Commands: []string{"/yolo"}}), agent.ErrInvalid)
		require.NoError(t, s.Policy().Set(r.Ctx, agent.Policy{Commands: []string{"/init"}}))
		a.Finish(Must(s.Command(r.Ctx, "/init")).ID())
		if r.Real {
			assert.NotEmpty(t, a.File("AGENTS.md"))
		}
	})
}

func TestInspectionWakesTheSessionAndRawCallsAreGuarded(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		s := Must(r.Create(r.Ctx, agent.Spec{}))
		for method, code := range map[string]agent.Code{
			"yoloSet": agent.ErrDenied, "autohand.yolo.set": agent.ErrDenied, "session.attach": agent.ErrDenied, "getSession": agent.ErrDenied,
			"prompt": agent.ErrDenied, "permissionResponse": agent.ErrDenied, "mcp.setServers": agent.ErrDenied, "": agent.ErrInvalid,
		} {
			_, err := s.Inspect().Raw(r.Ctx, method, nil)
			require.ErrorIs(t, err, code, method)
		}
		_, err := s.Inspect().Raw(r.Ctx, "getState", []byte("[1]"))
		require.ErrorIs(t, err, agent.ErrInvalid)
		assert.Empty(t, r.Processes(), "nothing was sent")

		usage := Must(s.Inspect().Context(r.Ctx))
		assert.EqualValues(t, 128_000, usage.ContextWindow)
		assert.Positive(t, usage.Total)
		assert.NotNil(t, Must(s.Inspect().Tools(r.Ctx)).Diagnostics)
		require.NoError(t, s.Settings().SetCompaction(r.Ctx, false))
		r.Adopt(s).Kill()
		assert.Contains(t, string(Must(s.Inspect().Raw(r.Ctx, "getState", nil))), `"status":"idle"`)
		assert.True(t, r.Adopt(s).Info().Spec.NoCompaction)
		_, err = s.Inspect().Raw(r.Ctx, "noSuchMethod", nil)
		require.ErrorIs(t, err, agent.ErrRejected)
	})
}

func TestToolRegistryReportsDiagnostics(t *testing.T) {
	t.Parallel()
	r := Real(t)
	a := r.Agent(agent.Spec{Workspace: r.Folder(".autohand/tools/broken.json", "{}")})
	a.Run()
	diagnostics := Must(a.Session().Inspect().Tools(r.Ctx)).Diagnostics
	require.Len(t, diagnostics, 1)
	assert.Contains(t, diagnostics[0].File, "broken.json")
}
