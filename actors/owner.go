package actors

import (
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/session"
)

// processFor returns the spare that was reserved for the session, if it fits the
// launch, and otherwise a new process. It begins with the returned function.
func (a *sessionActor) processFor(launch session.Launch) (p *process, begin func()) {
	refusal, spare := a.claimFolder(), a.tenant.takeSpare(a.state.Dir)
	if spare != nil && refusal == nil && spare.shape == a.tenant.shape(a.state.FullSpec()) &&
		(spare.beside == "" || launch.SavedID != "") && spare.own(a) {
		return spare, func() { spare.assigned <- launch }
	}
	p = a.newProcess(launch)
	if p.prepare = func() error { return refusal }; spare != nil {
		spare.kill()
		p.prepare = func() error { <-spare.done; return refusal }
	}
	return p, p.start
}

func (a *sessionActor) newProcess(launch session.Launch) *process {
	p := a.tenant.newProcess(a.state.Dir, launch)
	p.own(a)
	p.assigned <- launch
	a.tenant.system.live.request(p)
	return p
}

// own makes the process a session's, unless it is ending, and passes on what it
// has said so far.
func (p *process) own(a *sessionActor) bool {
	p.ownerMu.Lock()
	defer p.ownerMu.Unlock()
	if p.ctx.Err() != nil && p.started.Load() {
		return false
	}
	p.session, p.mailbox = a.id, a.mailbox()
	for _, d := range p.backlog {
		p.mailbox(d)
	}
	p.backlog = nil
	return true
}

// send reaches the process's session, or waits for it to have one.
func (p *process) send(d delivery) {
	p.ownerMu.Lock()
	defer p.ownerMu.Unlock()
	if p.mailbox != nil {
		p.mailbox(d)
	} else {
		p.backlog = append(p.backlog, d)
	}
}

// dropIfSpare ends the process if no session has it.
func (p *process) dropIfSpare() {
	p.ownerMu.Lock()
	defer p.ownerMu.Unlock()
	if p.mailbox == nil {
		p.kill()
	}
}

// disown answers for a spare that has ended, and reports whether it was one.
func (p *process) disown() bool {
	p.ownerMu.Lock()
	defer p.ownerMu.Unlock()
	for _, d := range p.backlog {
		if d.done != nil {
			d.done(agent.ErrClosed)
		}
	}
	p.backlog = nil
	return p.mailbox == nil
}
