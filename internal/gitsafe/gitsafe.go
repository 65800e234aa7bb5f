// Package gitsafe runs git in a repository whose config is not trusted. Even
// "git status" runs the programs that a config names.
package gitsafe

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
)

// programKeys matches the settings that name a program under a name of the
// repository's choosing.
const programKeys = `^(filter\..*\.(clean|smudge|process|required)|hook\..*\.(command|enabled))$`

// Env returns env with settings that stop git in dir from running any program
// that the repository chose, and from reaching the network.
func Env(git, dir string, env []string) ([]string, error) {
	settings := [][2]string{
		{"core.fsmonitor", "false"},
		{"core.hooksPath", "/dev/null"},
		{"log.showSignature", "false"},
		{"commit.gpgSign", "false"},
		{"gpg.program", "false"},
		{"gpg.ssh.program", "false"},
		{"gpg.x509.program", "false"},
		{"status.submoduleSummary", "false"},
		{"submodule.recurse", "false"},
		{"diff.submodule", "short"},
		{"gc.auto", "0"},
		{"maintenance.auto", "false"},
	}
	list := exec.Command(git, "config", "--null", "--name-only", "--get-regexp", programKeys)
	list.Dir, list.Env = dir, env
	keys, err := list.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != 1) { // 1: no such keys
		return nil, fmt.Errorf("read the git config of %s: %w", dir, err)
	}
	for key := range strings.FieldsFuncSeq(string(keys), func(r rune) bool { return r == 0 }) {
		settings = append(settings, [2]string{key, ""})
	}
	env = append(slices.Clone(env),
		"GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1", "GIT_TERMINAL_PROMPT=0", "GIT_OPTIONAL_LOCKS=0",
		fmt.Sprint("GIT_CONFIG_COUNT=", len(settings)))
	for i, setting := range settings {
		env = append(env, fmt.Sprint("GIT_CONFIG_KEY_", i, "=", setting[0]), fmt.Sprint("GIT_CONFIG_VALUE_", i, "=", setting[1]))
	}
	return env, nil
}

// Args adds the flags that no setting can stand in for: they turn off diff
// drivers, and keep git out of submodules, which have configs of their own.
func Args(args ...string) []string {
	if len(args) == 0 {
		return args
	}
	switch args[0] {
	case "status":
		return slices.Insert(slices.Clip(args), 1, "--ignore-submodules=dirty")
	case "diff", "log", "show":
		return slices.Insert(slices.Clip(args), 1, "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty")
	}
	return args
}
