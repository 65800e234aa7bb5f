package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover-runtime/drover/agent"
)

// patience is how long a run may make no progress.
const patience = 3 * time.Minute

// driver is the user, the reviewer and the killer.
type driver struct {
	plan
	root    string
	host    *link
	witness *witness
	// group ends the run at its first error.
	group    *errgroup.Group
	began    time.Time
	accounts []*account

	// mu guards the accounts.
	mu   sync.Mutex
	byID map[string]*account

	clisKilled, keepersKilled, hostsKilled, turnsFinished atomic.Int64
}

// account is what the driver was told of one session.
type account struct {
	id, workspace string
	// asked counts the prompts that it began to send, and finished the turns that it saw end.
	asked, finished int
	// deciding counts the decisions that are not acknowledged yet.
	deciding  int
	prompts   map[agent.TurnID]string
	decisions map[string]decided // by approval
	// followed are the fingerprints of the events that it got as they happened.
	followed []uint64
}

type decided struct {
	command string
	action  agent.Action
}

// run carries out a plan in an empty folder, and leaves no process behind.
func run(ctx context.Context, p plan, root string, progress io.Writer) (found *findings, err error) {
	if root, err = filepath.EvalSymlinks(root); err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	d := &driver{plan: p, root: root, host: &link{program: cmp.Or(p.program, self), root: root, flaw: p.defect}, byID: map[string]*account{}, began: time.Now()}
	if d.witness, err = openWitness(recordPath(root)); err != nil {
		return nil, err
	}
	defer d.witness.file.Close()
	if err := d.host.start(d.nextFailpoint()); err != nil {
		return nil, err
	}
	found = &findings{}
	if err = d.work(ctx, found, progress); err == nil {
		err = d.gather(ctx, found)
	}
	if err == nil {
		err = d.host.stop()
	} else {
		d.host.kill()
	}
	found.left = killRest(root)
	return found, err
}

// work returns once the kills are done, and every turn has ended.
func (d *driver) work(ctx context.Context, found *findings, progress io.Writer) error {
	errDone := errors.New("done")
	d.group, ctx = errgroup.WithContext(ctx)
	d.group.Go(func() error { return d.watch(ctx, progress) })
	d.group.Go(func() error { return d.walkFailpoints(ctx) })
	d.group.Go(func() error {
		for i := range d.sessions {
			info, err := call[agent.SessionInfo](ctx, d.host, "Create", fmt.Sprint("session-", i))
			if err != nil {
				return err
			}
			a := &account{id: info.ID, workspace: info.Workspace, prompts: map[agent.TurnID]string{}, decisions: map[string]decided{}}
			d.accounts, d.byID[a.id] = append(d.accounts, a), a
		}
		d.group.Go(func() error { return d.follow(ctx) })
		if err := d.disturb(ctx, found); err != nil {
			return err
		}
		// A last turn shows that each session still works.
		for i, a := range d.accounts {
			if err := d.prompt(ctx, a, d.random(streamLastTurns, i)); err != nil {
				return err
			}
		}
		for _, a := range d.accounts {
			if err := until(ctx, func() bool { return d.unfinished(a) == 0 }); err != nil {
				return err
			}
		}
		return errDone
	})
	if err := d.group.Wait(); !errors.Is(err, errDone) {
		return err
	}
	return nil
}

func (d *driver) unfinished(a *account) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return a.asked - a.finished + a.deciding
}

// watch reports progress, and fails the run when there is none.
func (d *driver) watch(ctx context.Context, progress io.Writer) error {
	const every = 30 * time.Second
	for last, since := "", time.Now(); ; {
		if err := rest(ctx, every); err != nil {
			return err
		}
		now := fmt.Sprintf("killed %d CLIs, %d keepers, %d hosts; %d turns finished",
			d.clisKilled.Load(), d.keepersKilled.Load(), d.hostsKilled.Load(), d.turnsFinished.Load())
		if fmt.Fprintf(progress, "%6s  %s\n", time.Since(d.began).Round(time.Second), now); now != last {
			last, since = now, time.Now()
		} else if time.Since(since) >= patience {
			return fmt.Errorf("no progress for %s; the data is kept in %s", patience, d.root)
		}
	}
}

// follow reads all events as they happen, from host to host, and answers approvals.
func (d *driver) follow(ctx context.Context) error {
	random := d.random(streamDecisions, 0)
	for cursor := (agent.Cursor{}); ; {
		events, err := call[[]agent.Event](ctx, d.host, "Follow", cursor)
		if err != nil {
			return err
		}
		d.mu.Lock()
		for _, event := range events {
			a := d.byID[event.Session]
			cursor, a.followed = event.Cursor, append(a.followed, fingerprint(event))
			switch event.Kind {
			case agent.TurnFinished{}.Kind():
				a.finished++
				d.turnsFinished.Add(1)
			case agent.ApprovalRequested{}.Kind():
				approval, delay := event.Payload().(agent.ApprovalRequested).Approval, moment(random)
				action := []agent.Action{agent.Allow, agent.Allow, agent.Deny}[random.IntN(3)]
				a.deciding++
				d.group.Go(func() error { return d.decide(ctx, a, approval, action, delay) })
			}
		}
		d.mu.Unlock()
	}
}

func (d *driver) decide(ctx context.Context, a *account, approval agent.Approval, action agent.Action, delay time.Duration) error {
	if err := rest(ctx, delay); err != nil {
		return err
	}
	if _, err := call[agent.Approval](ctx, d.host, "Decide", Deciding{approval.ID, action}); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	a.decisions[approval.ID] = decided{approval.Call.Command, action}
	a.deciding--
	return nil
}

func (d *driver) gather(ctx context.Context, found *findings) error {
	found.took = time.Since(d.began)
	found.clis, found.keepers, found.hosts = d.clisKilled.Load(), d.keepersKilled.Load(), d.hostsKilled.Load()
	for _, a := range d.accounts {
		e := &evidence{account: *a}
		d.witness.with(a.workspace, func(lives []*life) { e.lives = lives })
		var err error
		if e.Stored, err = call[Stored](ctx, d.host, "Stored", a.id); err != nil {
			return err
		}
		found.sessions = append(found.sessions, e)
	}
	return nil
}

func rest(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func until(ctx context.Context, holds func() bool) error {
	for !holds() {
		if err := rest(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
