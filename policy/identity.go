package policy

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

// Identical reports whether two calls are the same action, so that a decision
// on one holds for the other.
func Identical(a, b agent.ToolCall) bool {
	return a.Tool == b.Tool && a.Class == b.Class && a.Command == b.Command && a.Dir == b.Dir &&
		slices.Equal(a.Reads, b.Reads) && slices.Equal(a.Writes, b.Writes) && bytes.Equal(canonical(a), canonical(b))
}

// canonical spells the arguments in one way. A command's description is only a
// remark, which a model words anew each time.
func canonical(call agent.ToolCall) []byte {
	var args map[string]jsontext.Value
	if codec.Unmarshal(call.Args, &args) != nil {
		return call.Args
	}
	if call.Class == agent.ClassShell {
		delete(args, "description")
	}
	value := jsontext.Value(codec.MustMarshal(args))
	_ = value.Format(codec.Lenient, jsontext.ReorderRawObjects(true)) // left as it is on an error
	return value
}

// Subject is what a remembered decision on the call covers: a command in its
// folder, a tool on the places that its paths really lead to, or else a tool with
// its exact arguments. Paths in the workspace are relative to it.
func Subject(call agent.ToolCall, workspace string) string {
	place := func(path string) string {
		if path = resolve(path); within(path, workspace) {
			path = "." + path[len(workspace):]
		}
		quoted, _ := jsontext.AppendQuote(nil, path)
		return string(quoted)
	}
	if call.Class == agent.ClassShell {
		return "shell in " + place(call.Dir) + ": " + call.Command
	}
	paths := slices.Concat(call.Reads, call.Writes)
	if len(paths) == 0 || call.Class == agent.ClassGit {
		return call.Tool + " " + string(canonical(call))
	}
	for i := range paths {
		paths[i] = place(paths[i])
	}
	return call.Tool + " on " + strings.Join(paths, ", ")
}
