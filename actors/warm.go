package actors

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/session"
	"github.com/drover-runtime/drover/internal/workspace"
)

// A spare is a process that no session has yet. It is started in the folder that
// it will work in, so it never sees the data of more than one session.

// spares are a tenant's.
type spares struct {
	mu sync.Mutex
	// free have new folders of their own, oldest first.
	free []*process
	// reserved are for the next launch in a session's folder.
	reserved map[string]*process
}

// shape tells apart launches that one process could not serve alike.
func (t *Tenant) shape(spec agent.Spec) [sha256.Size]byte {
	settings := t.settings.Load()
	spec, _ = settings.Clamp(spec)
	var edited time.Time
	if info, err := os.Stat(autohand.TemplatePath(settings.Profiles[spec.Profile])); err == nil {
		edited = info.ModTime()
	}
	source := ""
	if spec.Isolation == agent.Worktree {
		source = spec.Workspace
	}
	return sha256.Sum256(codec.MustMarshal([]any{
		fmt.Sprintf("%p", settings), edited, source, spec.Profile, spec.Model, spec.SystemPrompt, spec.AppendSystemPrompt,
		spec.AddDirs, spec.MCPServers, spec.Tools, spec.Policy.AllowSetup, spec.Policy.EnableTools,
	}))
}

// poolable reports whether a session could begin in a folder that was empty when
// its CLI started. The CLI reads a workspace's own settings only then.
func (t *Tenant) poolable(spec agent.Spec) bool {
	if t.system.config.WarmPool == 0 || !spec.OwnsWorkspace() || spec.TrustWorkspace {
		return false
	}
	return spec.Isolation != agent.Copy || !autohand.HasProjectSettings(spec.Workspace)
}

// unclaimed marks a folder as a spare's, to be removed if the host dies.
func (t *Tenant) unclaimed(folder string) string { return filepath.Join(t.Dir(), "spares", folder) }

func (t *Tenant) removeUnclaimed(folder string) {
	if _, err := os.Stat(t.unclaimed(folder)); err == nil && (workspace.Made{Folder: t.Folder(folder)}).Remove(context.Background()) == nil {
		_ = os.Remove(t.unclaimed(folder))
	}
}

// TakeFolder returns a folder for a new session. If it is warm, its workspace is
// prepared and its CLI is up. Call DropSpare if the session is not made.
func (t *Tenant) TakeFolder(spec agent.Spec) (folder string, warm bool) {
	if !t.poolable(spec) {
		return NewFolder(), false
	}
	shape := t.shape(spec)
	t.spares.mu.Lock()
	defer t.spares.mu.Unlock()
	i := slices.IndexFunc(t.spares.free, func(p *process) bool { return p.shape == shape && p.greeted.Load() && p.ctx.Err() == nil })
	if i < 0 || os.Remove(t.unclaimed(t.spares.free[i].dir)) != nil {
		return NewFolder(), false
	}
	p := t.spares.free[i]
	t.spares.free = slices.Delete(t.spares.free, i, i+1)
	t.reserve(p)
	unused := time.AfterFunc(t.system.config.IdleTimeout, p.dropIfSpare) // its session may never wake
	context.AfterFunc(p.ctx, func() { unused.Stop() })
	return p.dir, true
}

func (t *Tenant) reserve(p *process) {
	if t.spares.reserved == nil {
		t.spares.reserved = map[string]*process{}
	}
	t.spares.reserved[p.dir] = p
}

// takeSpare returns what was reserved for a folder, or nil.
func (t *Tenant) takeSpare(folder string) *process {
	t.spares.mu.Lock()
	defer t.spares.mu.Unlock()
	defer delete(t.spares.reserved, folder)
	return t.spares.reserved[folder]
}

// DropSpare ends what was reserved for a folder, and returns when it is gone.
func (t *Tenant) DropSpare(folder string) {
	if p := t.takeSpare(folder); p != nil {
		p.kill()
		<-p.done
	}
}

// Warm starts spares for sessions like the spec, up to the pool's size for its
// profile. If the pool is full of others, the oldest makes way for one. It
// returns a function that waits until they are ready.
func (t *Tenant) Warm(spec agent.Spec) (wait func(context.Context) error) {
	var alike []*process
	if t.poolable(spec) {
		alike = t.fillPool(spec)
	}
	return func(ctx context.Context) error {
		for _, p := range alike {
			select {
			case <-p.up:
			case <-p.done:
				return p.failure
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		return nil
	}
}

func (t *Tenant) fillPool(spec agent.Spec) (alike []*process) {
	shape := t.shape(spec)
	t.spares.mu.Lock()
	defer t.spares.mu.Unlock()
	var others []*process
	for _, p := range t.spares.free {
		switch {
		case p.ctx.Err() != nil || p.profile != spec.Profile:
		case p.shape == shape:
			alike = append(alike, p)
		default:
			others = append(others, p)
		}
	}
	room := t.system.config.WarmPool - len(alike) - len(others)
	if room <= 0 && len(alike) == 0 {
		others[0].kill()
		room = 1
	}
	for ; room > 0; room-- {
		p := t.newSpare(NewFolder(), spec)
		if p == nil {
			break
		}
		p.prepare = func() error { return t.prepareFolder(p, spec) }
		t.spares.free, alike = append(t.spares.free, p), append(alike, p)
		p.start()
	}
	return alike
}

func (t *Tenant) prepareFolder(p *process, spec agent.Spec) error {
	marker, made := t.unclaimed(p.dir), workspace.Made{Folder: p.folder}
	if err := os.MkdirAll(filepath.Dir(marker), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(marker, nil, 0o600); err != nil {
		return err
	}
	return t.WithinRoot(func() error {
		origin, err := made.Prepare(p.ctx, spec)
		p.launch.Spec.Workspace = filepath.Join(made.Root(), origin.Subdir)
		return err
	})
}

// newSpare returns nil unless there is room that no session wants.
func (t *Tenant) newSpare(folder string, spec agent.Spec) *process {
	p := t.newProcess(folder, session.Launch{Spec: spec})
	p.shape, p.profile, p.standing = t.shape(spec), spec.Profile, standing{idle: true}
	if t.sparing.Err() != nil || !t.system.live.requestSpare(p) {
		p.kill()
		return nil
	}
	stop := context.AfterFunc(t.sparing, p.dropIfSpare)
	context.AfterFunc(p.ctx, func() { stop() })
	return p
}

// forget takes a spare that has ended off the lists.
func (t *Tenant) forget(p *process) {
	t.spares.mu.Lock()
	t.spares.free = slices.DeleteFunc(t.spares.free, func(other *process) bool { return other == p })
	if t.spares.reserved[p.dir] == p {
		delete(t.spares.reserved, p.dir)
	}
	t.spares.mu.Unlock()
	t.removeUnclaimed(p.dir)
}

// tendStandby gives a session that asks for one a spare beside its live process,
// and ends the spare with a process that is ended on purpose.
func (a *sessionActor) tendStandby() {
	switch p, state := a.process, a.state; {
	case p == nil || !state.Info.Spec.Recovery.Standby:
	case state.Serving() && !p.hasStandby:
		p.hasStandby = true
		spec := state.FullSpec()
		if spare := a.tenant.newSpare(state.Dir, spec); spare != nil {
			spare.launch.Spec.Workspace, spare.beside = state.Info.Workspace, filepath.Join(a.folder(), "standby", NewFolder())
			a.tenant.spares.mu.Lock()
			a.tenant.reserve(spare)
			a.tenant.spares.mu.Unlock()
			spare.start()
			a.standby = spare
		}
	case a.standby != nil && (state.Goal != session.Awake || a.closing):
		a.standby.dropIfSpare()
		a.standby = nil
	}
}
