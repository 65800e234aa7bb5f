package runtime

import (
	"context"
	"io"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/portable"
	"github.com/drover-runtime/drover/internal/session"
)

// maxImportedRecords bounds an import's turns, approvals and audit, which are held in memory.
const maxImportedRecords = 256 << 20

// Export writes the session as a gzipped tar file: its record, journal, approvals,
// audit, conversations and workspace, with known secrets masked. The session goes
// on meanwhile. After an error, what was written cannot be imported.
func (s *Session) Export(ctx context.Context, to io.Writer) (Summary, error) {
	t := s.tenant.actors
	if _, err := s.view(ctx); err != nil { // which makes its servers' credentials known
		return Summary{}, err
	}
	source, err := t.Files(s.id)
	if err != nil {
		return Summary{}, err
	}
	files := portable.NewTracker(source)
	defer files.Close()
	_, notes, err := t.Pack(ctx, s.id, to, nil, files, portable.Options{Thorough: true, Export: true, Secrets: t.Secrets()})
	return Summary{Sessions: 1, Notes: notes}, err
}

// Import makes an exported session the tenant's, with the same ID, in a workspace
// that Drover makes. Its unfinished turns go on. Its spec is checked as a new
// session's is. An archive that unpacks to more than maxBytes is ErrInvalid, and a
// session that the tenant has already is ErrConflict.
func (t *Tenant) Import(ctx context.Context, from io.Reader, maxBytes int64) (*Session, error) {
	if maxBytes <= 0 {
		return nil, agent.Errorf(agent.ErrInvalid, "an import needs a positive limit on its size")
	}
	release, err := t.reserve()
	if err != nil {
		return nil, err
	}
	defer release()
	parcel, err := t.actors.Unpack(ctx, from, maxBytes, maxImportedRecords)
	if err != nil {
		return nil, err
	}
	defer parcel.Close()
	state := parcel.State
	spec := state.Info.Spec
	// Its workspace and skills have come with it, and where they were from means nothing here.
	spec.Workspace, spec.Isolation, spec.Revision, spec.Skills = "", "", "", nil
	if spec, err = t.check(ctx, spec); err != nil {
		return nil, err
	}
	if id := state.Info.SavedSession; id != "" && autohand.CheckSavedID(id) != nil {
		return nil, autohand.CheckSavedID(id)
	}
	state.Info.Spec, state.Servers = spec, spec.MCPServers
	admit := func() error { return parcel.Admit(session.Arrive{Cause: agent.MoveImported, By: caller(ctx)}, false) }
	if cluster := t.runtime.config.Custodian; cluster != nil {
		err = cluster.Import(ctx, t.actors, state.Info.ID, admit)
	} else {
		err = admit()
	}
	if err != nil {
		return nil, err
	}
	t.actors.Resume(state.Info.ID)
	return &Session{tenant: t, id: state.Info.ID}, nil
}
