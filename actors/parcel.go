package actors

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/archive"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/portable"
	"github.com/drover-runtime/drover/internal/session"
	"github.com/drover-runtime/drover/internal/workspace"
	"github.com/drover-runtime/drover/store"
)

// Files returns where a session's files are.
func (t *Tenant) Files(id string) (portable.Source, error) {
	record, err := t.Store.Load(id)
	if err != nil {
		return portable.Source{}, err
	}
	state, err := session.Restore(record)
	if err != nil {
		return portable.Source{}, err
	}
	source := portable.Source{Folder: t.Folder(state.Dir), Confine: t.WithinRoot}
	if !state.Info.Spec.OwnsWorkspace() {
		source.InPlace = state.Info.Workspace
	}
	return source, nil
}

// Pack writes a layer of a session, which is whole if since is nil. The records
// go first: conversations only grow, so each holds at least what its record says.
func (t *Tenant) Pack(ctx context.Context, id string, to io.Writer, since *store.Mark, files *portable.Tracker, options portable.Options) (out store.Exported, notes []string, err error) {
	w, records := archive.NewWriter(ctx, to), recordSpool{dir: t.system.config.Dir}
	defer records.close()
	out, err = t.Store.Export(id, store.Export{
		Since: since,
		Edit: func(record *store.Record) error {
			if !options.Export {
				return nil
			}
			state, err := session.Restore(*record)
			if err == nil {
				state.Servers = state.Info.Spec.MCPServers // without their credentials
				record.Private = codec.MustMarshal(state)
			}
			return err
		},
		Write: func(lines []byte) error {
			if options.Secrets.Found(lines) {
				lines = append(options.Secrets.JSON(lines), '\n')
			}
			return records.add(lines)
		},
	})
	if err == nil {
		err = records.writeTo(w)
	}
	if options.Whole = since == nil; err == nil {
		notes, err = files.Pack(ctx, w, options)
	}
	if err != nil {
		return out, nil, err
	}
	return out, notes, w.Close()
}

// Parcel is a session that has been unpacked, but is not the tenant's yet.
type Parcel struct {
	// State may be changed before Admit.
	State *session.State
	// Files knows the layers that it came in.
	Files *portable.Tracker

	tenant            *Tenant
	arrival           *store.Arrival
	folder, workspace string
	admitted          bool
}

// arriving marks a folder whose content cannot be trusted yet.
func (s *System) arriving(tenant, folder string) string {
	return filepath.Join(s.tenantDir(tenant), "arriving", folder)
}

func (t *Tenant) makeArriving(folder string) error {
	return errors.Join(t.Err(), os.MkdirAll(t.system.arriving(t.Store.Name, folder), 0o700), os.MkdirAll(t.Folder(folder), 0o700))
}

// dropArriving removes what was being unpacked.
func (t *Tenant) dropArriving(folder string) error {
	if err := workspace.RemoveAll(t.Folder(folder)); err != nil {
		return err
	}
	return os.RemoveAll(t.system.arriving(t.Store.Name, folder))
}

// Unpack reads a session's layers, which may be anyone's. Close the parcel.
func (t *Tenant) Unpack(ctx context.Context, layers io.Reader, maxBytes, maxRecordBytes int64) (_ *Parcel, err error) {
	p := &Parcel{tenant: t, folder: NewFolder()}
	if p.arrival, err = store.NewArrival(t.system.config.Dir, maxRecordBytes); err != nil {
		return nil, err
	}
	if err := p.unpack(ctx, layers, maxBytes); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Parcel) unpack(ctx context.Context, layers io.Reader, maxBytes int64) (err error) {
	t := p.tenant
	dir := t.Folder(p.folder)
	if err := t.makeArriving(p.folder); err != nil {
		return err
	}
	if p.Files, err = portable.Unpack(ctx, layers, dir, maxBytes, p.arrival.Read); err != nil {
		return err
	}
	if err := p.arrival.Finish(); err != nil {
		return err
	}
	if p.State, err = session.Restore(p.arrival.Record); err != nil {
		return agent.Errorf(agent.ErrInvalid, "the session's records are not sound: %v", err)
	}
	// These become keys in the store.
	strayRun := p.State.Run != nil && !p.arrival.Brings(p.State.Run.ID)
	if strayRun || slices.ContainsFunc(p.State.Asks, func(ask *session.Ask) bool {
		return ask == nil || ask.Session != p.State.Info.ID || !p.arrival.Brings(ask.ID) || !strings.HasPrefix(ask.ID, "apr_")
	}) {
		return agent.Errorf(agent.ErrInvalid, "the session's state names an approval or a run that did not come with it")
	}
	p.workspace, err = portable.Settle(ctx, dir)
	return err
}

// Check reports whether it is the given session, with all its events up to seq,
// and could be admitted.
func (p *Parcel) Check(id string, seq uint64) error {
	if p.State.Info.ID != id || p.State.Seq != seq {
		return agent.Errorf(agent.ErrDamaged, "it holds session %s up to event %d, not %d", p.State.Info.ID, p.State.Seq, seq)
	}
	return p.tenant.Store.Conflict(p.arrival)
}

// Admit makes it one of the tenant's sessions, which takes up its work. With
// inPlace, one that works in a user's folder goes on there.
func (p *Parcel) Admit(arrive session.Arrive, inPlace bool) error {
	t, state := p.tenant, p.State
	old := state.Info.Workspace
	if state.Dir, state.Info.Tenant, arrive.Workspace = p.folder, t.Store.Name, old; !inPlace || state.Info.Spec.OwnsWorkspace() {
		arrive.Workspace = p.workspace
	}
	for i := range p.arrival.Staged {
		staged := &p.arrival.Staged[i]
		staged.FilePath = session.Relocate(staged.FilePath, old, arrive.Workspace)
	}
	if _, err := t.Store.Key("", state.Info.Spec.Key); err == nil {
		state.Info.Spec.Key = "" // it stays the other session's
	}
	arrive.Node = t.system.node.Name
	result, err := callSafely(t.ctx, time.Minute, func(context.Context) (session.Result, error) {
		return state.Apply(&sessionEnv{actor: &sessionActor{tenant: t, id: state.Info.ID, state: state}}, time.Now().UTC(), arrive), nil
	})
	if err != nil {
		return errors.Join(t.Err(), agent.Errorf(agent.ErrInvalid, "the session's state is not sound: %v", err))
	}
	if err := os.Remove(t.system.arriving(t.Store.Name, p.folder)); err != nil {
		return err
	}
	result.Change.Secrets = t.Secrets()
	if err := t.Store.Admit(p.arrival, result.Change); err != nil {
		return err
	}
	p.admitted = true
	return nil
}

// Close removes the parcel's files, unless it was admitted.
func (p *Parcel) Close() {
	p.arrival.Close()
	if p.Files != nil {
		p.Files.Close()
	}
	if !p.admitted {
		_ = p.tenant.dropArriving(p.folder) // what is left is tried again at the next start
	}
}
