package policy_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/policy"
)

// numbered returns n rules that match nothing, so that none ends a search early.
func numbered(n int, formats ...string) (rules []string) {
	for i := range n {
		rules = append(rules, fmt.Sprintf(formats[i%len(formats)], i))
	}
	return rules
}

func BenchmarkDecisionAgainst1000Rules(b *testing.B) {
	w := newWorkspace(b)
	const line, write = "$ git status --short && go test ./...", "write_file src/server/main.go"
	admitted := list("git status *", "go test *")
	mixed := agent.Policy{
		Allow:         append(numbered(249, "mcp__server%d__*", "write:gen%d/**"), "write:src/**"),
		Deny:          numbered(250, "mcp__other%d", "read:private%d", "write:**/*.ext%d"),
		AllowPatterns: append(numbered(248, "tool%d *", "git sub%d *"), admitted...),
		DenyPatterns:  numbered(250, "program%d -rf", "git other%d"),
	}
	for _, test := range []struct {
		name, call string
		policy     agent.Policy
	}{
		{"tools", "mcp__tickets__list", agent.Policy{Allow: append(numbered(999, "mcp__server%d__*"), "mcp__tickets")}},
		{"folders", write, agent.Policy{Allow: append(numbered(999, "write:gen%d/**"), "write:src/**")}},
		{"globs", write, agent.Policy{Yolo: "allow:write", Deny: numbered(1000, "write:**/*.ext%d")}},
		{"allow_patterns", line, agent.Policy{AllowPatterns: append(numbered(998, "git sub%d *"), admitted...)}},
		{"deny_patterns", line, agent.Policy{Mode: agent.ModeUnrestricted, DenyPatterns: numbered(1000, "git sub%d --force")}},
		{"mixed_write", write, mixed},
		{"mixed_command", line, mixed},
	} {
		b.Run(test.name, func(b *testing.B) {
			rules, call := w.compile(b, test.policy), w.call(test.call)
			var verdict agent.Verdict
			for b.Loop() {
				verdict = rules.Evaluate(call, policy.Situation{})
			}
			require.Equal(b, allow, verdict.Action)
		})
	}
}
