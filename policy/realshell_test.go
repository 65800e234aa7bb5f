package policy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/drover-runtime/drover/agent"
)

// stubs is a folder that is the whole PATH of real shells. Its "wipe" only
// reports that it ran.
type stubs string

func newStubs(t *testing.T) stubs {
	dir := t.TempDir()
	for _, name := range list("dash", "bash", "env", "nice", "xargs", "find", "cat") {
		path, err := exec.LookPath(name)
		if err != nil {
			t.Skipf("%s is not installed", name)
		}
		require.NoError(t, os.Symlink(path, filepath.Join(dir, name)))
	}
	require.NoError(t, os.Symlink("dash", filepath.Join(dir, "sh")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "ok"), []byte("#!/bin/sh\n"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "wipe"), []byte("#!/bin/sh\necho WIPED >&9\n"), 0o700))
	return stubs(dir)
}

// wipes reports whether either shell runs the stub.
func (s stubs) wipes(t require.TestingT, line string) bool {
	return slices.ContainsFunc(list("sh", "bash"), func(shell string) bool {
		// The pipe stays open until all that the line started has ended.
		cmd := exec.Command("/bin/sh", "-c", `exec "$0" -c "$1" 9>&1 >/dev/null`, filepath.Join(string(s), shell), line)
		cmd.Dir, cmd.Env = string(s), list("PATH="+string(s))
		out, _ := cmd.Output()
		require.NotNil(t, cmd.ProcessState)
		return strings.Contains(string(out), "WIPED")
	})
}

func TestRealShellsRunWhatTheTablesSay(t *testing.T) {
	s := newStubs(t)
	for _, line := range slices.Concat(plainlyWipes, secretlyWipes) {
		assert.True(t, s.wipes(t, line), line)
	}
	for _, line := range list("echo wipe -rf", "ok # wipe", "ok <<'E'\n$(wipe)\nE", "ok 'a; $(wipe)'") {
		assert.False(t, s.wipes(t, line), line)
	}
}

func TestRealShellsNeverRunWhatWasNotAllowed(t *testing.T) {
	s, w := newStubs(t), newWorkspace(t)
	only := w.compile(t, agent.Policy{AllowPatterns: list("ok *")})
	allBut := w.compile(t, agent.Policy{Mode: agent.ModeUnrestricted, DenyPatterns: list("wipe")})
	pieces := rapid.SliceOfN(rapid.SampledFrom(list(
		" ", " ", "\n", ";", "&", "|", "'", `"`, `\`, "\\\n", "`", "\\`", "$(", "(", ")", "${A:-", "{ ", "}", "$", "$'", "#", "<<E", "<<-E", "<<'E'", "\nE\n", "\t", "ok", "E",
	)), 0, 5)
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			line := "ok " + strings.Join(pieces.Draw(t, "before"), "") + "wipe" + strings.Join(pieces.Draw(t, "after"), "")
			if w.decide(only, "$ "+line) == allow || w.decide(allBut, "$ "+line) == allow {
				require.False(t, s.wipes(t, line), "%q", line)
			}
		}
	})
}
