package actors

import (
	"context"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/session"
)

// View is a session as its actor has it, for a call that works off the actor.
type View struct {
	Info agent.SessionInfo
	// Spec has the credentials that Info hides.
	Spec   agent.Spec
	Folder string
	Home   autohand.Home
	// Client is nil unless the session has a ready CLI. Kill ends that CLI.
	Client *autohand.Client
	Kill   func()
}

func (a *sessionActor) view() View {
	v := View{Info: a.state.Info, Spec: a.state.FullSpec(), Folder: a.folder(), Home: a.home()}
	if a.state.Serving() {
		v.Client, v.Kill = a.process.client, a.process.child.Kill
	}
	return v
}

// View goes through the session's mailbox. It starts no process.
func (t *Tenant) View(ctx context.Context, id string) (View, error) {
	view := new(View)
	if err := t.ask(id, newRequest(ctx, func(a *sessionActor, r *request) { *view = a.view(); r.reply(nil) })); err != nil {
		return View{}, err
	}
	return *view, nil
}

// Hold keeps an idle session from beginning a turn until release is called.
func (t *Tenant) Hold(ctx context.Context, id string) (release func(), err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// A hold that was taken after its caller had left would never end.
	if err := t.Do(t.system.ctx, id, session.Hold{}); err != nil {
		return nil, err
	}
	return func() {
		t.route(id, newRequest(t.system.ctx, func(a *sessionActor, _ *request) { a.apply(session.Release{}, nil) }))
	}, nil
}

// Go runs work that Close waits for, with a context that Close ends.
func (t *Tenant) Go(work func(context.Context)) { t.system.work.run(func() { work(t.system.ctx) }) }
