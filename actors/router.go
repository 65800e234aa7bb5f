package actors

import (
	"path"
	"strconv"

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
	// sessions has the session of each actor that has not terminated, by its name.
	sessions map[string]string
	// names are free to be used again. The library's registry grows with each new one.
	names []string
	// sealed has the sessions that take no requests, with who waits for each to rest.
	sealed map[string][]chan struct{}
	// settled is closed when the last child has gone, once shutdown has begun.
	settled chan struct{}
	closing bool
}

type child struct {
	pid       *actor.PID
	actor     *sessionActor // only to tell it from a later one with its name
	forwarded int
}

type routed struct {
	session string
	request *request
}

// atRest says that a session's actor had nothing left to do after so many requests.
type atRest struct {
	session string
	actor   *sessionActor
	handled int
}

type seal struct {
	session string
	resting chan struct{}
}

type unseal struct{ session string }

type shutDown struct{ settled chan struct{} }

func (t *tenantActor) receive(ctx actor.Context) {
	switch message := ctx.Message().(type) {
	case routed:
		if t.closing {
			message.request.reply(agent.ErrClosed)
			return
		}
		if _, sealed := t.sealed[message.session]; sealed {
			message.request.reply(agent.Errorf(agent.ErrUnavailable, "session %s is moving to another node", message.session))
			return
		}
		t.forward(ctx, message)
	case seal:
		t.seal(ctx, message)
	case unseal:
		delete(t.sealed, message.session)
	case atRest:
		// If more has been forwarded since, the child will report again.
		if c := t.children[message.session]; c != nil && c.actor == message.actor && c.forwarded == message.handled {
			t.rest(message.session)
			ctx.Poison(c.pid)
		}
	case *actor.Terminated:
		// Only a child that failed beyond the supervisor's patience is still listed.
		name := path.Base(message.Who.Id)
		if id := t.sessions[name]; t.children[id] != nil && t.children[id].pid.Equal(message.Who) {
			t.rest(id)
		}
		delete(t.sessions, name)
		t.names = append(t.names, name)
	case shutDown:
		t.closing, t.settled = true, message.settled
		for id := range t.children {
			t.forward(ctx, routed{id, newRequest(t.tenant.system.ctx, func(a *sessionActor, _ *request) {
				a.close()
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

func (t *tenantActor) seal(ctx actor.Context, message seal) {
	id := message.session
	if t.sealed[id] = append(t.sealed[id], message.resting); t.children[id] == nil {
		t.rest(id)
		return
	}
	t.forward(ctx, routed{id, newRequest(t.tenant.system.ctx, func(a *sessionActor, _ *request) {
		a.close()
		a.apply(session.Evict{}, nil) // so that a wait for a decision is no interruption to fail on
		a.apply(session.Shutdown{}, nil)
	})})
}

// rest notes that a session has no actor.
func (t *tenantActor) rest(id string) {
	delete(t.children, id)
	if waiting, sealed := t.sealed[id]; sealed {
		for _, resting := range waiting {
			close(resting)
		}
		t.sealed[id] = nil
	}
}

func (t *tenantActor) forward(ctx actor.Context, message routed) {
	c := t.children[message.session]
	if c == nil {
		a := &sessionActor{tenant: t.tenant, id: message.session, state: message.request.create, life: lives.Add(1)}
		name := strconv.Itoa(len(t.sessions))
		if free := len(t.names); free > 0 {
			name, t.names = t.names[free-1], t.names[:free-1]
		}
		pid, err := ctx.SpawnNamed(actor.PropsFromFunc(a.receive), name)
		if err != nil {
			message.request.reply(err)
			return
		}
		c = &child{pid: pid, actor: a}
		t.children[message.session], t.sessions[name] = c, message.session
	}
	c.forwarded++
	ctx.Send(c.pid, message.request)
}
