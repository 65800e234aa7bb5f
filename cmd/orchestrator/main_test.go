package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/supervisor"
)

const (
	patience = 2 * time.Minute
	example  = "../../examples/fleet.yaml"
)

var binaryDir string

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.Cleanup(func(status int) {
		os.RemoveAll(binaryDir)
		os.Exit(status)
	}))
}

var build = sync.OnceValues(func() (_ string, err error) {
	if binaryDir, err = os.MkdirTemp("", "orchestrator-test-"); err != nil {
		return "", err
	}
	path := filepath.Join(binaryDir, "orchestrator")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", path, ".").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return path, nil
})

// user has a folder outside the checkout, with a home and a temporary folder.
type user struct {
	*testing.T
	dir, binary string
}

func newUser(t *testing.T) user {
	t.Helper()
	binary, err := build()
	require.NoError(t, err)
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	u := user{t, dir, binary}
	for _, name := range []string{"home", "tmp", "repo"} {
		require.NoError(t, os.Mkdir(u.path(name), 0o700))
	}
	t.Cleanup(func() { assert.Empty(t, u.agents(), "leaked processes") })
	return u
}

func (u user) path(name string) string { return filepath.Join(u.dir, name) }

// agents returns the processes that belong to the data directory "data".
func (u user) agents() []int { return supervisor.Marked(actors.OwnedBy(u.path("data"))) }

func (u user) write(name, text string) {
	u.Helper()
	require.NoError(u, os.WriteFile(u.path(name), []byte(text), 0o600))
}

func (u user) glob(pattern string) []string {
	u.Helper()
	paths, err := filepath.Glob(u.path(pattern))
	require.NoError(u, err)
	return paths
}

// transcript can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *transcript) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *transcript) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *transcript) await(t *testing.T, text string, count int) {
	t.Helper()
	require.Eventually(t, func() bool { return strings.Count(o.String(), text) >= count }, patience/2, 5*time.Millisecond, "no %q in:\n%s", text, o)
}

type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr transcript
}

func (u user) command(args ...string) *process {
	ctx, cancel := context.WithTimeout(u.Context(), patience)
	u.Cleanup(cancel)
	p := &process{Cmd: exec.CommandContext(ctx, u.binary, args...), t: u.T}
	p.Dir, p.Stdout, p.Stderr = u.dir, &p.stdout, &p.stderr
	p.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + u.path("home"), "TMPDIR=" + u.path("tmp"), "TERM=xterm"}
	return p
}

func (u user) start(args ...string) *process {
	u.Helper()
	p := u.command(args...)
	require.NoError(u, p.Start())
	return p
}

func (p *process) exits(status int) *process {
	p.t.Helper()
	_ = p.Wait()
	require.Equal(p.t, status, p.ProcessState.ExitCode(), "stdout:\n%s\nstderr:\n%s", &p.stdout, &p.stderr)
	return p
}

type resultLine struct {
	ID, Outcome, Output, Error, Session string
	SavedSession                        string `json:"saved_session"`
	Restarts                            int
	Tokens                              *int
	Simulated                           bool
}

func (p *process) results() map[string]resultLine {
	p.t.Helper()
	results := map[string]resultLine{}
	for text := range strings.Lines(p.stdout.String()) {
		var line resultLine
		require.NoError(p.t, json.Unmarshal([]byte(text), &line), text)
		require.NotContains(p.t, results, line.ID)
		results[line.ID] = line
	}
	return results
}

func TestBadInputExitsWithTwo(t *testing.T) {
	u := newUser(t)
	u.write("typo.yaml", "tasks:\n  - id: a\n    promt: hi\n")
	u.write("home.yaml", "tasks: [{id: a, prompt: hi, workspace: home}]")
	for args, want := range map[string]string{
		"rnu":                     "Did you mean this?",
		"run":                     "Usage: orchestrator run",
		"run --simulat typo.yaml": "unknown flag: --simulat",
		"policy chekc":            `unknown command "chekc"`,
		"run gone\x1b[2J.yaml":    `gone\x1b[2J.yaml: no such file`,
		"run typo.yaml":           `typo.yaml:3: unknown key "promt"; did you mean "prompt"?`,
		"run home.yaml":           "outside every workspace, with --data",
		"run --simulate --data home/data home.yaml": "overlaps the data directory",
		"run --simulate --data typo.yaml home.yaml": "not a directory",
	} {
		p := u.start(strings.Fields(args)...).exits(2)
		assert.Contains(t, p.stderr.String(), want)
		assert.Empty(t, p.stdout.String())
	}
	assert.Empty(t, u.glob("home/*"))
}

func TestVersion(t *testing.T) {
	assert.Regexp(t, `^orchestrator \S+ go1\S+ \w+/\w+\n$`, newUser(t).start("version").exits(0).stdout.String())
}
