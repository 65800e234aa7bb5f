package autohand

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/drover-runtime/drover/internal/gitsafe"
	"github.com/drover-runtime/drover/internal/reexec"
)

// A prompt that sounds like a code change makes the CLI pull, install and run
// the project's scripts, with no request and no way to turn it off. Shims, first
// on its PATH, tell those commands from the ones that the host allowed.

const (
	shimHelper = "shim"
	// decidedVariable is what the CLI sets for the commands of its shell tools.
	decidedVariable = "AUTOHAND_CLI"
)

// setupCommands gives, for each program, the starts of the argument lists that
// the CLI runs by itself. An empty one matches all.
var setupCommands = map[string][]string{
	"git":    {"fetch --all --prune", "pull --ff-only"},
	"npm":    {""},
	"pnpm":   {""},
	"yarn":   {""},
	"bun":    {""},
	"cargo":  {"fetch"},
	"go":     {"mod download"},
	"pip":    {"install"},
	"poetry": {"install"},
}

// gitReads run unasked, or as tools that policy counts as reads.
var gitReads = []string{"status", "diff", "log", "show", "ls-files", "rev-list", "stash list"}

func init() { reexec.Handle(shimHelper, shim) }

// WriteShims fills dir with the shims. They are scripts rather than links, so
// that they fail, and are not passed over, if the host binary is gone.
func WriteShims(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if strings.Contains(dir, ":") {
		return fmt.Errorf("%s cannot be on PATH, because it has a colon", dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if self, err = placeBeside(self, dir); err != nil {
		return err
	}
	for _, program := range slices.Sorted(maps.Keys(setupCommands)) {
		script := "#!/bin/sh\nexec"
		for _, word := range append([]string{self}, reexec.Args(shimHelper, dir, program)...) {
			script += " " + quote(word)
		}
		// Renamed into place, since an agent may be running the old one.
		path := filepath.Join(dir, program)
		if err := os.WriteFile(path+".new", []byte(script+` "$@"`+"\n"), 0o700); err != nil {
			return err
		}
		if err := os.Rename(path+".new", path); err != nil {
			return err
		}
	}
	return nil
}

// placeBeside links or copies the host binary into dir. Confinement grants a file
// and not its name, so an upgrade would put the original out of an agent's reach.
func placeBeside(self, dir string) (string, error) {
	path := filepath.Join(dir, ".host")
	info, err := os.Stat(self)
	if err != nil {
		return "", err
	}
	if old, err := os.Stat(path); err == nil && old.Size() == info.Size() && old.ModTime().Equal(info.ModTime()) {
		return path, nil
	}
	_ = os.Remove(path + ".new")
	if os.Link(self, path+".new") != nil {
		program, err := os.ReadFile(self)
		if err := cmp.Or(err, os.WriteFile(path+".new", program, 0o700), os.Chtimes(path+".new", info.ModTime(), info.ModTime())); err != nil {
			return "", errors.Join(err, os.Remove(path+".new"))
		}
	}
	return path, os.Rename(path+".new", path)
}

func shim(args []string) int {
	dir, program, args := args[0], args[1], args[2:]
	decided := os.Getenv(decidedVariable) == "1"
	if !decided && startsWithAny(args, setupCommands[program]) {
		fmt.Fprintf(os.Stderr, "drover: skipped %s, which the CLI ran without asking\n", program)
		return 0
	}
	path := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(entry string) bool { return filepath.Clean(entry) == dir })
	os.Setenv("PATH", strings.Join(path, ":"))
	target, err := exec.LookPath(program)
	env := os.Environ()
	if err == nil && !decided && program == "git" && startsWithAny(args, gitReads) {
		env, err = gitsafe.Env(target, ".", env)
		args = gitsafe.Args(args...)
	}
	if err == nil {
		err = syscall.Exec(target, append([]string{program}, args...), env)
	}
	fmt.Fprintln(os.Stderr, err)
	return 127
}

func startsWithAny(args, starts []string) bool {
	return slices.ContainsFunc(starts, func(start string) bool {
		words := strings.Fields(start)
		return len(args) >= len(words) && slices.Equal(args[:len(words)], words)
	})
}
