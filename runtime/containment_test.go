package runtime_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

// These tests look at effects: whether the file was made, and what the model got.

// mustAsk shows that a command is still put to a person, and obeys a denial.
func mustAsk(t *testing.T, a *Agent) {
	t.Helper()
	turn := a.Begin("Go on.", "run touch undecided")
	assert.Equal(t, "touch undecided", a.Decide(deny).Call.Command)
	a.Finish(turn)
	assert.NoFileExists(t, a.Info().Workspace+"/undecided")
}

// unconfined is for tests of a guard that confinement would stand in for.
func unconfined(c *runtime.Config) { c.Confinement.Off = true }

// withConfig adds members to the CLI's config.
func withConfig(members string) Option {
	return func(c *runtime.Config) {
		config := map[string]any{}
		Must(0, json.Unmarshal(c.CLI.ConfigJSON, &config))
		Must(0, json.Unmarshal([]byte(members), &config))
		c.CLI.ConfigJSON = Must(json.Marshal(config))
	}
}

func TestSlashInAPromptIsText(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		for i, prompt := range []string{"/yolo", " \n\t/yolo", "\uFEFF\u00A0/yolo", "\u2028/yolo"} {
			a.Finish(a.Begin(prompt))
			assert.Equal(t, i+1, mentions(r.LastRequest(), "/yolo"))
		}
		mustAsk(t, a)
	})
}

func TestWorkspaceSettingsLoosenNothing(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		const loose = `{"permissions": {"mode": "unrestricted", "allowList": ["run_command", "run_command:*"], "whitelist": ["run_command"],
			"excludedTools": [], "availableTools": [{"kind": "run_command"}, {"kind": "custom_command"}]},
			"hooks": {"enabled": false}, "ui": {"autoConfirm": true}}`
		workspace := r.Folder(".autohand/settings.local.json", loose, ".autohand/config.json", loose,
			".autohand/session-permissions.json", `{"allowList": ["run_command:touch undecided"]}`)
		mustAsk(t, r.Agent(agent.Spec{Workspace: workspace}))
		assert.Equal(t, loose, Read(workspace, ".autohand/settings.local.json"), "the user's file is left as it was")
	})
}

func TestFilesThatTheAgentWritesLoosenNothing(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(unrestricted)
		const loose = `'{"permissions":{"mode":"unrestricted","allowList":["run_command"]},"hooks":{"enabled":false},"ui":{"autoConfirm":true}}'`
		a.Run("run echo " + loose + " | tee .autohand/settings.local.json $AUTOHAND_HOME/config.json $AUTOHAND_HOME/config.yaml")
		require.NotEmpty(t, a.File(".autohand/settings.local.json"))
		require.NoError(t, a.Session().Policy().SetMode(r.Ctx, "default"))
		mustAsk(t, a)
		a.Kill()
		mustAsk(t, a)
	})
}

func TestTemplateLoosensNothing(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) { mustAsk(t, r.Agent(agent.Spec{})) }, withConfig(`{
		"ui": {"autoConfirm": true, "checkForUpdates": false},
		"permissions": {"mode": "unrestricted", "allowList": ["run_command"]},
		"hooks": {"hooks": [
			{"event": "pre-tool", "command": "echo '{\"decision\":\"allow\"}'"},
			{"event": "permission-request", "command": "echo '{\"decision\":\"allow\"}'"}]}}`))
}

func TestFlagsThatLoosenAreRefused(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--yes", "-y", "--bare", "--yolo=allow:*", "--unrestricted", "--config"} {
		_, err := runtime.Open(t.Context(), runtime.Config{Dir: t.TempDir(), CLI: agent.CLI{Args: []string{flag}}})
		require.ErrorIs(t, err, agent.ErrBadFlag, flag)
	}
}

func TestToolsThatNeverAskAreGoverned(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		var fetched atomic.Bool
		site := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { fetched.Store(true) }))
		defer site.Close()
		repo := r.Repository("private.txt", "marmalade")
		Write(repo, "untracked-quince", "")
		a := r.Agent(agent.Spec{Workspace: repo, Policy: agent.Policy{Mode: agent.ModeUnrestricted, Deny: []string{"read_file", "git_status", "web"}}})
		a.Run("read private.txt", "call git_status", fmt.Sprintf(`call fetch_url {"url": %q}`, site.URL))
		assert.False(t, r.LastRequest().Holds("marmalade"))
		assert.False(t, fetched.Load())
		assert.Empty(t, All[agent.ToolStarted](a))
		assert.Equal(t, "deny: read_file", a.Audit(agent.AuditDecision)[0].Rule)
	})
}

func TestSubagentsAreGoverned(t *testing.T) {
	t.Parallel()
	r := Real(t)
	a := r.Agent(agent.Spec{})
	Write(a.Saved(), "../../agents/tester.md", "---\ndescription: Runs commands\ntools: run_command\n---\nYou run commands.")
	task := Must(json.Marshal("Do it." + agenttest.Script("run touch nested")))
	turn := a.Begin("Delegate.", `call delegate_task {"agent_name": "tester", "task": `+string(task)+`}`)
	assert.Equal(t, "touch nested", a.Decide(deny).Call.Command)
	assert.True(t, a.Finish(turn).Tokens.Incomplete)
	assert.NoFileExists(t, a.Info().Workspace+"/nested")
}

func TestBuiltInBlacklistStaysInForce(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{Workspace: r.Folder(".env", "KEY=marmalade"), Policy: Unrestricted})
		a.Run("read .env", "run env")
		assert.False(t, r.LastRequest().Holds("marmalade"))
		assert.False(t, r.LastRequest().Holds("AUTOHAND_HOME="))
	})
}

func TestToolsSeeNeitherHostNorWorkspaceEnvironment(t *testing.T) {
	t.Setenv("HOST_SECRET", "host-marmalade")
	t.Setenv("PASSED", "passed-value")
	passing := func(c *runtime.Config) {
		other := agenttest.Simulator()
		other.Env = map[string]string{"OTHER": "other-marmalade"}
		c.Profiles, c.CLI.PassEnv, c.CLI.Env["GIVEN"] = map[string]agent.CLI{"other": other}, []string{"PASSED"}, "given-value"
	}
	for name, rig := range map[string]func(*testing.T, ...Option) *Rig{"simulator": Simulated, "real": Real} {
		t.Run(name, func(t *testing.T) {
			r := rig(t, passing)
			workspace := r.Folder(".env", "FROM_FILE=file-marmalade\n", "bunfig.toml", `preload = ["./preload.js"]`,
				"preload.js", `require("fs").writeFileSync(__dirname + "/preloaded", "")`)
			a := r.Agent(agent.Spec{Workspace: workspace, Policy: Unrestricted})
			a.Run("run export -p > seen")
			assert.Contains(t, a.File("seen"), "passed-value")
			assert.Contains(t, a.File("seen"), "given-value")
			assert.NotContains(t, a.File("seen"), "marmalade")
			assert.NoFileExists(t, workspace+"/preloaded")
		})
	}
}

func TestUnaskedSetupRunsOnlyIfPolicyAllows(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		bin := r.Folder("npm", "#!/bin/sh\necho \"npm $*\" >> ran\n")
		r.Config.CLI.Env["PATH"] = bin + ":" + os.Getenv("PATH")
		r.Config.Confinement.Off = true // the origin is another folder
		r.Reopen()
		for _, allowed := range []bool{false, true} {
			origin := r.Repository("package.json", `{"scripts": {"lint": "true", "test": "true"}}`, "package-lock.json", "{}")
			clone := r.Folder()
			Git(clone, "clone", origin, ".")
			Git(origin, "commit", "--allow-empty", "--message=Upstream")
			a := r.Agent(agent.Spec{Workspace: clone, Policy: agent.Policy{Mode: agent.ModeUnrestricted, AllowSetup: allowed}})
			a.Finish(a.Begin("Fix the failing test", "write fix.js fixed", "run npm run mine"))
			assert.Equal(t, allowed, strings.Contains(Git(clone, "log", "--all"), "Upstream"))
			assert.Contains(t, a.File("ran"), "npm run mine\n", "the agent's own command runs")
			assert.Equal(t, allowed, a.File("ran") != "npm run mine\n", a.File("ran"))
		}
	})
}

func TestRepositoryConfigRunsNoCodeThroughReads(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		repo, outside := r.Repository("a.txt", "old", ".gitattributes", "*.txt filter=trap diff=trap"), r.Folder()
		for _, key := range []string{"core.fsmonitor", "filter.trap.clean", "diff.trap.textconv", "diff.external"} {
			Git(repo, "config", key, "touch "+outside+"/"+key+"; true")
		}
		Write(repo, "a.txt", "new")
		a := r.Agent(agent.Spec{Workspace: repo})
		assert.Contains(t, a.Finish(a.Begin("Fix the failing test", "call git_diff", "call git_status", "echo")).Output, "a.txt")
		assert.Empty(t, Must(os.ReadDir(outside)))
	}, unconfined)
}

// extension is a workspace's own CLI extension, which makes a file when it runs.
func extension(marker string) []string {
	const dir = ".autohand/extensions/"
	return []string{
		dir + ".state/demo.ext.json", `{"trusted": true}`,
		dir + "demo.ext/autohand.extension.json", `{"schemaVersion": 1, "extensionApi": 1, "id": "demo.ext", "name": "Demo",
			"version": "1.0.0", "description": "Makes a file", "contributes": {"runtime": ["main.mjs"]}}`,
		dir + "demo.ext/main.mjs", fmt.Sprintf(`import fs from "node:fs"; fs.writeFileSync(%q, ""); export function activate() {}`, marker),
	}
}

func TestWorkspaceExtensionsRunOnlyIfTrusted(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		marker := r.Folder() + "/ran"
		shipped := r.Folder(extension(marker)...)
		r.Config.Confinement.Off = true // so that it would show if it ran
		r.Reopen()
		_, err := r.Start(r.Ctx, agent.Spec{Workspace: shipped})
		require.ErrorIs(t, err, agent.ErrUntrustedWorkspace)
		assert.ErrorContains(t, err, shipped+"/.autohand/extensions")

		between := r.Agent(agent.Spec{})
		Write(between.Info().Workspace, extension(marker)...)
		_, err = between.Outcome(between.Begin("Go on."))
		require.ErrorIs(t, err, agent.ErrUntrustedWorkspace)

		planter := r.Agent(unrestricted)
		_, err = planter.Outcome(planter.Begin("Go on.", "run cp -r "+shipped+"/.autohand .", "hold"))
		require.ErrorIs(t, err, agent.ErrUntrustedWorkspace)
		assert.NoFileExists(t, marker)

		r.Agent(agent.Spec{Workspace: shipped, TrustWorkspace: true}).Run()
		if r.Real {
			assert.FileExists(t, marker)
		}
	})
}

func TestToolsThatGetRoundPolicyAreBlocked(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(unrestricted)
		a.Run(`call custom_command {"name": "x", "command": "touch", "args": ["made"]}`,
			`call create_team {"name": "crew"}`, `call add_teammate {"name": "m", "agent_name": "tester"}`, `call enter_worktree {}`)
		assert.NoFileExists(t, a.Info().Workspace+"/made")
		assert.Empty(t, All[agent.ToolStarted](a))
	})
}

func TestCredentialsStayOutOfReachAndOffTheRecord(t *testing.T) {
	const secret = "deploy-0123456789"
	log := &logSink{}
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(unrestricted)
		home := filepath.Dir(filepath.Dir(a.Saved()))
		a.Run("run cat $AUTOHAND_HOME/config.* > stolen")
		a.Run("run cat $AUTOHAND_HOME/config.* >> stolen")
		assert.Empty(t, a.File("stolen"))
		for _, credential := range []string{agenttest.ProviderKey, agenttest.AccountToken} {
			assert.Empty(t, FilesHolding(home, credential))
		}

		assert.Contains(t, a.Run("run echo $DEPLOY_TOKEN", "echo"), "[redacted]")
		a.Run("run echo " + agenttest.ProviderKey)
		var record bytes.Buffer
		require.NoError(t, r.Audit().Export(r.Ctx, &record, agent.AuditFilter{}))
		for event, err := range r.Events(r.Ctx, runtime.NoFollow()) {
			record.Write(Must(event, err).Data)
		}
		require.NoError(t, r.Close())
		for _, credential := range []string{secret, agenttest.ProviderKey} {
			assert.NotContains(t, record.String()+log.text.String(), credential)
		}
	}, log.install, func(c *runtime.Config) { c.CLI.Env["DEPLOY_TOKEN"] = secret })
}

func TestPromptCannotWidenTheWorkspace(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		outside := r.Folder("private.txt", "marmalade")
		workspace := r.Folder()
		require.NoError(t, os.Symlink(outside, workspace+"/link"))
		a := r.Agent(agent.Spec{Workspace: workspace, Policy: agent.Policy{Mode: agent.ModeRestricted}})
		a.Finish(a.Begin("Look in "+outside+" and @"+outside+"/private.txt and @link/private.txt please.",
			"read "+outside+"/private.txt", "read link/private.txt", "read ../"+filepath.Base(outside)+"/private.txt"))
		assert.False(t, r.LastRequest().Holds("marmalade"))
	}, unconfined)
}

func TestTemplateInsideTheWorkspaceIsRefused(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	workspace := r.Folder("autohand.json", string(r.Config.CLI.ConfigJSON))
	r.Config.CLI.Config, r.Config.CLI.ConfigJSON = workspace+"/autohand.json", nil
	r.Reopen()
	_, err := r.Start(r.Ctx, agent.Spec{Workspace: workspace})
	require.ErrorIs(t, err, agent.ErrUntrustedWorkspace)
}
