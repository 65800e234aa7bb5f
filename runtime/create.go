package runtime

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"path/filepath"
	"time"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/session"
	"github.com/drover-runtime/drover/internal/workspace"
)

// Start makes a session and waits until its CLI is ready. If the CLI cannot be
// started, the error says why and no session is left behind, unless it has a Key.
func (t *Tenant) Start(ctx context.Context, spec agent.Spec) (*Session, error) {
	s, err := t.Create(ctx, spec)
	if err != nil {
		return nil, err
	}
	if err = s.Wake(ctx); err == nil {
		return s, nil
	}
	if info, _ := s.Info(ctx); info.Fault != nil {
		err = info.Fault
	}
	if spec.Key == "" {
		if deleteErr := s.Discard(context.WithoutCancel(ctx)); deleteErr != nil && !errors.Is(deleteErr, agent.ErrClosed) {
			err = errors.Join(err, deleteErr)
		}
	}
	return nil, err
}

// Create makes a hibernated session, whose CLI starts with its first prompt. With
// a key that was used before, it returns that session, or ErrConflict if the spec differs.
func (t *Tenant) Create(ctx context.Context, spec agent.Spec) (*Session, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	spec, err := t.check(ctx, spec)
	if err != nil {
		return nil, err
	}
	if spec.Key == "" {
		return t.create(ctx, spec, nil)
	}
	_, err, _ = t.keys.Do(spec.Key, func() (any, error) {
		use, err := t.store.Key("", spec.Key)
		if errors.Is(err, agent.ErrNotFound) {
			_, err = t.create(ctx, spec, nil)
		} else if err == nil {
			err = t.actors.Enlist(ctx, use.Session) // the first request may not have come so far
		}
		return nil, err
	})
	use, keyErr := t.store.Key("", spec.Key)
	if err = cmp.Or(err, keyErr); err == nil && use.Digest != digest(spec) {
		err = agent.Errorf(agent.ErrConflict, "idempotency key %q was used for a different session", spec.Key)
	}
	if err != nil {
		return nil, err
	}
	return &Session{tenant: t, id: use.Session}, nil
}

func digest(request any) string {
	sum := sha256.Sum256(codec.MustMarshal(request))
	return hex.EncodeToString(sum[:16])
}

// reserve takes a place in the quota of sessions, until the new one is committed.
func (t *Tenant) reserve() (release func(), err error) {
	limit := t.Quota().Sessions
	if limit == 0 {
		return func() {}, nil
	}
	t.creating.Lock()
	defer t.creating.Unlock()
	counts, err := t.store.Counts()
	total := t.unborn
	for _, count := range counts {
		total += count
	}
	if err != nil || total >= limit {
		return nil, cmp.Or[error](err, agent.OverQuota(time.Minute, "the tenant already has %d sessions; delete one", limit))
	}
	t.unborn++
	return func() {
		t.creating.Lock()
		defer t.creating.Unlock()
		t.unborn--
	}, nil
}

// create makes a session from a checked spec, as a fork if it has a parent.
func (t *Tenant) create(ctx context.Context, spec agent.Spec, parent *actors.View) (*Session, error) {
	if err := t.actors.Err(); err != nil {
		return nil, err
	}
	release, err := t.reserve()
	if err != nil {
		return nil, err
	}
	defer release()
	folder, warm := actors.NewFolder(), false
	if parent == nil {
		folder, warm = t.actors.TakeFolder(spec)
	}
	state := &session.State{
		Dir:  folder,
		Info: agent.SessionInfo{ID: actors.NewID("ses_"), Tenant: t.store.Name, Spec: spec, Workspace: spec.Workspace},
	}
	made, id := workspace.Made{Folder: t.actors.Folder(state.Dir)}, state.Info.ID
	create := session.Create{By: caller(ctx)}
	if spec.Key != "" {
		create.Digest = digest(spec)
	}
	err = t.furnish(ctx, state, made, warm, parent)
	if parent != nil {
		create.YoloUntil = parent.Info.YoloUntil
	}
	if err == nil {
		err = t.actors.Create(state, create)
	}
	if err != nil {
		t.actors.DropSpare(folder)
		return nil, errors.Join(err, made.Remove(context.WithoutCancel(ctx)))
	}
	if err := t.actors.Enlist(ctx, id); err != nil {
		return nil, err
	}
	if parent == nil {
		t.actors.Warm(spec)
	}
	return &Session{tenant: t, id: id}, nil
}

// Warm fills the pool of started CLIs for sessions like the spec, and waits until
// they are ready. Making a session fills it too. It does nothing without
// Config.WarmPool, or for a session that works in place.
func (t *Tenant) Warm(ctx context.Context, spec agent.Spec) error {
	spec, err := t.check(ctx, spec)
	if err != nil {
		return err
	}
	return t.actors.Warm(spec)(ctx)
}

// furnish fills a new session's folder.
func (t *Tenant) furnish(ctx context.Context, state *session.State, made workspace.Made, warm bool, parent *actors.View) (err error) {
	info, home := &state.Info, actors.HomeIn(made.Folder)
	if info.Spec.OwnsWorkspace() {
		var origin workspace.Origin
		err = t.actors.WithinRoot(func() (err error) {
			if parent != nil && parent.Spec.OwnsWorkspace() {
				origin, err = made.CopyOf(ctx, workspace.Made{Folder: parent.Folder})
				return err
			}
			if !warm {
				_, err = made.Prepare(ctx, info.Spec)
			}
			if err == nil {
				origin, err = made.Fill(ctx, info.Spec)
			}
			return err
		})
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
