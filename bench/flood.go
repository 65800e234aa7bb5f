package main

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/runtime"
)

// order checks that numbered deltas arrive once each, in order.
type order struct{ next int }

func (o *order) see(delta string) {
	number, _, numbered := strings.Cut(delta, " ")
	if !numbered {
		return // the final answer
	}
	if n, err := strconv.Atoi(number); err != nil || n != o.next {
		panic(fmt.Sprintf("got event %s, not %d", number, o.next))
	}
	o.next++
}

// flood has the simulator write as fast as it can, to one subscriber that
// decodes every event.
func flood(b *bench) {
	count := b.size(500_000, 100_000)
	step := fmt.Sprint("flood ", count, " 100")
	var ours, raw, rate samples
	for range b.size(5, 1) {
		rt := b.open(runtime.Config{})
		s := must(rt.Start(b.ctx, agent.Spec{}))
		var seen order
		took := timed(func() {
			for event, err := range b.prompt(s, step).Events(b.ctx) {
				if delta, ok := must(event, err).Payload().(agent.MessageDelta); ok {
					seen.see(delta.Delta)
				}
			}
		})
		expect(seen.next == count, "%d of %d events arrived", seen.next, count)
		check(rt.Close())
		ours, rate = append(ours, microseconds(took.cpu)/float64(count)), append(rate, float64(count)/took.wall.Seconds())

		c, lines := b.startBare(agenttest.Simulator()), 0
		took = timed(func() {
			c.call("prompt", map[string]string{"message": "Go on." + agenttest.Script(step)})
			c.readUntil("autohand.turnEnd", func(line []byte) {
				if bytes.HasSuffix(line, []byte("}}")) {
					lines++
				}
			})
		})
		expect(lines >= count, "%d of %d lines arrived", lines, count)
		c.kill()
		raw = append(raw, microseconds(took.cpu)/float64(count))
	}
	measure("flood: host CPU an event", ours.median(), "µs").beside("a raw line reader", raw.median()).report()
	measure("flood: events delivered", rate.median(), "a second").report()
}
