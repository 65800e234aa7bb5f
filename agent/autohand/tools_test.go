package autohand

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/drover-runtime/drover/agent"
)

func describe(text string) agent.ToolCall {
	tool, args, _ := strings.Cut(text, " ")
	return Home{Dir: "/h"}.Describe(agent.HookPermissionRequest{Tool: tool, Args: []byte(args)}, "/w")
}

func TestDescribeSaysWhatACallTouches(t *testing.T) {
	type call = agent.ToolCall
	for text, want := range map[string]call{
		`read_file {"path":"a/../../b"}`:                             {Class: agent.ClassRead, Reads: []string{"/b"}},
		`read_file {"path":"~/a","PATH":"b"}`:                        {Class: agent.ClassRead, Reads: []string{"/h/home/a"}},
		`fff_grep {"query":"a"}`:                                     {Class: agent.ClassRead, Reads: []string{"/w"}},
		`fff_grep {"path":"src"}`:                                    {Class: agent.ClassRead, Reads: []string{"/w/src"}},
		`fff_grep {"paths":["decoy"]}`:                               {Class: agent.ClassRead, Reads: []string{"/w/decoy", "/w"}},
		`write_file {"path":"a","command":"ls"}`:                     {Class: agent.ClassWrite, Writes: []string{"/w/a"}},
		`copy_path {"from":"a","to":"/b"}`:                           {Class: agent.ClassWrite, Reads: []string{"/w/a"}, Writes: []string{"/b"}},
		`rename_path {"from":"a","to":"b"}`:                          {Class: agent.ClassWrite, Reads: []string{"/w/a"}, Writes: []string{"/w/a", "/w/b"}},
		`add_dependency {"name":"a"}`:                                {Class: agent.ClassWrite, Writes: []string{"/w/package.json"}},
		`run_command {"command":"a","args":["; b"],"directory":"c"}`: {Class: agent.ClassShell, Command: "a ; b", Dir: "/w/c"},
		`git_push {"force":true,"remote":"it's"}`:                    {Class: agent.ClassGit, Implies: `git push --force 'it'\''s'`},
		`git_diff_range {"range":"--output=a"}`:                      {Class: agent.ClassGit, Reads: []string{"/w"}, Implies: "git diff range"},
		`mcp__a__b {"command":"ls"}`:                                 {Class: agent.ClassMCP},
		`unheard_of {}`:                                              {Class: agent.ClassOther},
	} {
		tool, args, _ := strings.Cut(text, " ")
		if want.Tool, want.Args = tool, []byte(args); want.Dir == "" {
			want.Dir = "/w"
		}
		assert.Equal(t, want, describe(text), text)
	}
}

func TestCallsThatCannotBeGovernedAreForbidden(t *testing.T) {
	for _, text := range []string{
		`custom_command {}`, `add_teammate {}`, `shell {"command":"vi","interactive":"yes"}`, `read_file []`,
		`read_file {"a":` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + `}`,
	} {
		assert.NotEmpty(t, describe(text).Forbidden, text)
	}
}
