package actors

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/session"
	"github.com/drover-runtime/drover/internal/workspace"
	"github.com/drover-runtime/drover/store"
	"github.com/drover-runtime/drover/supervisor"
)

// sessionActor owns one session's state. It outlives a panic, so that it can
// end the process that it had and start again from what is committed.
type sessionActor struct {
	tenant *Tenant
	id     string
	self   *actor.PID

	// state is nil while it is being loaded, and after gone is set.
	state *session.State
	gone  error
	// life is new with each load, and is no other actor's. Inputs that were meant
	// for another life are dropped.
	life    uint64
	fault   *agent.Fault // of the last panic
	closing bool
	// giveUp ends a job's wait for a checkpoint.
	giveUp context.CancelFunc

	waiting []*request // for the state to load
	handled int
	queued  int // its part of the tenant's count
	busy    int // jobs that will answer with an input

	process  *process
	standby  *process
	env      sessionEnv
	inFlight atomic.Int32            // commits
	newKeys  map[string]store.KeyUse // idempotency keys that may not be committed yet
	timer    *time.Timer
	timerAt  time.Time
}

var lives atomic.Uint64

// delivery is an input from the actor's own process, timer or job.
type delivery struct {
	life  uint64
	input session.Input
	// done is called once the input is committed, or dropped.
	done func(error)
	job  bool
}

type loaded struct {
	life  uint64
	state *session.State
	// child is its CLI, if that has outlived the last host.
	child *supervisor.Process
	err   error
}

func (a *sessionActor) log() *slog.Logger {
	return a.tenant.system.config.Log.With("tenant", a.tenant.Store.Name, "session", a.id)
}

// mailbox returns a way for other goroutines to reach this life of the actor.
func (a *sessionActor) mailbox() func(delivery) {
	root, self, life := a.tenant.system.actors.Root, a.self, a.life
	return func(d delivery) {
		d.life = life
		root.Send(self, d)
	}
}

func (a *sessionActor) receive(ctx actor.Context) {
	defer a.notePanic(ctx.Message())
	switch message := ctx.Message().(type) {
	case *actor.Started:
		a.self, a.env = ctx.Self(), sessionEnv{actor: a}
		if a.state == nil {
			a.load(func() {})
		}
		return
	case *actor.Restarting, *actor.Stopping:
		a.state = nil
		a.setTimer(time.Time{})
		a.countQueued(0)
		if a.process != nil {
			a.process.abandon()
		}
		return
	case loaded:
		if message.life == a.life {
			a.restore(message)
		}
	case *request:
		a.waiting = append(a.waiting, message)
	case delivery:
		a.deliver(message)
	default:
		return
	}
	for len(a.waiting) > 0 && (a.state != nil || a.gone != nil) {
		next := a.waiting[0]
		a.waiting = a.waiting[1:]
		a.serve(next)
	}
	a.restIfDone()
}

// notePanic answers whoever waits for the message that the panic has lost, and
// leaves the rest to the supervisor.
func (a *sessionActor) notePanic(message any) {
	cause := recover()
	if cause == nil {
		return
	}
	fault := agent.Errorf(agent.ErrInternal, "the session's actor failed: %v", cause)
	a.log().Error("session actor panicked", "error", a.tenant.Secrets().Text(fault.Message), "stack", string(debug.Stack()))
	if d, ok := message.(delivery); ok && d.done != nil {
		d.done(fault)
	}
	if _, ok := message.(loaded); ok && a.fault != nil {
		a.gone = fault // loading it again would fail again
	}
	a.fault = fault
	panic(cause)
}

func (a *sessionActor) serve(r *request) {
	a.handled++
	finished := false
	defer func() {
		if !finished {
			r.reply(agent.Errorf(agent.ErrInternal, "the session's actor failed, and is being restarted"))
		}
	}()
	switch {
	case a.gone != nil:
		r.reply(a.gone)
	case r.ctx.Err() != nil:
		r.reply(r.ctx.Err())
	default:
		r.run(a, r)
	}
	finished = true
}

func (a *sessionActor) deliver(d delivery) {
	if d.life != a.life || a.state == nil {
		if d.done != nil {
			d.done(agent.ErrClosed)
		}
		return
	}
	if d.job {
		a.busy--
	}
	if _, ok := d.input.(session.Tick); ok {
		a.timerAt = time.Time{}
		d.input = session.Tick{Excused: a.tenant.system.store.Err() != nil || a.process != nil && a.process.securing.Load()}
	}
	if d.input != nil {
		a.apply(d.input, d.done)
	}
}

// load reads the session, once its earlier commits and process are out of the
// way and first has run. Until then requests wait.
func (a *sessionActor) load(first func()) {
	a.life = lives.Add(1)
	fresh := a.process == nil && a.fault == nil
	system, self, life, old := a.tenant.system, a.self, a.life, a.process
	a.state, a.process, a.busy = nil, nil, 0
	a.commit(session.Result{}, func(error) {
		system.work.run(func() {
			if old != nil && old.started.Load() {
				<-old.done
			}
			first()
			l := loaded{life: life}
			record, err := a.tenant.Store.Load(a.id)
			if l.err = err; err == nil {
				l.state, l.err = session.Restore(record)
			}
			if l.err == nil && fresh {
				l.child = a.tenant.adopt(l.state)
			}
			system.actors.Root.Send(self, l)
		})
	})
}

func (a *sessionActor) restore(l loaded) {
	if a.gone = cmp.Or(a.gone, l.err); a.gone != nil {
		return
	}
	a.state = l.state
	a.tenant.learnSecrets(autohand.ServerSecrets(a.state.Servers))
	if l.child != nil {
		a.resume(l.child)
		return
	}
	a.apply(session.Recover{Fault: a.fault, Closing: a.closing}, nil)
	a.fault = nil
}

// apply runs the machine. If given, done is called once the outcome is committed.
func (a *sessionActor) apply(input session.Input, done func(error)) {
	if a.process != nil {
		a.state.Written(a.process.written.Load())
	}
	result := session.Result{Err: a.admit(input)}
	if result.Err == nil {
		result = a.state.Apply(&a.env, time.Now().UTC(), input)
	}
	if tokens := tokensOf(result.Change.Turns); tokens > 0 {
		a.tenant.today.add(time.Now(), tokens)
	}
	a.report(result.Change.Events)
	a.commit(result, done)
	if a.wantsCheckpoint(input, &result.Change) {
		a.commit(session.Result{}, func(error) { a.tenant.system.config.Custodian.Changed(a.tenant, a.id) })
	}
	a.account(input)
	a.tendStandby()
	if at := a.state.Deadline(&a.env); !at.IsZero() && (a.timerAt.IsZero() || at.Before(a.timerAt)) {
		a.setTimer(at) // a deadline that moves later is left to the next tick
	}
}

// commit performs the effects and calls done, after this change and all earlier
// ones are on disk.
func (a *sessionActor) commit(result session.Result, done func(error)) {
	effects := make([]func(), len(result.Effects))
	for i, effect := range result.Effects {
		effects[i] = a.bind(effect)
	}
	refusal := result.Err
	finish := func(err error) {
		if err == nil {
			for _, perform := range effects {
				perform()
			}
			err = refusal
		}
		if done != nil {
			done(err)
		}
	}
	if result.Change.Empty() && (a.inFlight.Load() == 0 || done == nil && len(effects) == 0) {
		finish(nil)
		return
	}
	a.inFlight.Add(1)
	result.Change.Session, result.Change.Secrets = a.id, a.tenant.Secrets()
	a.tenant.Store.Submit(result.Change, result.Change.Empty(), func(err error) {
		finish(err)
		a.inFlight.Add(-1)
	})
}

func (a *sessionActor) setTimer(at time.Time) {
	if a.timer != nil {
		a.timer.Stop()
	}
	if a.timerAt = at; !at.IsZero() {
		send := a.mailbox()
		a.timer = time.AfterFunc(time.Until(at), func() { send(delivery{input: session.Tick{}}) })
	}
}

// close has the actor rest as soon as its process and jobs have ended.
func (a *sessionActor) close() {
	if a.closing = true; a.giveUp != nil {
		a.giveUp()
	}
}

// restIfDone offers the actor up to its parent, once its commits are through.
func (a *sessionActor) restIfDone() {
	// A job that has given up is still in the state, and is resumed by the next actor.
	if a.busy > 0 || a.gone == nil && (a.state == nil || a.state.Process.Phase != session.Down || !a.closing && !a.state.Resting()) {
		return
	}
	a.tenant.system.folders.release(a.id)
	root, parent, message := a.tenant.system.actors.Root, a.tenant.pid, atRest{a.id, a, a.handled}
	a.commit(session.Result{}, func(error) { root.Send(parent, message) })
}

func (a *sessionActor) prompt(input session.Prompt, turn *agent.TurnID, reply func(error)) {
	key := input.Prompt.Key
	if a.inFlight.Load() == 0 {
		a.newKeys = nil
	}
	if key != "" {
		use, known := a.newKeys[key]
		var err error
		if !known {
			use, err = a.tenant.Store.Key(a.id, key)
		}
		if err == nil && use.Digest != input.Digest {
			err = agent.Errorf(agent.ErrConflict, "idempotency key %q was used for a different prompt", key)
		}
		if !errors.Is(err, agent.ErrNotFound) {
			*turn = use.Turn
			a.commit(session.Result{Err: err}, reply)
			return
		}
	}
	next := a.state.LastTurn + 1
	*turn = next
	a.apply(input, reply)
	if key != "" && a.state.LastTurn >= next {
		if a.newKeys == nil {
			a.newKeys = map[string]store.KeyUse{}
		}
		a.newKeys[key] = store.KeyUse{Turn: next, Digest: input.Digest}
	}
}

func (a *sessionActor) delete(r *request) {
	if a.state.Info.State != agent.StateStopped {
		a.commit(session.Result{Err: agent.Errorf(agent.ErrConflict, "session %s was revived while it was being deleted", a.id)}, r.reply)
		return
	}
	folder, system := a.folder(), a.tenant.system
	local := func() error {
		// The folder goes first, so that a crash cannot leave a conversation that nothing lists.
		if err := (workspace.Made{Folder: folder}).Remove(system.ctx); err != nil {
			return err
		}
		return a.tenant.Store.DeleteSession(a.id)
	}
	a.load(func() {
		if c := system.config.Custodian; c != nil {
			r.reply(c.Delete(system.ctx, a.tenant, a.id, local))
		} else {
			r.reply(local())
		}
	})
}
