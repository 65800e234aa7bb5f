package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
)

// check takes its arguments separated by |.
func check(args string) (status int, output string) {
	var out strings.Builder
	return execute(append([]string{"policy", "check"}, strings.Split(args, "|")...), &out, &out), out.String()
}

func TestPolicyCheckNamesTheRule(t *testing.T) {
	file := filepath.Join(t.TempDir(), "policy.yaml")
	require.NoError(t, os.WriteFile(file, []byte("deny: [\"read:secrets/**\"]"), 0o600))
	task := "--fleet|" + example + "|--task|changelog|"
	for args, want := range map[string]string{
		"read_file|main.go":                                "allow by mode: interactive",
		"read_file|../outside":                             "ask by workspace",
		"--mode|restricted|write_file|a":                   "deny by mode: restricted",
		"--allow-pattern|git *|bash|git status":            "allow by allow_patterns: git *",
		"--deny-pattern|rm -rf|shell|cd /tmp && rm -fr x":  "deny by deny_patterns: rm -rf",
		"--deny|mcp__tickets|mcp__tickets__close":          "deny by deny: mcp__tickets",
		"--policy|" + file + "|read_file|secrets/key":      "deny by deny: read:secrets/**",
		task + "write_file|CHANGELOG.md":                   "allow by allow: write:*.md",
		task + "write_file|main.go":                        "deny by allow",
		task + "--deny|write|write_file|CHANGELOG.md":      "deny by deny: write",
		task + `git_push|--args|{"remote": "origin"}`:      "deny by deny_patterns: git push",
		"--yolo|allow:write|--workspace|/|write_file|/a.c": "allow by yolo: allow:write",
	} {
		status, output := check("--json|" + args)
		require.Zero(t, status, output)
		var verdict agent.Verdict
		require.NoError(t, json.Unmarshal([]byte(output), &verdict))
		assert.Equal(t, want, string(verdict.Action)+" by "+verdict.Rule, args)
	}
	_, output := check("--deny-pattern|sudo|run_command|sudo \x1b[2J")
	assert.Equal(t, "deny\n  call    run_command (shell) sudo \\x1b[2J\n  rule    deny_patterns: sudo\n  reason  the command runs sudo\n", output)
}

func TestPolicyCheckRefusesBadInput(t *testing.T) {
	for args, want := range map[string]string{
		"read_fiel|a":                                     `did you mean "read_file"?`,
		"run_command":                                     "needs a command",
		"rename_path|a":                                   "give its arguments with --args",
		"read_file|--args|[]":                             "must be a JSON object",
		"--deny|wbe|read_file":                            `did you mean "web"?`,
		"--task|a|read_file":                              "--task needs --fleet",
		"--workspace|gone|read_file":                      "is not a folder",
		"--fleet|" + example + "|read_file":               "pick one",
		"--fleet|" + example + "|--task|slugfy|read_file": `did you mean "slugify"?`,
	} {
		status, output := check(args)
		assert.Equal(t, exitBadInput, status, args)
		assert.Contains(t, output, want)
	}
}
