package main

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/drover-runtime/drover"

func TestGoInstallFromAGitURL(t *testing.T) {
	if testing.Short() {
		t.Skip("it compiles every dependency the first time")
	}
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("it needs git")
	}
	scratch := t.TempDir()
	repo := filepath.Join(scratch, "repo")
	copySource(t, "../..", repo)
	env := append(os.Environ(), "GIT_CONFIG_GLOBAL="+filepath.Join(scratch, "gitconfig"), "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file")
	run := func(program string, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir, cmd.Env = repo, env
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return strings.TrimSpace(string(output))
	}
	run("git", "config", "--global", "url.file://"+repo+".insteadOf", "https://"+module)
	run("git", "init", "--quiet")
	run("git", "add", ".")
	run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message=Test")
	run("git", "tag", "v0.0.1")

	// This version goes in a module cache of its own, which the usual one feeds.
	// Trimmed paths let the build cache serve it from the second time on.
	toolchain := filepath.Join(run("go", "env", "GOROOT"), "bin", "go")
	env = append(env,
		"GOPROXY=file://"+run("go", "env", "GOMODCACHE")+"/cache/download,"+run("go", "env", "GOPROXY"),
		"GOMODCACHE="+filepath.Join(scratch, "modules"), "GOFLAGS="+os.Getenv("GOFLAGS")+" -modcacherw -trimpath", "GOBIN="+scratch,
		"GOPRIVATE="+module, "GONOPROXY="+module, "GOSUMDB=off", "GOTOOLCHAIN=local",
	)
	run(toolchain, "install", module+"/cmd/orchestrator@latest")

	u := newUser(t)
	u.binary = filepath.Join(scratch, "orchestrator")
	assert.Contains(t, u.start("version").exits(0).stdout.String(), "orchestrator v0.0.1 ")
	u.runsTheExample()
}

// copySource takes the working tree, so that uncommitted changes are tested too.
func copySource(t *testing.T, from, to string) {
	t.Helper()
	source := os.DirFS(from)
	require.NoError(t, fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (path == ".git" || path == "data" || entry.Name() == "testdata" || entry.Name() == "node_modules"):
			return fs.SkipDir
		case entry.IsDir():
			return os.Mkdir(filepath.Join(to, path), 0o700)
		case !entry.Type().IsRegular() || path == "orchestrator" || path == ".git":
			return nil
		}
		data, err := fs.ReadFile(source, path)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(to, path), data, 0o600)
	}))
}
