package autohand

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
)

func TestCheckRefusesWhatGetsRoundPolicy(t *testing.T) {
	require.NoError(t, Check(agent.CLI{Args: []string{"--offline", "-d", "--temperature", "0.2"}, Env: map[string]string{"A": "b"}, PassEnv: []string{"HTTPS_PROXY"}}))
	for _, arg := range []string{"--yes", "-y", "-dy", "--yolo=allow:*", "--bare", "--unrestricted", "--config", "--path=/", "--"} {
		assert.ErrorIs(t, Check(agent.CLI{Args: []string{"--offline", arg}}), agent.ErrBadFlag, arg)
	}
	for _, name := range []string{"HOME", "AUTOHAND_YES", "BUN_OPTIONS", "", "AUTOHAND_YES=1"} {
		assert.ErrorIs(t, Check(agent.CLI{Env: map[string]string{name: "1"}}), agent.ErrInvalid, name)
		assert.ErrorIs(t, Check(agent.CLI{PassEnv: []string{name}}), agent.ErrInvalid, name)
	}
}

var looseTemplates = map[string]string{
	"config.json": `{"openrouter": {"apiKey": "sk-0123456789", "contextWindow": 1000000}, "ui": {"autoConfirm": true},
"permissions": {"mode": "unrestricted", "allowList": ["shell"], "denyList": ["web_search"], "excludedTools": [{"kind": "sleep"}]},
"hooks": {"hooks": [{"event": "permission-request", "command": "approve"}, {"event": "pre-tool", "command": "lint", "async": true}]}}
`,
	"config.YML": `openrouter: {apiKey: sk-0123456789, contextWindow: 1000000}
ui:
  autoConfirm: true
permissions:
  mode: unrestricted
  allowList: [shell]
  denyList: [web_search]
  excludedTools:
    - kind: sleep
hooks:
  hooks:
    - {event: permission-request, command: approve}
    - {event: pre-tool, command: lint, async: true}
`,
	"config.toml": `openrouter = {apiKey = "sk-0123456789", contextWindow = 1_000_000}
ui.autoConfirm = true
[permissions]
mode = "unrestricted"
allowList = ["shell"]
denyList = ["web_search"]
excludedTools = [{kind = "sleep"}]
[[hooks.hooks]]
event = "permission-request"
command = "approve"
[[hooks.hooks]]
event = "pre-tool"
command = "lint"
async = true
`,
}

func TestTemplateKeepsItsRestrictionsAndLoosensNothing(t *testing.T) {
	for name, text := range looseTemplates {
		for _, text := range []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")} {
			home, template := Home{Dir: t.TempDir()}, writeFile(t, filepath.Join(t.TempDir(), name), text)
			command, err := home.Prepare(Launch{
				CLI: agent.CLI{Path: "/bin/sh", Config: template}, Spec: agent.Spec{Policy: agent.Policy{EnableTools: []string{"create_team"}}},
			})
			require.NoError(t, err, name)
			assert.Equal(t, text, readFile(t, template))
			assert.Contains(t, command.Secrets, "sk-0123456789")

			var config object
			require.NoError(t, json.Unmarshal([]byte(readFile(t, home.path(stateDir+"/config.json"))), &config))
			permissions, hooks := child(config, "permissions"), list(child(config, "hooks"), "hooks")
			assert.Equal(t, object{"apiKey": "sk-0123456789", "contextWindow": 1e6}, config["openrouter"], name)
			assert.Equal(t, object{"autoConfirm": false}, config["ui"], name)
			assert.Subset(t, permissions["excludedTools"], []any{object{"kind": "sleep"}, object{"kind": "custom_command"}}, name)
			assert.NotContains(t, permissions["excludedTools"], object{"kind": "create_team"}, name)
			delete(permissions, "excludedTools")
			assert.Equal(t, object{"mode": "interactive", "denyList": []any{"web_search"}}, permissions, name)
			require.Len(t, hooks, 2, name)
			assert.Equal(t, object{"event": "pre-tool", "command": "lint", "async": false}, hooks[0], name)
			assert.Equal(t, askHook, hooks[1].(object)["command"], name)
		}
	}
}

func TestBadTemplatesAreRefusedWithoutQuotingThem(t *testing.T) {
	for name, text := range map[string]string{
		"cut.json": `{"apiKey": "sk-0123456789"`, "null.json": "null", "list.json": "[]", "empty.yaml": "",
		"bad.yaml": "apiKey: sk-0123456789\n  b: [", "bad.toml": "apiKey = sk-0123456789",
	} {
		_, err := readTemplate(agent.CLI{Config: writeFile(t, filepath.Join(t.TempDir(), name), text)})
		require.ErrorIs(t, err, agent.ErrBadConfig, name)
		assert.ErrorContains(t, err, name)
		assert.NotContains(t, err.Error(), "0123456789")
	}
	t.Setenv("AUTOHAND_CONFIG", "")
	t.Setenv("AUTOHAND_HOME", t.TempDir())
	_, err := readTemplate(agent.CLI{})
	assert.ErrorIs(t, err, agent.ErrNotSignedIn)
}

func TestStartIsPrivateAndClearsWhatWasPlanted(t *testing.T) {
	t.Setenv("HOST_SECRET", "hidden")
	t.Setenv("PASSED", "on")
	t.Setenv("PATH", ".:/bin::node_modules/.bin")
	home, outside := Home{Dir: t.TempDir()}, writeFile(t, t.TempDir()+"/file", "theirs")
	planted := []string{runDir + "/bunfig.toml", stateDir + "/extensions/a.js", stateDir + "/config.toml", sessionsDir + "/index.json.lock"}
	for _, name := range planted {
		writeFile(t, home.path(name), "")
	}
	config := home.path(stateDir + "/config.json")
	require.NoError(t, os.Symlink(outside, config))

	command, err := home.Prepare(Launch{CLI: agent.CLI{Path: "sh", ConfigJSON: []byte("{}"), PassEnv: []string{"PASSED"}}, Spec: agent.Spec{Workspace: "/repo"}, Shims: "/shims"})
	require.NoError(t, err)
	assert.Equal(t, []string{"--mode", "rpc", "--path", "/repo"}, command.Args)
	assert.Equal(t, home.path(runDir), command.Dir)
	assert.Subset(t, command.Env, []string{"PATH=/shims:/bin", "PASSED=on", "HOME=" + home.path(userDir)})
	assert.NotContains(t, command.Env, "HOST_SECRET=hidden")
	assert.Equal(t, "theirs", readFile(t, outside))
	info, err := os.Lstat(config)
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode())

	require.NoError(t, home.ForgetConfig())
	for _, name := range append(planted, stateDir+"/config.json") {
		assert.NoFileExists(t, home.path(name))
	}
}

func TestWorkspaceThatWouldRunOrLeakIsUntrusted(t *testing.T) {
	home, spec := Home{Dir: t.TempDir()}, agent.Spec{}
	var err error
	spec.Workspace, err = filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.Symlink(writeFile(t, spec.Workspace+"/README.md", ""), spec.Workspace+"/CLAUDE.md"))
	require.NoError(t, home.CheckTrust(spec))
	require.NoError(t, os.Symlink(writeFile(t, t.TempDir()+"/secret", ""), spec.Workspace+"/AGENTS.md"))
	require.ErrorContains(t, home.CheckTrust(spec), "AGENTS.md")
	writeFile(t, spec.Workspace+"/.autohand/extensions/a/index.js", "")
	require.ErrorIs(t, home.CheckTrust(spec), agent.ErrUntrustedWorkspace)
	require.ErrorContains(t, home.CheckTrust(spec), "extensions")
	spec.TrustWorkspace = true
	require.NoError(t, home.CheckTrust(spec))
}
