package gitsafe

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRepositoryCannotRunItsPrograms(t *testing.T) {
	git, err := exec.LookPath("git")
	if err != nil {
		t.Skip("git is not installed")
	}
	for setting, args := range map[string][]string{
		"core.fsmonitor":     {"status"},
		"diff.external":      {"diff"},
		"diff.Trap.command":  {"diff"},
		"diff.Trap.textconv": {"log", "-p"},
		"filter.Trap.clean":  {"diff"},
		"core.hooksPath":     {"commit", "-am", "second"},
	} {
		t.Run(setting, func(t *testing.T) {
			dir := t.TempDir()
			env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
			run := func(env []string, args ...string) {
				cmd := exec.Command(git, args...)
				cmd.Dir, cmd.Env = dir, env
				out, err := cmd.CombinedOutput()
				require.NoError(t, err, string(out))
			}
			write := func(name, content string) {
				require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700))
			}
			write(".gitconfig", "[user]\nname=a\nemail=a@localhost\n")
			write(".gitattributes", "file diff=Trap filter=Trap\n")
			write("pre-commit", "#!/bin/sh\n: >\"$HOME/ran\"\n")
			write("file", "one\n")
			run(env, "init")
			run(env, "add", "file")
			run(env, "commit", "-m", "first")
			program := filepath.Join(dir, "pre-commit")
			if setting == "core.hooksPath" {
				program = dir
			}
			run(env, "config", setting, program)

			write("file", "two\n")
			safe, err := Env(git, dir, env)
			require.NoError(t, err)
			run(safe, Args(args...)...)
			assert.NoFileExists(t, filepath.Join(dir, "ran"))

			write("file", "three\n")
			run(env, args...)
			assert.FileExists(t, filepath.Join(dir, "ran"), "plain git does run it")
		})
	}
}

func TestArgsLeavesItsInputAlone(t *testing.T) {
	args := append(make([]string, 0, 8), "status", "-s")
	assert.Equal(t, []string{"status", "--ignore-submodules=dirty", "-s"}, Args(args...))
	assert.Equal(t, []string{"status", "-s"}, args)
}
