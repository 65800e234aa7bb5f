package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
)

// Policy allows the first of these commands, and asks about the second.
const (
	allowedCommand = "true"
	askedCommand   = "echo"
)

// Each part of the driver has its own stream of random numbers.
const (
	streamWorkers = iota
	streamHosts
	streamDecisions
	streamLastTurns
)

func (d *driver) random(stream, index int) *rand.Rand {
	return rand.New(rand.NewPCG(d.seed, uint64(stream)<<32|uint64(index)))
}

// moment is a delay within the time that a turn or a start takes, and often a very short one.
func moment(random *rand.Rand) time.Duration {
	return time.Duration(random.Int64N(int64(time.Millisecond) << random.IntN(8)))
}

// disturb keeps the sessions at work until all the kills are done.
func (d *driver) disturb(ctx context.Context, found *findings) error {
	group, ctx := errgroup.WithContext(ctx)
	workers := min(d.workers, d.sessions)
	for worker := range workers {
		group.Go(func() error {
			random := d.random(streamWorkers, worker)
			for visits := 0; !d.enough(); visits++ {
				// The first round wakes every session.
				i := worker + visits*workers
				if i >= d.sessions {
					i = random.IntN(d.sessions)
				}
				if err := d.visit(ctx, d.accounts[i], random); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if d.soak > 0 {
		group.Go(func() (err error) { found.samples, err = d.sample(ctx); return err })
	} else {
		group.Go(func() error { return d.killHosts(ctx) })
	}
	return group.Wait()
}

func (d *driver) enough() bool {
	if d.soak > 0 {
		return time.Since(d.began) >= d.soak
	}
	return d.nextFailpoint() == "" && d.clisKilled.Load() >= int64(d.cliKills) && d.keepersKilled.Load() >= int64(d.keeperKills) && d.hostsKilled.Load() >= int64(d.hostKills)
}

// due reports whether another of so many kills would keep pace with those of CLIs.
func (d *driver) due(done int64, wanted int) bool {
	return (done < int64(wanted) || d.soak > 0) && (done+1)*int64(d.cliKills) <= d.clisKilled.Load()*int64(wanted)
}

// visit gives a session work, and kills its CLI a few times over, which catches
// the later ones as they start, attach and go on with the turn.
func (d *driver) visit(ctx context.Context, a *account, random *rand.Rand) error {
	if d.unfinished(a) < 2 {
		if err := d.prompt(ctx, a, random); err != nil {
			return err
		}
	}
	for range 1 + random.IntN(4) {
		if err := until(ctx, func() bool { return d.victim(a, func(*life) {}) || d.enough() }); err != nil {
			return err
		}
		if err := rest(ctx, moment(random)); err != nil {
			return err
		}
		d.strike(a)
		if d.unfinished(a) == 0 {
			break // an idle session that lost its CLI with the host stays asleep
		}
	}
	return rest(ctx, d.pause)
}

// victim shows the session's newest CLI if it is alive. It reports whether there
// is no use in waiting for one.
func (d *driver) victim(a *account, use func(*life)) (settled bool) {
	d.witness.with(a.workspace, func(lives []*life) {
		if len(lives) > 0 {
			if l := lives[len(lives)-1]; !l.struck && !l.keeperStruck && l.alive() {
				use(l)
				settled = true
			}
		}
	})
	return settled || d.unfinished(a) == 0
}

func (d *driver) strike(a *account) {
	d.victim(a, func(l *life) {
		switch {
		case d.due(d.keepersKilled.Load(), d.keeperKills):
			if l.keeperStruck = kill(d.root, parentOf(l.pid)); l.keeperStruck {
				d.keepersKilled.Add(1)
			}
		case d.soak > 0 || d.nextFailpoint() != "" || d.clisKilled.Load() < int64(d.cliKills):
			if l.struck = kill(d.root, l.pid); l.struck {
				d.clisKilled.Add(1)
			}
		}
	})
}

func (d *driver) killHosts(ctx context.Context) error {
	random := d.random(streamHosts, 0)
	for range d.hostKills {
		// One host in five dies early, as it opens the store or adopts.
		if random.IntN(5) > 0 {
			if _, err := call[agent.SessionInfo](ctx, d.host, "Info", d.accounts[0].id); err != nil {
				return err
			}
			if err := until(ctx, func() bool { return d.due(d.hostsKilled.Load(), d.hostKills) }); err != nil {
				return err
			}
		}
		if err := rest(ctx, 2*moment(random)); err != nil {
			return err
		}
		d.host.kill()
		d.hostsKilled.Add(1)
		if err := rest(ctx, moment(random)); err != nil {
			return err
		}
		if err := d.host.start(""); err != nil {
			return err
		}
	}
	return nil
}

func (d *driver) nextFailpoint() string {
	if done := int(d.hostsKilled.Load()); done < len(d.failpoints) {
		return d.failpoints[done]
	}
	return ""
}

// walkFailpoints replaces each host that dies at its failpoint. One that gets past
// it, as when there was nothing to adopt, makes way for another try.
func (d *driver) walkFailpoints(ctx context.Context) error {
	const turnsToReachIt = 20
	for d.nextFailpoint() != "" {
		limit := d.turnsFinished.Load() + turnsToReachIt
		if err := until(ctx, func() bool { return d.host.killed() || d.turnsFinished.Load() > limit }); err != nil {
			return err
		}
		if d.host.killed() {
			d.hostsKilled.Add(1)
		}
		d.host.kill()
		if err := d.host.start(d.nextFailpoint()); err != nil {
			return err
		}
	}
	return nil
}

// prompt sends a script in which no command is like any other.
func (d *driver) prompt(ctx context.Context, a *account, random *rand.Rand) error {
	d.mu.Lock()
	a.asked++
	key := fmt.Sprint("task-", a.asked)
	d.mu.Unlock()
	var steps []string
	for i := range 1 + random.IntN(3) {
		name := fmt.Sprint(" ", key, "-", i)
		steps = append(steps, []string{
			"run " + askedCommand + name, "run " + askedCommand + name, "run " + askedCommand + name,
			"run " + allowedCommand + name, "run " + allowedCommand + name,
			"think " + moment(random).String(), "stream one word after another", "orphan",
		}[random.IntN(8)])
	}
	text := key + agenttest.Script(append(steps, "say "+key)...)
	turn, err := call[agent.TurnID](ctx, d.host, "Prompt", Prompting{a.id, agent.Prompt{Text: text, Key: key}})
	if err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if other, taken := a.prompts[turn]; taken {
		return fmt.Errorf("session %s acknowledged turn %d for both %q and %q", a.id, turn, other, text)
	}
	a.prompts[turn] = text
	return nil
}
