package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/policy"
)

var (
	someRule = rapid.SampledFrom(list(
		"*", "read", "write", "delete", "bash", "git", "web", "mcp", "mcp__a", "read_file", "edit_file", "read:secrets", "read:**/*.pem", "write:docs", "*:out", "write:/",
	))
	somePattern = rapid.SampledFrom(list("*", "git *", "git push", "ls", "rm -rf", "sudo", "cat *", "sh *"))
	someCommand = rapid.SampledFrom(list("git status", "git push", "ls", "ls -l", "rm -fr a", "sudo ls", "cat secrets/a", "cat $A", "$A", "sh"))
	someJoint   = rapid.SampledFrom(list(
		"%s; %s", "%s && %s", "%s || %s", "%s | %s", "%s & %s", "%s\n%s", "(%s); { %s; }", "if %s; then %s; fi", "while %s; do %s; done", "ls $( %s) <( %s)",
	))
	somePolicy = rapid.Custom(func(t *rapid.T) agent.Policy {
		return agent.Policy{
			Mode:  rapid.SampledFrom([]agent.Mode{agent.ModeInteractive, agent.ModeRestricted, agent.ModeUnrestricted, agent.ModeExternal}).Draw(t, "mode"),
			Allow: rapid.SliceOfN(someRule, 0, 2).Draw(t, "allow"), Deny: rapid.SliceOfN(someRule, 0, 2).Draw(t, "deny"),
			AllowPatterns: rapid.SliceOfN(somePattern, 0, 4).Draw(t, "allow_patterns"), DenyPatterns: rapid.SliceOfN(somePattern, 0, 2).Draw(t, "deny_patterns"),
			Yolo: rapid.SampledFrom(list("", "", "allow:*", "allow:read,write", "deny:delete")).Draw(t, "yolo"),
		}
	})
)

// compound returns a command line, and the simple commands in it.
func compound(t *rapid.T, depth int) (line string, parts []string) {
	if depth == 0 || rapid.IntRange(0, 3).Draw(t, "leaf") == 3 {
		line = someCommand.Draw(t, "command")
		return line, list(line)
	}
	left, leftParts := compound(t, depth-1)
	right, rightParts := compound(t, depth-1)
	return fmt.Sprintf(someJoint.Draw(t, "joint"), left, right), append(leftParts, rightParts...)
}

func leniency(action agent.Action) int { return slices.Index([]agent.Action{deny, ask, allow}, action) }

func TestAddingADenyRuleNeverAllowsMore(t *testing.T) {
	w := newWorkspace(t)
	tool := rapid.SampledFrom(list("read_file", "fff_grep", "write_file", "apply_patch", "delete_path", "git_push", "fetch_url", "mcp__a__b", "copy_path a"))
	path := rapid.SampledFrom(list(".", "a", "a.pem", "docs/a", "docs/keys/a", "out/a", "../a", ".git/config"))
	rapid.Check(t, func(t *rapid.T) {
		p := somePolicy.Draw(t, "policy")
		before := w.compile(t, p)
		if rapid.Bool().Draw(t, "pattern") {
			p.DenyPatterns = append(list(somePattern.Draw(t, "added")), p.DenyPatterns...)
		} else {
			p.Deny = append(list(someRule.Draw(t, "added")), p.Deny...)
		}
		after := w.compile(t, p)
		for range 10 {
			line, _ := compound(t, 1)
			for _, call := range list("$ "+line, tool.Draw(t, "tool")+" "+path.Draw(t, "path")) {
				require.LessOrEqual(t, leniency(w.decide(after, call)), leniency(w.decide(before, call)), call)
			}
		}
	})
}

func TestCompoundIsNoMoreAllowedThanItsParts(t *testing.T) {
	w := newWorkspace(t)
	rapid.Check(t, func(t *rapid.T) {
		rules := w.compile(t, somePolicy.Draw(t, "policy"))
		for range 10 {
			line, parts := compound(t, 2)
			whole := w.decide(rules, "$ "+line)
			for _, part := range parts {
				require.LessOrEqual(t, leniency(whole), leniency(w.decide(rules, "$ "+part)), "%q in %q", part, line)
			}
		}
	})
}

func FuzzCommandMatching(f *testing.F) {
	for _, line := range slices.Concat(plainlyWipes, secretlyWipes) {
		f.Add(line)
	}
	const w = workspace("/no/such/repo")
	only := w.compile(f, agent.Policy{AllowPatterns: list("ok *")})
	allBut := w.compile(f, agent.Policy{Mode: agent.ModeUnrestricted, DenyPatterns: list("wipe -rf"), Deny: list("read:secrets")})
	f.Fuzz(func(t *testing.T, line string) {
		// Whatever follows a denied command cannot hide it.
		require.NotEqual(t, allow, w.decide(allBut, "$ wipe -rf\n"+line))
		require.NotEqual(t, allow, w.decide(only, "$ wipe\n"+line))
		// Any text is harmless as one quoted argument, unless bash could evaluate it.
		if !strings.ContainsAny(line, "\r\x00[") && strings.ToValidUTF8(line, "") == line && len(line) < 1000 {
			require.Equal(t, allow, w.decide(only, "$ ok '"+strings.ReplaceAll(line, "'", `'\''`)+"'"))
		}
		if _, err := policy.Compile(agent.Policy{AllowPatterns: list(line), DenyPatterns: list(line)}, catalog, string(w)); err != nil {
			require.ErrorIs(t, err, agent.ErrInvalid)
		}
	})
}
