package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/bench/testbed"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
)

// etcdWork is what etcd says that it has done.
type etcdWork struct{ requests, writes, watched float64 }

func workOf(e *testbed.Etcd) (w etcdWork) {
	metrics := must(e.Metrics())
	for name, value := range metrics {
		if strings.HasPrefix(name, "grpc_server_started_total{") {
			w.requests += value
		}
	}
	w.writes, w.watched = metrics["etcd_server_proposals_committed_total"], metrics["etcd_debugging_mvcc_events_total"]
	return w
}

// etcdLoad counts requests for each step of a session's life. The nodes' own, which
// go on meanwhile, are in each count.
func etcdLoad(b *bench) {
	b.withCluster(agenttest.Simulator(), func(c *testbed.Cluster, _ string) {
		count := func(what string, units float64, work func()) {
			before := workOf(c.Etcd)
			work()
			after := workOf(c.Etcd)
			measure("etcd, "+what+": requests", (after.requests-before.requests)/units, "").report()
			measure("etcd, "+what+": writes among them", (after.writes-before.writes)/units, "").report()
			measure("etcd, "+what+": changes sent to each node", (after.watched-before.watched)/units/float64(len(c.Nodes)), "").report()
		}
		idle := time.Duration(b.size(30, 2)) * time.Second
		count("an idle node, a second", idle.Seconds()*float64(len(c.Nodes)), func() { time.Sleep(idle) })

		ids := make([]string, b.size(100, 10))
		each := func(what string, step func(i int, s client.Session)) {
			count(what, float64(len(ids)), func() {
				for i, id := range ids {
					step(i, c.Nodes[i%3].Session(id))
				}
			})
		}
		turn := func(steps ...string) func(int, client.Session) {
			return func(_ int, s client.Session) {
				b.complete(s, steps...)
				b.awaitCheckpoint(s)
			}
		}
		each("starting a session", func(i int, _ client.Session) {
			ids[i] = must(c.Nodes[i%3].Client.Start(b.ctx, api.NewSession{Policy: unrestricted})).ID
		})
		each("a turn with no command", func(_ int, s client.Session) { b.greet(s) })
		each("a turn with five commands", turn("run true", "run true", "run true", "run true", "run true"))
		each("hibernating a session", func(_ int, s client.Session) { must(s.Hibernate(b.ctx)); b.awaitCheckpoint(s) })
		measure("etcd, a session's keys and values", float64(must(c.Etcd.Size(b.ctx)))/float64(len(ids)), "bytes").report()
		moving := 0
		for _, id := range ids {
			if must(c.Nodes[0].Session(id).Info(b.ctx)).Node == c.Nodes[0].Name {
				moving++
			}
		}
		var took cost
		count("draining a session", float64(moving), func() { took = timed(func() { must(c.Nodes[0].Run(b.ctx, "drain")) }) })
		measure(fmt.Sprintf("draining %d hibernated sessions", moving), took.wall.Seconds(), "s").report()
		each("deleting a session", func(_ int, s client.Session) { check(s.Delete(b.ctx, true)) })
	})
}
