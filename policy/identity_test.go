package policy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/policy"
)

func TestIdenticalIgnoresOnlySpellingAndRemarks(t *testing.T) {
	shell := func(args string) agent.ToolCall {
		return agent.ToolCall{Tool: "shell", Class: agent.ClassShell, Command: "ls", Args: []byte(args)}
	}
	assert.True(t, policy.Identical(shell(`{"a":{"x":1,"y":2},"description":"list"}`), shell(`{ "description":"look", "a":{"y":2,"x":1} }`)))
	for name, pair := range map[string][2]agent.ToolCall{
		"a large number": {shell(`{"id":9007199254740993}`), shell(`{"id":9007199254740992}`)},
		"a description":  {{Args: []byte(`{"description":"a"}`)}, {Args: []byte(`{"description":"b"}`)}},
		"the tool":       {{Tool: "a"}, {Tool: "b"}},
		"the folder":     {{Dir: "/a"}, {Dir: "/b"}},
		"a read":         {{Reads: list("/a")}, {Reads: list("/b")}},
		"a write":        {{Writes: list("/a")}, {Writes: list("/b")}},
	} {
		assert.False(t, policy.Identical(pair[0], pair[1]), name)
	}
}

func TestSubjectIsWherePathsLead(t *testing.T) {
	w := newWorkspace(t)
	for call, want := range map[string]string{
		"$ go test":              `shell in ".": go test`,
		"write_file docs/code/a": `write_file on "./src/a"`,
		"copy_path out/a b":      `copy_path on "` + w.outside() + `/a", "./b"`,
		"git_checkout a":         `git_checkout {"path":"a"}`,
	} {
		assert.Equal(t, want, policy.Subject(w.call(call), string(w)))
	}
}
