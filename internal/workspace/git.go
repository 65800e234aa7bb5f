package workspace

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/drover-runtime/drover/internal/gitsafe"
)

// maxOutput bounds a patch.
const maxOutput = 256 << 20

// git runs git with none of the host's settings or secrets.
type git struct {
	dir string
	env []string
}

func plainEnv() []string {
	return []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1"}
}

// openRepository is for a repository whose config is not trusted.
func openRepository(dir string) (git, error) {
	env, err := gitsafe.Env("git", dir, plainEnv())
	return git{dir, env}, err
}

type boundedBuffer struct{ text bytes.Buffer }

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if b.text.Len()+len(data) > maxOutput {
		return 0, fmt.Errorf("its output is larger than %d MiB", maxOutput>>20)
	}
	return b.text.Write(data)
}

func (g git) output(ctx context.Context, input []byte, args ...string) (string, error) {
	var stdout, stderr boundedBuffer
	command := exec.CommandContext(ctx, "git", args...)
	command.Dir, command.Env, command.Stdout, command.Stderr = g.dir, g.env, &stdout, &stderr
	if input != nil {
		command.Stdin = bytes.NewReader(input)
	}
	if err := command.Run(); err != nil {
		if stdout.text.Len() > maxOutput/2 {
			return "", fmt.Errorf("git %s: its output is larger than %d MiB", args[0], maxOutput>>20)
		}
		return "", fmt.Errorf("git %s: %.1000s", args[0], cmp.Or(strings.TrimSpace(stderr.text.String()), err.Error()))
	}
	return stdout.text.String(), nil
}

// run is output without the last line break.
func (g git) run(ctx context.Context, input []byte, args ...string) (string, error) {
	text, err := g.output(ctx, input, args...)
	return strings.TrimSuffix(text, "\n"), err
}

var (
	repositoryLocks [64]sync.Mutex
	lockSeed        = maphash.MakeSeed()
)

// lockRepository keeps changes to a list of worktrees apart: git reads the whole
// list, unlocked, and fails on an entry that is half made.
func lockRepository(dir string) (unlock func()) {
	lock := &repositoryLocks[maphash.String(lockSeed, dir)%uint64(len(repositoryLocks))]
	lock.Lock()
	return lock.Unlock
}
