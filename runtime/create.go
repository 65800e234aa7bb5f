package runtime

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/session"
	"github.com/drover-runtime/drover/internal/workspace"
)

// create makes a session from a checked spec, as a fork if it has a parent.
func (t *Tenant) create(ctx context.Context, spec agent.Spec, parent *actors.View) (*Session, error) {
	state := &session.State{
		Dir:  actors.NewFolder(),
		Info: agent.SessionInfo{ID: actors.NewID("ses_"), Tenant: t.store.Name, Spec: spec, Workspace: spec.Workspace},
	}
	made, id := workspace.Made{Folder: t.actors.Folder(state.Dir)}, state.Info.ID
	create := session.Create{By: caller(ctx)}
	err := t.furnish(ctx, state, made, parent)
	if parent != nil {
		create.YoloUntil = parent.Info.YoloUntil
	}
	if err == nil {
		err = t.actors.Create(state, create)
	}
	if err != nil {
		return nil, errors.Join(err, made.Remove(context.WithoutCancel(ctx)))
	}
	return &Session{tenant: t, id: id}, nil
}

// furnish fills a new session's folder.
func (t *Tenant) furnish(ctx context.Context, state *session.State, made workspace.Made, parent *actors.View) (err error) {
	info, home := &state.Info, autohand.Home{Dir: made.Folder}
	if info.Spec.OwnsWorkspace() {
		var origin workspace.Origin
		if parent != nil && parent.Spec.OwnsWorkspace() {
			origin, err = made.CopyOf(ctx, workspace.Made{Folder: parent.Home.Dir})
		} else {
			origin, err = made.Make(ctx, info.Spec)
		}
		if err != nil {
			return err
		}
		info.Workspace, info.Branch = filepath.Join(made.Root(), origin.Subdir), origin.Branch
	}
	if parent == nil {
		for _, reference := range info.Spec.Skills {
			if _, err := t.Library().install(home, reference); err != nil {
				return err
			}
		}
		return nil
	}
	from := parent.Home.Shelf()
	for _, skill := range from.Skills().List() {
		if bundle, err := from.Skills().Get(skill.Name); err == nil {
			if err := home.Shelf().Skills().Put(bundle); err != nil {
				return err
			}
		}
	}
	if parent.Info.SavedSession == "" {
		return nil
	}
	saved, err := from.Get(parent.Info.SavedSession)
	if err != nil {
		return err
	}
	info.SavedSession, state.Saved.Messages = autohand.NewSavedID(), saved.Messages
	return from.CopyTo(saved.ID, autohand.Copy{Shelf: home.Shelf(), ID: info.SavedSession, Workspace: info.Workspace, Mask: unmasked})
}
