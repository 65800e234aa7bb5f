package actors

import (
	"strings"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/session"
)

// tenantActor gives a session an actor when a request comes for it, and takes
// the actor away when the session is dormant, so that memory follows the
// sessions at work and not the sessions on record.
type tenantActor struct {
	tenant   *Tenant
	children map[string]*child
	// settled is closed when the last child has gone, once shutdown has begun.
	settled chan struct{}
	closing bool
}

type child struct {
	pid       *actor.PID
	forwarded int
}

type routed struct {
	session string
	request *request
}

// atRest says that a session's actor had nothing left to do after so many requests.
type atRest struct {
	session string
	pid     *actor.PID
	handled int
}

type shutDown struct{ settled chan struct{} }

func (t *tenantActor) receive(ctx actor.Context) {
	switch message := ctx.Message().(type) {
	case routed:
		if t.closing {
			message.request.reply(agent.ErrClosed)
			return
		}
		t.forward(ctx, message)
	case atRest:
		// If more has been forwarded since, the child will report again.
		if c := t.children[message.session]; c != nil && c.pid.Equal(message.pid) && c.forwarded == message.handled {
			delete(t.children, message.session)
			ctx.Poison(c.pid)
		}
	case *actor.Terminated:
		// Only a child that failed beyond the supervisor's patience is still listed.
		_, id, _ := strings.Cut(message.Who.Id, "#")
		if c := t.children[id]; c != nil && c.pid.Equal(message.Who) {
			delete(t.children, id)
		}
	case shutDown:
		t.closing, t.settled = true, message.settled
		for id := range t.children {
			t.forward(ctx, routed{id, newRequest(t.tenant.system.ctx, func(a *sessionActor, _ *request) {
				a.closing = true
				if !t.tenant.system.leaving.Load() || !a.leave() {
					a.apply(session.Shutdown{}, nil)
				}
			})})
		}
	}
	if t.settled != nil && len(t.children) == 0 {
		close(t.settled)
		t.settled = nil
	}
}

func (t *tenantActor) forward(ctx actor.Context, message routed) {
	c := t.children[message.session]
	if c == nil {
		a := &sessionActor{tenant: t.tenant, id: message.session, state: message.request.create}
		name := ctx.ActorSystem().ProcessRegistry.NextId() + "#" + message.session
		pid, err := ctx.SpawnNamed(actor.PropsFromFunc(a.receive), name)
		if err != nil {
			message.request.reply(err)
			return
		}
		c = &child{pid: pid}
		t.children[message.session] = c
	}
	c.forwarded++
	ctx.Send(c.pid, message.request)
}
