package main

import (
	"fmt"
	goruntime "runtime"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
)

func hibernated(b *bench) {
	const makers = 200
	count, config := b.size(100_000, 4000), runtime.Config{Dir: b.folder()}
	rt, spec := b.open(config), agent.Spec{Workspace: b.folder(), Name: "a session"}
	together(makers, func(int) {
		for range count / makers {
			must(rt.Create(b.ctx, spec))
		}
	})
	expect(must(rt.Counts(b.ctx))[agent.StateHibernated] == count, "not all sessions are hibernated")
	name := fmt.Sprintf("%d hibernated sessions: ", count)
	var heap goruntime.MemStats
	goruntime.GC()
	goruntime.ReadMemStats(&heap)
	measure(name+"host heap", float64(heap.HeapInuse)/1e6, "MB").atMost(150).report()
	check(rt.Close())

	measure(name+"reopening", milliseconds(timed(func() { rt = b.open(config) }).wall), "ms").atMost(1000).report()
	defer rt.Close()
	var pages samples
	for filter, more := (agent.SessionFilter{}), true; more; more = filter.After != "" {
		pages.add(timed(func() { filter.After = must(rt.List(b.ctx, filter)).Next }).wall)
	}
	measure(name+"a page of the list, p99", pages.percentile(99), "ms").atMost(10).report()
	measure(name+"a search that finds none", milliseconds(timed(func() { must(rt.List(b.ctx, agent.SessionFilter{Search: "missing"})) }).wall), "ms").report()
}

// fairness times one tenant's prompts, until they are acknowledged, with and
// without a flood from another tenant.
func fairness(b *bench) {
	rt := b.open(runtime.Config{})
	defer rt.Close()
	modest := must(must(rt.For(b.ctx, "modest")).Start(b.ctx, agent.Spec{}))
	loud := b.start(must(rt.For(b.ctx, "loud")), 4, agent.Spec{})
	var quiet, flooded samples
	prompts := func(times *samples) {
		for range b.size(300, 50) {
			var turn *runtime.Turn
			times.add(timed(func() { turn = b.prompt(modest) }).wall)
			must(turn.Wait(b.ctx))
			time.Sleep(5 * time.Millisecond)
		}
		check(modest.Saved().Reset(b.ctx))
		check(modest.Wake(b.ctx))
	}
	var events uint64
	var flooding time.Duration
	for range b.size(4, 1) {
		prompts(&quiet)
		turns := make([]*runtime.Turn, len(loud))
		for i, s := range loud {
			turns[i] = b.prompt(s, "flood 1000000000 100")
		}
		flooding += timed(func() { prompts(&flooded) }).wall
		for _, turn := range turns {
			check(turn.Abort(b.ctx))
			info := must(turn.Wait(b.ctx))
			events += info.LastSeq - info.FirstSeq
		}
	}
	measure("prompt latency while another tenant floods, p99", flooded.percentile(99), "ms").beside("when it is quiet", quiet.percentile(99)).atMost(2).report()
	measure("the flooding tenant's events meanwhile", float64(events)/flooding.Seconds(), "a second").report()
}
