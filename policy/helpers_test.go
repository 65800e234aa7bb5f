package policy_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/policy"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can choose another
	_ = flag.Set("rapid.nofailfile", "true")
	goleak.VerifyTestMain(m)
}

const allow, ask, deny = agent.Allow, agent.Ask, agent.Deny

var catalog = autohand.Catalog()

// workspace has a folder "outside" beside it.
type workspace string

func newWorkspace(t testing.TB) workspace {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for _, dir := range []string{"outside/deep", "repo/docs", "repo/src", "repo/secrets", "repo/settings", "repo/.git/hooks"} {
		require.NoError(t, os.MkdirAll(filepath.Join(root, dir), 0o700))
	}
	for link, target := range map[string]string{
		"out": "../outside", "deep": "../outside/deep", "dangling": "../outside/new", "loop": "loop",
		"docs/keys": "../secrets", "docs/code": "../src", "hooks": ".git/hooks", ".autohand": "settings",
	} {
		require.NoError(t, os.Symlink(target, filepath.Join(root, "repo", link)))
	}
	return workspace(filepath.Join(root, "repo"))
}

func (w workspace) outside() string { return filepath.Join(string(w), "../outside") }

// call reads "$ COMMAND", "TOOL", "TOOL PATH" or "TOOL FROM TO".
func (w workspace) call(text string) agent.ToolCall {
	tool, rest, _ := strings.Cut(text, " ")
	args := map[string]string{}
	switch from, to, two := strings.Cut(rest, " "); {
	case tool == "$":
		tool, args["command"] = "run_command", rest
	case two:
		args["from"], args["to"] = from, to
	case rest != "":
		args["path"] = rest
	}
	return autohand.Home{Dir: w.outside()}.Describe(agent.HookPermissionRequest{Tool: tool, Command: args["command"], Args: codec.MustMarshal(args)}, string(w))
}

func (w workspace) compile(t require.TestingT, p agent.Policy) *policy.Rules {
	rules, err := policy.Compile(p, catalog, string(w))
	require.NoError(t, err)
	return rules
}

func (w workspace) decide(rules *policy.Rules, call string) agent.Action {
	return rules.Evaluate(w.call(call), policy.Situation{}).Action
}

type expected map[agent.Action][]string

func (w workspace) expect(t *testing.T, p agent.Policy, situation policy.Situation, want expected) {
	t.Helper()
	rules := w.compile(t, p)
	for action, calls := range want {
		for _, call := range calls {
			verdict := rules.Evaluate(w.call(call), situation)
			assert.Equal(t, action, verdict.Action, "%.200q: %+v", call, verdict)
			assert.NotEmpty(t, verdict.Rule)
			assert.NotEmpty(t, verdict.Reason)
		}
	}
}

func list(items ...string) []string { return items }

func commands(lines ...string) []string {
	for i := range lines {
		lines[i] = "$ " + lines[i]
	}
	return lines
}
