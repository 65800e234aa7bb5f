package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/runtime"
)

// load is what each of some simulated CLIs sends in one turn.
type load struct {
	sessions, events, size int
	// rate is events a second; without one, it is a flood.
	rate int
}

func (l load) total() int { return l.sessions * l.events }

func (l load) step() string { return fmt.Sprint("pace ", l.events, " ", l.size, " ", l.rate) }

func (l load) prompt() string { return "Go on." + agenttest.Script(l.step()) }

// outcome is what receiving a load took. Starting the CLIs is not part of it.
type outcome struct {
	cost
	keepers   time.Duration // their CPU time
	delivered int
	delays    samples
}

// order checks that numbered deltas arrive once each, in order.
type order struct {
	next int
	// paced deltas carry their time of sending.
	paced  bool
	delays samples
}

func (o *order) see(delta string) {
	number, rest, numbered := strings.Cut(delta, " ")
	if !numbered {
		return // the final answer
	}
	if n, err := strconv.Atoi(number); err != nil || n != o.next {
		panic(fmt.Sprintf("got event %s, not %d", number, o.next))
	}
	if o.next++; o.paced {
		sent, _, _ := strings.Cut(rest, " ")
		o.delays.add(time.Since(time.Unix(0, must(strconv.ParseInt(sent, 10, 64)))))
	}
}

// receive times so many readers for each session, and checks that each got all.
func (l load) receive(readers int, read func(session, reader int, seen *order)) (o outcome) {
	var mu sync.Mutex
	o.cost = timed(func() {
		together(l.sessions*readers, func(i int) {
			seen := order{paced: l.rate > 0}
			read(i/readers, i%readers, &seen)
			expect(seen.next == l.events, "%d of %d events arrived", seen.next, l.events)
			mu.Lock()
			defer mu.Unlock()
			o.delivered, o.delays = o.delivered+seen.next, append(o.delays, seen.delays...)
		})
	})
	return o
}

// throughDrover has each subscriber decode every event.
func (b *bench) throughDrover(l load, subscribers int, config runtime.Config) outcome {
	config.MaxLive = l.sessions
	rt := b.open(config)
	defer rt.Close()
	sessions := b.start(rt.Tenant, l.sessions, agent.Spec{})
	turns := make([]func() *runtime.Turn, len(sessions))
	for i, s := range sessions {
		turns[i] = sync.OnceValue(func() *runtime.Turn { return b.prompt(s, l.step()) })
	}
	before := b.keepersCPU(sessions)
	o := l.receive(subscribers, func(session, _ int, seen *order) {
		for event, err := range turns[session]().Events(b.ctx) {
			if delta, ok := must(event, err).Payload().(agent.MessageDelta); ok {
				seen.see(delta.Delta)
			}
		}
	})
	o.keepers = b.keepersCPU(sessions) - before
	together(len(sessions), func(i int) { check(sessions[i].Stop(b.ctx)) })
	return o
}

func (b *bench) throughBare(l load, read func(*bare, *order)) outcome {
	clis := make([]*bare, l.sessions)
	for i := range clis {
		clis[i] = b.startBare(agenttest.Simulator())
		defer clis[i].kill()
	}
	return l.receive(1, func(session, _ int, seen *order) {
		clis[session].call("prompt", map[string]string{"message": l.prompt()})
		read(clis[session], seen)
	})
}

// rawReader is the limit: it finds each line's number, and decodes nothing.
func rawReader(c *bare, seen *order) {
	c.readUntil("autohand.turnEnd", func(line []byte) {
		if _, delta, ok := bytes.Cut(line, []byte(`"delta":"`)); ok && delta[0] <= '9' {
			seen.see(string(delta[:min(len(delta), 32)]))
		}
	})
}

// plainClient is what one would write first: encoding/json, a channel and no storage.
func plainClient(c *bare, seen *order) {
	deltas := make(chan string, 256)
	go func() {
		defer close(deltas)
		c.readUntil("autohand.turnEnd", func(line []byte) {
			var message struct {
				Method string
				Params json.RawMessage
			}
			var update struct{ MessageID, Delta, Timestamp string }
			if check(json.Unmarshal(line, &message)); message.Method == "autohand.messageUpdate" {
				check(json.Unmarshal(message.Params, &update))
				deltas <- update.Delta
			}
		})
	}()
	for delta := range deltas {
		seen.see(delta)
	}
}
