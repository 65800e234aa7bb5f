package actors

import (
	"context"
	"maps"
	"os"
	"path/filepath"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/supervisor"
)

// Exec runs a command in a session's workspace. It has a home of its own, since
// the agent may have planted settings in the session's.
func (t *Tenant) Exec(ctx context.Context, view View, command agent.Exec) (agent.ExecResult, error) {
	home := filepath.Join(view.Folder, "exec")
	if err := os.MkdirAll(home+"/tmp", 0o700); err != nil {
		return agent.ExecResult{}, err
	}
	cli, spec := t.Settings().Profiles[view.Spec.Profile], view.Spec
	env := autohand.Environment(cli)
	env["HOME"], env["TMPDIR"] = home, home+"/tmp"
	maps.Copy(env, command.Env)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	spec.Workspace = view.Info.Workspace
	tree := supervisor.Command{
		Path: "/bin/sh", Args: []string{"-c", command.Line}, Env: autohand.Environ(env), Dir: view.Info.Workspace,
		Mark: t.Mark(NewFolder()), TailBytes: 256 << 10,
	}
	if err := t.enclose(&tree, reach{cli, spec, view.Folder, home, command.Read}); err != nil {
		return agent.ExecResult{}, err
	}
	exit, err := supervisor.Run(ctx, tree)
	return agent.ExecResult{Code: exit.Code, Status: exit.Status, Output: t.Secrets().Text(exit.Tail)}, err
}
