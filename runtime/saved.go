package runtime

import (
	"cmp"
	"context"
	"errors"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/session"
)

// Saved is the conversations in a session's home: the current one, and those
// that it has left. Reading starts no process. A change needs an idle session.
type Saved struct{ session *Session }

// Saved returns the session's saved conversations.
func (s *Session) Saved() Saved { return Saved{s} }

// List returns a page of those that have messages, newest first.
func (s Saved) List(ctx context.Context, paging agent.Paging) (page agent.Page[agent.SavedSession], err error) {
	view, err := s.session.view(ctx)
	if err == nil {
		page, err = view.Home.Shelf().List(paging)
	}
	for i := range page.Items {
		page.Items[i].Current = page.Items[i].ID == view.Info.SavedSession
	}
	return masked(s.session.tenant, page, err)
}

// Get describes one of them.
func (s Saved) Get(ctx context.Context, id string) (saved agent.SavedSession, err error) {
	view, err := s.session.view(ctx)
	if err == nil {
		saved, err = view.Home.Shelf().Get(id)
		saved.Current = id == view.Info.SavedSession
	}
	return masked(s.session.tenant, saved, err)
}

// Messages returns a page of one of them, or with no ID, of the current one.
func (s Saved) Messages(ctx context.Context, id string, paging agent.Paging) (agent.Page[agent.Message], error) {
	page := agent.Page[agent.Message]{Items: []agent.Message{}}
	view, err := s.session.view(ctx)
	if id == "" {
		id = view.Info.SavedSession
	}
	if err == nil && id != "" {
		page, err = view.Home.Shelf().Messages(id, paging)
	}
	return masked(s.session.tenant, page, err)
}

// Reset leaves the conversation for a new one. The old one stays in List.
func (s Saved) Reset(ctx context.Context) error {
	return s.session.holding(ctx, func(actors.View) error { return s.session.do(ctx, session.Rebind{}) })
}

// Attach goes on with the saved conversation that has exactly this ID. It may be
// in another of the tenant's sessions, and then moves here; if that session is
// using it and is not stopped, the error is ErrConflict.
func (s Saved) Attach(ctx context.Context, id string) error {
	if err := autohand.CheckSavedID(id); err != nil {
		return err
	}
	if err := s.summon(ctx, id, false); err != nil {
		return err
	}
	return s.switchTo(ctx, func(view actors.View) (string, error) { return id, s.fetch(ctx, view, id, false) })
}

// summon brings the session that holds a conversation to this node of a cluster.
func (s Saved) summon(ctx context.Context, id string, consent bool) error {
	tenant := s.session.tenant
	if _, err := tenant.store.Holder(id); err == nil || tenant.runtime.config.Custodian == nil {
		return nil
	}
	return tenant.runtime.config.Custodian.Summon(ctx, tenant.actors, id, consent)
}

// Adopt goes on with a copy of a conversation from a person's Autohand home, by
// default the user's own. The copy keeps its ID, unless the tenant has that
// already. One that a CLI has open is ErrConflict.
func (s Saved) Adopt(ctx context.Context, home, id string) error {
	shelf, err := s.session.tenant.shelfAt(ctx, home)
	if err != nil {
		return err
	}
	if pid := shelf.Writer(id); pid != 0 {
		return agent.Errorf(agent.ErrConflict, "saved session %s is open in process %d; close it first, or hand it off", id, pid)
	}
	return s.switchTo(ctx, func(view actors.View) (string, error) { return s.copyIn(view, shelf, id) })
}

func (t *Tenant) shelfAt(ctx context.Context, home string) (autohand.Shelf, error) {
	path, err := t.checkFolder(ctx, cmp.Or(home, autohand.UserHome()))
	return autohand.ShelfAt(path), cmp.Or(localOnly(ctx, true, "another Autohand home"), err)
}

func unmasked(line []byte) []byte { return line }

func (s Saved) copyIn(view actors.View, from autohand.Shelf, id string) (string, error) {
	to := autohand.Copy{Shelf: view.Home.Shelf(), ID: id, Workspace: view.Info.Workspace, Mask: unmasked}
	if _, err := s.session.tenant.store.Holder(id); !errors.Is(err, agent.ErrNotFound) {
		to.ID = autohand.NewSavedID()
	}
	return to.ID, from.CopyTo(id, to)
}

// switchTo holds the session, has bring put a conversation in its home, and goes
// on with that. If the CLI cannot attach it, the session keeps the one it had.
func (s Saved) switchTo(ctx context.Context, bring func(actors.View) (id string, err error)) error {
	return s.session.holding(ctx, func(view actors.View) error {
		if view.Info.State == agent.StateStopped {
			return agent.Errorf(agent.ErrStopped, "session %s is stopped; revive it first", view.Info.ID)
		}
		shelf := view.Home.Shelf()
		bind := func(id string) error {
			saved, _ := shelf.Get(id) // if it cannot be read, the attach says so
			return s.session.do(context.WithoutCancel(ctx), session.Rebind{SavedID: id, Messages: saved.Messages})
		}
		s.session.tenant.moves.Lock()
		id, err := bring(view)
		if err == nil {
			err = bind(id)
		}
		s.session.tenant.moves.Unlock()
		if err != nil {
			return err
		}
		err = s.session.Revive(ctx)
		if info, _ := s.session.Info(ctx); errors.Is(err, agent.ErrAttach) && info.Fault != nil && view.Info.Fault == nil {
			return errors.Join(info.Fault, bind(view.Info.SavedSession), s.session.Revive(ctx))
		}
		return err
	})
}

// fetch moves a conversation into the home from the session that has it, so that
// it never has two writers. With consent, that session gives up its current one.
func (s Saved) fetch(ctx context.Context, view actors.View, id string, consent bool) error {
	tenant := s.session.tenant
	holder, err := tenant.store.Holder(id)
	if err != nil || holder == s.session.id {
		_, err = view.Home.Shelf().Get(id)
		return err
	}
	other := &Session{tenant, holder}
	theirs, err := other.view(ctx)
	if err != nil {
		return err
	}
	move := func() error {
		// It may have moved before, with the host ending in between.
		from, to := theirs.Home.Shelf(), autohand.Copy{Shelf: view.Home.Shelf(), ID: id, Workspace: view.Info.Workspace, Mask: unmasked}
		if err := from.CopyTo(id, to); errors.Is(err, agent.ErrNotFound) {
			_, err = to.Shelf.Get(id)
			return err
		} else if err != nil {
			return err
		}
		// In this order, some checkpoint always has it.
		if err := tenant.actors.SaveFiles(ctx, s.session.id); err != nil {
			return err
		}
		return errors.Join(from.Remove(id), tenant.actors.SaveFiles(ctx, holder))
	}
	switch {
	case theirs.Info.SavedSession != id:
		return move()
	case !consent && theirs.Info.State != agent.StateStopped:
		return agent.Errorf(agent.ErrConflict, "session %s is using saved session %s; stop it, fork it or hand it off", holder, id)
	}
	return other.holding(ctx, func(theirs actors.View) error {
		ctx := context.WithoutCancel(ctx)
		_ = other.do(ctx, session.Hibernate{}) // it may be stopped or parked
		if err := errors.Join(other.do(ctx, session.Rebind{}), other.outlive(ctx, theirs.Info.PID)); err != nil {
			return err
		}
		return move()
	})
}

// Fork makes a hibernated session with a copy of this one's conversation, skills
// and workspace, and the same spec. The session must be idle.
func (s *Session) Fork(ctx context.Context, name string) (fork *Session, err error) {
	err = s.holding(ctx, func(view actors.View) error {
		spec := view.Spec
		if spec.Name, spec.Key = name, ""; !spec.OwnsWorkspace() {
			spec.Isolation = agent.Copy
		}
		if spec, err = s.tenant.checkSettings(spec); err == nil {
			fork, err = s.tenant.create(ctx, spec, &view)
		}
		return err
	})
	return fork, err
}
