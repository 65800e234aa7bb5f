package actors

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/store"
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

// maxErrands bounds a tenant's uploads and remote commands under way.
const maxErrands = 64

// errands are the sessions that have an upload or a remote command under way.
type errands struct {
	mu       sync.Mutex
	sessions map[string]bool
}

// Errand reserves a session for one upload or remote command. It returns an
// empty folder for what the caller sends, which no agent can read and no
// checkpoint holds, and which is removed by done, or after a crash.
func (t *Tenant) Errand(id string) (dir string, done func(), err error) {
	e := &t.errands
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.sessions[id]:
		return "", nil, agent.OverQuota(time.Second, "session %s already has an upload or a command under way", id)
	case len(e.sessions) >= maxErrands:
		return "", nil, agent.OverQuota(time.Second, "the tenant has %d uploads and commands under way, which is the limit", maxErrands)
	case e.sessions == nil:
		e.sessions = map[string]bool{}
	}
	folder := NewFolder()
	if err := t.makeArriving(folder); err != nil {
		return "", nil, errors.Join(err, t.dropArriving(folder))
	}
	e.sessions[id] = true
	return t.Folder(folder), func() {
		_ = t.dropArriving(folder) // what is left is tried again at the next start
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.sessions, id)
	}, nil
}

// Audit returns once a record about a session is on disk, and in a cluster, in a checkpoint.
func (t *Tenant) Audit(ctx context.Context, record agent.AuditRecord) error {
	record.Time, record.Tenant = time.Now().UTC(), t.Store.Name
	done := make(chan error, 1)
	t.Store.Submit(store.Change{Session: record.Session, Audit: []agent.AuditRecord{record}, Secrets: t.Secrets()}, true, func(err error) { done <- err })
	select {
	case err := <-done:
		return t.acknowledge(ctx, record.Session, err, Custodian.Secure)
	case <-t.Done():
		return agent.ErrClosed
	}
}
