package actors

import (
	"context"
	"crypto/sha256"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/session"
	"github.com/drover-runtime/drover/supervisor"
)

// process is one launch of a session's CLI. Its methods do not block.
type process struct {
	tenant *Tenant
	// launch is what it is started for. A spare's has only a Spec, and assigned
	// later gives the launch that it serves.
	launch   session.Launch
	assigned chan session.Launch
	// dir is the name of folder, the session's.
	dir, folder string
	home        autohand.Home
	prepare     func() error
	slot        *liveSlot
	credit      *semaphore.Weighted
	ctx         context.Context
	kill        context.CancelFunc
	started     atomic.Bool
	securing    atomic.Bool   // a command waits for a checkpoint
	written     atomic.Uint64 // the number of the last command that has left the host
	offset      int64         // up to which its keeper has been told that the output is committed
	keptIn      string
	done        chan struct{}

	// These are the actor's.
	standing   standing
	hasStandby bool

	// These are a spare's. Up is closed once greeted is set, and done once failure is.
	shape   [sha256.Size]byte
	profile string
	beside  string // a standby's own folder for its config
	greeted atomic.Bool
	up      chan struct{}
	failure error

	ownerMu sync.Mutex
	session string
	mailbox func(delivery)
	backlog []delivery

	// These are set before connected is closed.
	connected chan struct{}
	child     *supervisor.Process
	client    *autohand.Client

	mu      sync.Mutex
	savedID string
	queue   []func()
	writing bool
	exited  bool
}

func (t *Tenant) newProcess(dir string, launch session.Launch) *process {
	p := &process{
		tenant: t, launch: launch, assigned: make(chan session.Launch, 1), dir: dir, folder: t.Folder(dir), home: HomeIn(t.Folder(dir)),
		credit: semaphore.NewWeighted(sessionCredit), done: make(chan struct{}), connected: make(chan struct{}), up: make(chan struct{}),
	}
	p.prepare = func() error { return nil }
	p.launch.Spec, _ = t.Settings().Clamp(launch.Spec)
	p.ctx, p.kill = context.WithCancel(t.system.ctx)
	return p
}

func (p *process) start() {
	p.started.Store(true)
	p.tenant.system.work.run(func() {
		defer p.abandon()
		exited := p.run()
		p.kill()
		if fault := exited.Fault; fault != nil {
			// It may quote the CLI's stderr, and the session's record is not masked.
			exited.Fault = &agent.Fault{Code: fault.Code, Message: p.tenant.Secrets().Text(fault.Message)}
			p.failure = exited.Fault
		}
		if p.disown() {
			p.tenant.forget(p)
			p.release()
			return
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.exited = true
		// Until the exit is on record, the next host must be able to learn of it.
		release := sync.OnceFunc(func() { p.tenant.system.work.run(p.release) })
		stop := context.AfterFunc(p.tenant.system.ctx, release)
		p.send(delivery{input: exited, done: func(error) { stop(); release() }})
	})
}

func (p *process) release() {
	defer close(p.done)
	if p.child != nil {
		p.child.Release()
	}
	if p.tenant.system.leaving.Load() {
		return // it may be running on
	}
	_ = errors.Join(os.RemoveAll(p.keptIn), os.RemoveAll(p.beside)) // they hold nothing that is needed
}

// abandon ends the process, and gives up its place.
func (p *process) abandon() {
	p.kill()
	p.tenant.system.live.release(p.slot)
}

// tell sends an input that only makes sense before the process's Exited.
func (p *process) tell(input session.Input) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.exited {
		p.send(delivery{input: input})
	}
}

// receive passes output to the actor. It blocks the reader, and so the CLI,
// while too much is waiting to be committed.
func (p *process) receive(out autohand.Output) {
	input := session.Output{Output: out}
	has := func(kind agent.Kind) bool {
		return slices.ContainsFunc(out.Events, func(e agent.Event) bool { return e.Kind == kind })
	}
	if has(agent.AgentTurnEnded{}.Kind()) {
		p.mu.Lock()
		savedID := p.savedID
		p.mu.Unlock()
		if progress, err := p.home.Progress(savedID); err == nil {
			input.Progress = &progress
		}
	}
	if has(agent.ToolEnded{}.Kind()) {
		input.Untrusted = agent.FaultOf(p.home.CheckTrust(p.launch.Spec))
	}

	const eventOverhead = 128
	cost := min(int64(out.Bytes+eventOverhead*len(out.Events)), sessionCredit)
	ctx := p.tenant.system.ctx // what a killed CLI wrote still belongs in the journal
	if p.credit.Acquire(ctx, cost) != nil || p.tenant.credit.Acquire(ctx, cost) != nil {
		return
	}
	var released atomic.Bool
	p.send(delivery{input: input, done: func(err error) {
		const step = 1 << 20
		if err == nil && out.Offset >= p.offset+step {
			p.offset = out.Offset
			p.child.Committed(out.Offset)
		}
		if !released.Swap(true) {
			p.credit.Release(cost)
			p.tenant.credit.Release(cost)
		}
	}})
}

// enqueue runs writes to the CLI one at a time, in order.
func (p *process) enqueue(write func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue = append(p.queue, write)
	if p.writing {
		return
	}
	p.writing = true
	p.tenant.system.work.run(func() {
		<-p.connected
		for {
			p.mu.Lock()
			batch := p.queue
			p.queue, p.writing = nil, len(batch) > 0
			p.mu.Unlock()
			if len(batch) == 0 {
				return
			}
			for _, write := range batch {
				write()
			}
		}
	})
}

// call sends a request, and gives its outcome to answered, if that is not nil.
func (p *process) call(send func(*autohand.Client) autohand.Sent, answered func(error)) {
	p.enqueue(func() { p.await(send(p.client), answered) })
}

// sent notes that a numbered command has been written.
func (p *process) sent(number uint64, request autohand.Sent) autohand.Sent {
	if request.Err() == nil {
		p.written.Store(number)
	}
	return request
}

func (p *process) await(sent autohand.Sent, answered func(error)) {
	if answered != nil {
		p.tenant.system.work.run(func() { answered(sent.Wait(p.tenant.system.ctx)) })
	}
}

func (p *process) end() { p.enqueue(func() { p.child.Stdin.Close() }) }

func (p *process) prompt(e session.SendPrompt) {
	failed := func(err error) {
		// If the CLI went away, its exit tells more; if it only hung up, the turn stalls.
		if err != nil && !errors.Is(err, agent.ErrCrashed) {
			p.tell(session.PromptFailed{Fault: agent.FaultOf(err)})
		}
	}
	p.enqueue(func() {
		prompt, err := agent.Prompt{Text: e.Text, StopWhen: e.StopWhen}, p.home.CheckTrust(p.launch.Spec)
		if err == nil && e.Text == "" {
			prompt, err = p.tenant.Store.Prompt(p.session, e.Turn)
		}
		switch {
		case err != nil:
			failed(err)
		case !p.secured():
		case e.Command && e.Text == "":
			p.await(p.sent(e.Number, p.client.Numbered(e.Number).Command(prompt.Text)), failed)
		default:
			p.await(p.sent(e.Number, p.client.Numbered(e.Number).Prompt(prompt)), failed)
		}
	})
}

func (p *process) answer(e session.Answer) {
	var answered func(error)
	if e.Approval != "" {
		answered = func(err error) { p.send(delivery{input: session.Delivered{Approval: e.Approval, Err: err}}) }
	}
	p.enqueue(func() {
		waits := p.tenant.system.config.Custodian != nil && (e.Acts || e.Approval != "")
		if waits && e.Approval == "" {
			p.client.Acknowledge(e.Kind, e.RequestID) // or the CLI would deny it after 30 seconds
		}
		if !waits || p.secured() {
			p.await(p.sent(e.Number, p.client.Numbered(e.Number).Answer(e.Kind, e.RequestID, e.Decision)), answered)
		}
	})
}
