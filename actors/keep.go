package actors

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/session"
	"github.com/drover-runtime/drover/supervisor"
)

func (s *System) keepers() string { return filepath.Join(s.config.Dir, "keepers") }

// keeperDir names a keeper's folder after the launch that it belongs to.
func (t *Tenant) keeperDir(id string, generation uint64) string {
	return filepath.Join(t.system.keepers(), fmt.Sprint(t.Store.Name, ",", id, ",", generation))
}

// sweep ends what an earlier host left running, since a saved session must never
// have two writers. With spare, it leaves the CLIs that their sessions can adopt.
func (s *System) sweep(spare bool) {
	spared := map[string]bool{}
	entries, _ := os.ReadDir(s.keepers())
	for _, entry := range entries {
		dir := filepath.Join(s.keepers(), entry.Name())
		if folder := s.adopter(entry.Name()); spare && folder != "" && supervisor.Kept(dir) {
			spared[markPrefix(s.config.Dir)+folder] = true
		} else {
			supervisor.Dismiss(dir)
		}
	}
	owned := OwnedBy(s.config.Dir)
	supervisor.Sweep(func(mark string) bool { return owned(mark) && !spared[mark] })
}

// adopter returns the folder of the session that a keeper is still good for.
func (s *System) adopter(keeper string) (folder string) {
	parts := strings.Split(keeper, ",")
	if len(parts) != 3 {
		return ""
	}
	record, err := s.store.Tenant(parts[0]).Load(parts[1])
	if err != nil {
		return ""
	}
	if state, err := session.Restore(record); err == nil && state.Adoptable() && fmt.Sprint(state.Process.Generation) == parts[2] {
		return state.Dir
	}
	return ""
}

// adopt returns the session's CLI if it has outlived the last host, and otherwise
// makes sure that it is gone.
func (t *Tenant) adopt(state *session.State) *supervisor.Process {
	dir, mark := t.keeperDir(state.Info.ID, state.Process.Generation), t.Mark(state.Dir)
	if _, err := os.Stat(dir); err != nil || !state.Adoptable() {
		return nil
	}
	child, err := supervisor.Adopt(dir, mark, state.Offset)
	if err != nil {
		t.system.config.Log.Warn("the CLI cannot be adopted, and is started again", "session", state.Info.ID, "error", err)
		supervisor.Dismiss(dir)
		supervisor.Sweep(func(other string) bool { return other == mark })
	}
	return child
}

// keeperNote is what a CLI was given that the next host cannot know. Only its
// keeper's memory holds it.
type keeperNote struct {
	Tools agent.MCPServer `json:"tools,omitzero"`
	// Secrets still need masking after the config has been given new ones.
	Secrets []string `json:"secrets,omitzero"`
}

// resume goes on with an adopted CLI.
func (a *sessionActor) resume(child *supervisor.Process) {
	p := a.newProcess(a.state.Launched())
	p.child, p.savedID, p.offset = child, a.state.Info.SavedSession, a.state.Offset
	a.tenant.system.live.grant(p.slot)
	adopted := session.Adopted{Received: child.Received}
	var note keeperNote
	adopted.Outdated = codec.Unmarshal(child.Note, &note) != nil
	a.tenant.learnSecrets(note.Secrets)
	if tools := note.Tools; tools.URL != "" {
		again, err := a.tenant.system.tools.Open(p.ctx, p.launch.Spec.Tools, p.runTool, tools)
		adopted.Outdated = err != nil || again.URL != tools.URL
	}
	a.process = p
	p.connect()
	p.start()
	a.apply(adopted, nil)
}

// leave lets the session's CLI run on without this host, if it can.
func (a *sessionActor) leave() bool {
	if !a.state.Serving() || !a.process.child.Kept() {
		return false
	}
	a.process.child.Leave()
	a.setTimer(time.Time{})
	a.state, a.gone, a.busy = nil, agent.ErrClosed, 0
	return true
}
