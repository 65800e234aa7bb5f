package fleet

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/drover-runtime/drover/agent"
)

// git runs with none of the host's settings, and cannot reach the network.
func git(ctx context.Context, dir string, args ...string) (string, error) {
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, "git", args...)
	command.Dir, command.Stderr = dir, &stderr
	command.Env = []string{
		"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_ALLOW_PROTOCOL=file", "GIT_NO_LAZY_FETCH=1",
	}
	output, err := command.Output()
	if err != nil {
		return "", cmp.Or[error](context.Cause(ctx),
			agent.Errorf(agent.ErrBadWorkspace, "git %s: %.500s", args[0], cmp.Or(strings.TrimSpace(stderr.String()), err.Error())))
	}
	return strings.TrimSuffix(string(output), "\n"), nil
}

func resolveCommit(ctx context.Context, repo, revision string) (string, error) {
	commit, err := git(ctx, repo, "rev-parse", "--verify", "--end-of-options", revision+"^{commit}")
	if err != nil {
		return "", fmt.Errorf("cannot find the commit %.100q in %s: %w", revision, repo, err)
	}
	return commit, nil
}

// export makes dir a repository that holds one commit and no later one, which may
// hold the answer. In place of a worktree, it has the earlier ones too. It returns
// the folder in it that stands for the source's.
func export(ctx context.Context, from source, dir string) (string, error) {
	commit, depth := from.commit, "--depth=1"
	if from.isolation == agent.Worktree {
		depth = "--update-shallow"
	}
	facts, err := git(ctx, from.dir, "rev-parse", "--path-format=absolute", "--git-common-dir", "--show-object-format", "--show-prefix")
	if err != nil {
		return "", err
	}
	repo, facts, _ := strings.Cut(facts, "\n")
	format, subdir, _ := strings.Cut(facts, "\n")
	for _, args := range [][]string{
		{"init", "--quiet", "--template=", "--object-format=" + format},
		{"fetch", "--quiet", depth, "--no-tags", "--no-write-fetch-head", "--no-auto-gc", repo, commit},
		{"checkout", "--quiet", "-B", "main", commit},
	} {
		if _, err := git(ctx, dir, args...); err != nil {
			return "", err
		}
	}
	if from.isolation == agent.Worktree {
		// A worktree's diff covers every tracked file. That of a copy covers the
		// CLI's folder only as far as it is tracked although ignored.
		info := filepath.Join(dir, ".git", "info")
		if err := cmp.Or(os.MkdirAll(info, 0o700), os.WriteFile(filepath.Join(info, "exclude"), []byte(".autohand/\n"), 0o600)); err != nil {
			return "", err
		}
	}
	// A link in the commit could lead anywhere.
	if folder := filepath.Join(dir, subdir); realPath(folder) == folder {
		return folder, nil
	}
	return "", agent.Errorf(agent.ErrBadWorkspace, "%s is not a folder in %s", subdir, commit)
}
