package main

import (
	"fmt"
	"time"

	"github.com/drover-runtime/drover/runtime"
)

// series is the medians' raw material: one contender's runs of one load.
type series struct{ cpu, withKeepers, rate, lost, p99 samples }

func (s *series) add(l load, o outcome) {
	s.cpu = append(s.cpu, microseconds(o.cpu)/float64(l.total()))
	s.withKeepers = append(s.withKeepers, microseconds(o.cpu+o.keepers)/float64(l.total()))
	s.rate = append(s.rate, float64(o.delivered)/o.wall.Seconds())
	s.lost = append(s.lost, float64(l.total()-o.delivered))
	if len(o.delays) > 0 {
		s.p99 = append(s.p99, o.delays.percentile(99))
	}
}

type contest struct{ drover, kept, raw, plain, peer series }

var keeping = runtime.Config{KeepFor: time.Minute}

// contest takes the contenders in turn, so that they share the machine's moods.
func (b *bench) contest(l load, rounds int) (c contest) {
	for range rounds {
		c.drover.add(l, b.throughDrover(l, 1, runtime.Config{}))
		c.raw.add(l, b.throughBare(l, rawReader))
		c.kept.add(l, b.throughDrover(l, 1, keeping))
		c.plain.add(l, b.throughBare(l, plainClient))
		if b.peer != "" {
			c.peer.add(l, b.throughPeer(l))
		}
	}
	return c
}

func flood(b *bench) {
	c := b.contest(load{1, b.size(500_000, 100_000), 100, 0}, b.size(5, 1))
	cpu, kept := measure("flood: host CPU an event", c.drover.cpu.median(), "µs"), measure("flood: host and keeper CPU an event", c.kept.withKeepers.median(), "µs")
	rate, keptRate := measure("flood: events delivered", c.drover.rate.median(), "a second"), measure("flood: events delivered through a keeper", c.kept.rate.median(), "a second")
	cpu.beside("a raw line reader", c.raw.cpu.median()).report()
	cpu.beside("a plain client", c.plain.cpu.median()).report()
	kept.beside("a plain client", c.plain.cpu.median()).report()
	rate.beside("a plain client", c.plain.rate.median()).report()
	if b.peer != "" {
		cpu.beside("the peer", c.peer.cpu.median()).atMost(0.25).report()
		kept.beside("the peer", c.peer.cpu.median()).atMost(0.5).report()
		rate.beside("the peer", c.peer.rate.median()).atLeast(3).report()
		keptRate.beside("the peer", c.peer.rate.median()).report()
		measure("flood: events that the peer lost", c.peer.lost.median(), "events").report()
	}
}

func paced(b *bench) {
	c := b.contest(load{64, b.size(400, 100), 100, 100}, b.size(3, 1))
	cpu := measure("paced: host CPU an event", c.drover.cpu.median(), "µs")
	cpu.beside("a raw line reader", c.raw.cpu.median()).report()
	cpu.beside("a plain client", c.plain.cpu.median()).report()
	if b.peer != "" {
		cpu.beside("the peer", c.peer.cpu.median()).atMost(1).report()
	}
	measure("paced: host and keeper CPU an event", c.kept.withKeepers.median(), "µs").beside("a plain client", c.plain.cpu.median()).report()
	measure("paced: delivery, p99", c.drover.p99.median(), "ms").atMost(15).report()
	measure("paced: delivery through a keeper, p99", c.kept.p99.median(), "ms").atMost(15).report()
	measure("paced: a plain client's delivery, p99", c.plain.p99.median(), "ms").report()
}

func loneEvent(b *bench) {
	l := load{1, b.size(100, 20), 100, 25}
	measure("a lone event: pipe to subscriber, p50", b.throughDrover(l, 1, runtime.Config{}).delays.median(), "ms").atMost(2).report()
	measure("a lone event through a keeper, p50", b.throughDrover(l, 1, keeping).delays.median(), "ms").atMost(2).report()
}

// floodShapes covers the floods that nothing was tuned to.
func floodShapes(b *bench) {
	events := b.size(640_000, 64_000)
	for _, l := range []load{{64, events / 64, 100, 0}, {1, b.size(300, 30), 1 << 20, 0}} {
		var ours, plain series
		ours.add(l, b.throughDrover(l, 1, runtime.Config{}))
		plain.add(l, b.throughBare(l, plainClient))
		name := fmt.Sprintf("flood of %d-byte events from %d: host CPU an event", l.size, l.sessions)
		measure(name, ours.cpu.median(), "µs").beside("a plain client", plain.cpu.median()).report()
	}
	o := b.throughDrover(load{1, events / 10, 100, 0}, 100, runtime.Config{})
	measure("flood to 100 subscribers: host CPU a delivery", microseconds(o.cpu)/float64(o.delivered), "µs").report()
}

func wideFlood(b *bench) {
	l := load{b.size(500, 50), 4000, 100, 0}
	stop := watchMemory()
	o := b.throughDrover(l, 1, runtime.Config{})
	measure(fmt.Sprintf("flood from %d sessions: host CPU an event", l.sessions), microseconds(o.cpu)/float64(l.total()), "µs").report()
	measure(fmt.Sprintf("flood from %d sessions: peak host memory", l.sessions), stop(), "MB").atMost(256).report()
}
