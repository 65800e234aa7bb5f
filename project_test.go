// Package drover_test checks the project as a whole: its layers, its examples
// and the code in its documents.
package drover_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/drover-runtime/drover/internal/testkit"
)

const module = "github.com/drover-runtime/drover"

func goCommand(t *testing.T, dir string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), "go", args...)
	command.Dir, command.Stderr = dir, &stderr
	output, err := command.Output()
	require.NoError(t, err, "%s%s", output, &stderr)
	return string(output)
}

func TestPackagesImportOnlyThoseAboveThem(t *testing.T) {
	layers := strings.Fields(`agent agent/autohand agent/agenttest policy supervisor store internal/session
		actors runtime fleet server cluster cmd/orchestrator`)
	for line := range strings.Lines(goCommand(t, ".", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}|{{join .Imports " "}}`, "./...")) {
		line, imports, _ := strings.Cut(strings.ReplaceAll(line, module+"/", "./"), "|")
		name, deps, _ := strings.Cut(strings.TrimPrefix(line, "./"), " ")
		if layer := slices.Index(layers, name); layer >= 0 {
			for _, below := range layers[layer:] {
				assert.NotContains(t, strings.Fields(deps), "./"+below, name)
			}
		}
		switch {
		case name == "runtime":
			assert.NotRegexp(t, `huma|go\.etcd\.io/etcd|cobra`, deps)
		case strings.HasPrefix(name, "agent/agenttest"):
			assert.NotContains(t, deps, "agent/autohand", "the simulator shares no wire types with the client")
		case name == "bench" || strings.HasPrefix(name, "examples/"):
			assert.NotRegexp(t, `\./internal/`, imports, "%s uses public packages only", name)
		}
	}
}

func TestRuntimeShowsNoLibraryInItsAPI(t *testing.T) {
	assert.NotRegexp(t, `\b(actors?|bolt|bbolt|jsonrpc2|store|session)\.[A-Z]`, goCommand(t, ".", "doc", "-all", "./runtime"))
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds programs")
	}
	t.Parallel()
}

func TestExamplesRun(t *testing.T) {
	skipIfShort(t)
	for name, want := range map[string][]string{
		"recovery":  {"outcome unknown: sleep 600", "reattached with 2 messages", "turn 1: Checked the job.", "turn 2: All is well."},
		"automode":  {"iteration 2: [write_file], 1 interruption(s)", "run completed", "+Final"},
		"tools":     {"ticket 7 is open"},
		"approvals": {`allow write_file  by="reviewer"`, "remembered for the session", "the command runs rm -rf", "Leave publishing"},
	} {
		output := goCommand(t, ".", "run", "./examples/"+name)
		for _, line := range want {
			assert.Contains(t, output, line, name)
		}
	}
}

// separateModule returns a module that depends on this checkout, as a user's would.
func separateModule(t *testing.T) string {
	dir := t.TempDir()
	requirements := strings.Replace(Read("go.mod"), "module "+module, "module example.com/user", 1)
	Write(dir, "go.sum", Read("go.sum"),
		"go.mod", fmt.Sprintf("%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", requirements, module, Must(os.Getwd())))
	return dir
}

func TestSeparateModuleEmbedsTheRuntime(t *testing.T) {
	skipIfShort(t)
	dir := separateModule(t)
	Write(dir, "main.go", Read("examples/embed/main.go"))
	assert.Equal(t, "tool: write_file\ncompleted: \"I wrote hello.txt.\" (240 tokens)\n", goCommand(t, dir, "run", "."))
}

func documents() []string {
	return append(Must(filepath.Glob("docs/*.md")), "README.md", "CHANGELOG.md")
}

// Go in the documents is cut from the examples, which the tests run.
func TestGoInDocumentsComesFromCodeThatRuns(t *testing.T) {
	flatten := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	var runs strings.Builder
	for _, pattern := range []string{"examples/*/*.go", "*/example_test.go"} {
		for _, path := range Must(filepath.Glob(pattern)) {
			runs.WriteString(flatten(Read(path)))
		}
	}
	for _, path := range documents() {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(Read(path), -1) {
			assert.True(t, strings.Contains(runs.String(), flatten(block[1])), "%s has Go that no example has:\n%s", path, block[1])
		}
	}
}

func TestLinksInDocumentsLeadSomewhere(t *testing.T) {
	for _, path := range documents() {
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)[)#]`).FindAllStringSubmatch(Read(path), -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(path), link[1]))
			assert.NoError(t, err, path)
		}
	}
}
