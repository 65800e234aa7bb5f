package main

import (
	"fmt"
	"math/rand/v2"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
)

// journal reads and writes a small journal and then a large one.
func journal(b *bench) {
	config := runtime.Config{Dir: b.folder()}
	rt := b.open(config)
	s := must(rt.Start(b.ctx, agent.Spec{}))
	var seeks [2]float64
	small, large := 10_000, b.size(10_000_000, 300_000)
	for i, events := range []int{small, large - small} {
		must(b.prompt(s, fmt.Sprint("flood ", events, " 100")).Wait(b.ctx))
		var cursors []agent.Cursor
		var last uint64
		took := timed(func() {
			for event, err := range s.Events(b.ctx, runtime.NoFollow()) {
				if last++; must(event, err).Seq != last {
					panic("the journal has a gap")
				}
				if last%997 == 0 {
					cursors = append(cursors, event.Cursor)
				}
			}
		})
		var times samples
		for range 500 {
			times.add(timed(func() {
				for _, err := range s.Events(b.ctx, runtime.After(cursors[rand.N(len(cursors))]), runtime.NoFollow()) {
					check(err)
					break
				}
			}).wall)
		}
		if seeks[i] = times.median(); i == 1 {
			measure(fmt.Sprintf("replay of %d events", large), float64(last)/took.wall.Seconds(), "a second").atLeast(2e6).report()
		}
	}
	measure(fmt.Sprintf("first event after a cursor, among %d", large), seeks[1], "ms").beside("among 10,000", seeks[0]).atMost(2).report()
	check(rt.Close())

	var full, empty series
	l := load{1, b.size(500_000, 50_000), 100, 0}
	full.add(l, b.throughDrover(l, 1, config))
	empty.add(l, b.throughDrover(l, 1, runtime.Config{}))
	measure(fmt.Sprintf("flood onto %d events: host CPU an event", large), full.cpu.median(), "µs").beside("onto none", empty.cpu.median()).report()
}
