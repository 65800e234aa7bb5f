package runtime

import (
	"context"
	"errors"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/custody"
)

// Handoff passes a conversation on by a token that works once, for ten minutes.
type Handoff struct {
	session *Session
	browser *Browser
}

// Browser is where the browser extension looks for handoffs.
type Browser struct {
	// Home is an Autohand home. The default is the user's own.
	Home string
	// ExtensionID makes the handoff's URL open that extension directly.
	ExtensionID string
}

// Handoff returns the handoffs between the tenant's sessions. The session that
// made a token must be idle when it is used, and is left with a new conversation.
func (s *Session) Handoff() Handoff { return Handoff{session: s} }

// With returns the handoffs to and from a browser. Each side goes on with a copy.
func (h Handoff) With(browser Browser) Handoff { return Handoff{h.session, &browser} }

// Create offers the session's conversation. The session must be idle.
func (h Handoff) Create(ctx context.Context) (offer agent.Handoff, err error) {
	tenant := h.session.tenant
	err = h.session.holding(ctx, func(view actors.View) error {
		id, workspace := view.Info.SavedSession, view.Info.Workspace
		if id == "" {
			return agent.Errorf(agent.ErrConflict, "session %s has no conversation yet", view.Info.ID)
		}
		if h.browser == nil {
			offer, err = tenant.handoffs(ctx).Offer(id, workspace)
			return err
		}
		shelf, err := tenant.shelfAt(ctx, h.browser.Home)
		address, addressErr := autohand.HandoffURL(h.browser.ExtensionID)
		if err := errors.Join(err, addressErr); err != nil {
			return err
		}
		to := autohand.Copy{Shelf: shelf, ID: autohand.NewSavedID(), Workspace: workspace, Mask: tenant.actors.Secrets().JSON}
		if err := view.Home.Shelf().CopyTo(id, to); err != nil {
			return err
		}
		offer, err = shelf.Handoffs().Offer(to.ID, workspace)
		offer.URL = address + offer.Token
		return err
	})
	return offer, err
}

// Attach takes over the conversation of a token. A token that was used, or has
// expired, is ErrNotFound.
func (h Handoff) Attach(ctx context.Context, token string) error {
	if token == "" {
		return agent.Errorf(agent.ErrInvalid, "the handoff token is empty")
	}
	return h.take(ctx, token)
}

// AttachLatest is Attach for the newest open handoff.
func (h Handoff) AttachLatest(ctx context.Context) error { return h.take(ctx, "") }

func (h Handoff) take(ctx context.Context, token string) (err error) {
	tenant, saved := h.session.tenant, h.session.Saved()
	var shelf autohand.Shelf
	open := tenant.handoffs(ctx)
	if h.browser != nil {
		if shelf, err = tenant.shelfAt(ctx, h.browser.Home); err != nil {
			return err
		}
		open = shelf.Handoffs()
	}
	if id, _, err := open.Find(token); err == nil && h.browser == nil {
		if err := saved.summon(ctx, id, true); err != nil {
			return err
		}
	}
	return saved.switchTo(ctx, func(view actors.View) (string, error) {
		id, spend, err := open.Find(token)
		if err == nil && h.browser == nil {
			err = saved.fetch(ctx, view, id, true)
		} else if err == nil {
			id, err = saved.copyIn(view, shelf, id)
		}
		if err != nil {
			return "", err
		}
		return id, spend()
	})
}

func (t *Tenant) handoffs(ctx context.Context) custody.Handoffs {
	if cluster := t.runtime.config.Custodian; cluster != nil {
		return cluster.Handoffs(ctx, t.actors)
	}
	return autohand.PrivateHandoffs(t.actors.Dir())
}
