package fleet

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/redact"
)

func digest(value any) string {
	sum := sha256.Sum256(codec.MustMarshal(value))
	return hex.EncodeToString(sum[:8])
}

// inputs names what tasks take from the disk by its content, and looks at each
// thing once.
type inputs struct {
	commits  map[[2]string]string
	contents map[string]string
}

// commit is what a task's workspace starts at, if that is a commit.
func (in inputs) commit(ctx context.Context, spec agent.Spec) (commit string, err error) {
	if spec.Revision == "" && spec.Isolation != agent.Worktree {
		return "", nil
	}
	key := [2]string{spec.Workspace, cmp.Or(spec.Revision, "HEAD")}
	if in.commits[key] == "" {
		in.commits[key], err = resolveCommit(ctx, key[0], key[1])
	}
	return in.commits[key], err
}

// fingerprint changes with whatever could change a task's result. A renewed
// credential does not change it, nor does moving the files of an isolated task.
func (in inputs) fingerprint(ctx context.Context, t Task, commit, cli string) (string, error) {
	t.Retries, t.RetryDelay, t.Spec.Recovery = 0, 0, agent.Recovery{}
	t.Files, t.Images, t.Spec.Skills, t.Spec.MCPServers = t.filesIn("."), slices.Clone(t.Images), slices.Clone(t.Spec.Skills), slices.Clone(t.Spec.MCPServers)
	paths := []*string{&t.SetupDir, &t.VerifyDir}
	if commit != "" {
		t.Spec.Workspace, t.Spec.Revision = "", commit
	} else if t.Spec.Isolation == agent.Copy {
		paths = append(paths, &t.Spec.Workspace)
	}
	for i := range t.Images {
		paths = append(paths, &t.Images[i])
	}
	for i, skill := range t.Spec.Skills {
		if strings.Contains(skill, "/") {
			paths = append(paths, &t.Spec.Skills[i])
		}
	}
	for _, path := range paths {
		if *path != "" && in.contents[*path] == "" {
			content, err := hashFiles(ctx, realPath(*path))
			if err != nil {
				return "", fmt.Errorf("%w: %w", agent.ErrBadWorkspace, err)
			}
			in.contents[*path] = content
		}
		*path = in.contents[*path]
	}
	for i := range t.Spec.MCPServers {
		server := &t.Spec.MCPServers[i]
		server.Env, server.Headers = withoutSecrets(server.Env), withoutSecrets(server.Headers)
	}
	return digest([]any{t, cli}), nil
}

// hashFiles covers a file, or a folder without its git directory.
func hashFiles(ctx context.Context, root string) (string, error) {
	hash := sha256.New()
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		if entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		link, _ := os.Readlink(path) // empty for anything else
		fmt.Fprintf(hash, "\x00%q %q\n", path[len(root):], link)
		if !entry.Type().IsRegular() {
			return nil
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(hash, file)
		return err
	})
	return hex.EncodeToString(hash.Sum(nil)), err
}

func withoutSecrets(values map[string]string) map[string]string {
	values = maps.Clone(values)
	maps.DeleteFunc(values, func(name, value string) bool { return redact.Secrets(name, value) != nil })
	return values
}

// describe returns what goes on record about a variant, and a fingerprint of its CLI.
func (f *Fleet) describe(v *Variant, secrets *redact.Redactor, onServer bool) (info VariantInfo, fingerprint string) {
	cli := f.cli(v)
	info = VariantInfo{
		Name: v.Name, Model: v.Model, Thinking: v.Thinking, SystemPrompt: v.SystemPrompt, AppendSystemPrompt: v.AppendSystemPrompt, Policy: v.Policy,
		Variables: slices.Sorted(slices.Values(union(slices.Collect(maps.Keys(cli.Env)), cli.PassEnv))),
	}
	if onServer { // not its address, since any node of a cluster will do
		info.Profile = f.profile(v)
		return info, digest([]any{"server", f.simulated, info.Profile})
	}
	if !f.simulated {
		config, _ := autohand.Settings(cli) // a start reports the error
		info.Config, info.Args = json.RawMessage(secrets.JSON(config)), maskArgs(cli.Args, secrets)
	}
	return info, digest([]any{f.simulated, v.CLI.Path, cli.Wrapper, info.Args, info.Config, withoutSecrets(cli.Env)})
}

// maskArgs hides known secrets, and the values of flags such as --api-key.
func maskArgs(args []string, secrets *redact.Redactor) []string {
	masked := make([]string, len(args))
	for i, arg := range args {
		flag, value, joined := strings.Cut(arg, "=")
		switch {
		case i > 0 && !strings.HasPrefix(arg, "-") && redact.Secrets(args[i-1], arg) != nil:
			masked[i] = redact.Mask
		case joined && redact.Secrets(flag, value) != nil:
			masked[i] = flag + "=" + redact.Mask
		default:
			masked[i] = secrets.Text(arg)
		}
	}
	return masked
}
