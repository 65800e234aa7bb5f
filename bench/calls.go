package main

import (
	"io"
	"time"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/runtime"
)

func callLatency(b *bench) {
	rt := b.open(runtime.Config{})
	defer rt.Close()
	s, c := must(rt.Start(b.ctx, agent.Spec{})), b.startBare(agenttest.Simulator())
	defer c.kill()
	c.call("getState", nil)
	c.readUntil(`"result"`, func([]byte) {})
	conn := jsonrpc2.NewConn(b.ctx, jsonrpc2.NewPlainObjectStream(struct {
		io.Reader
		io.WriteCloser
	}{c.out, c.in}), nil)
	var ours, direct samples
	for range b.size(5000, 500) {
		began := time.Now()
		must(s.Inspect().Raw(b.ctx, "getState", nil))
		ours.add(time.Since(began))
		var state struct{ Status string }
		began = time.Now()
		check(conn.Call(b.ctx, "autohand.getState", struct{}{}, &state))
		direct.add(time.Since(began))
	}
	measure("a call through the mailbox, p50", 1000*ours.median(), "µs").beside("a bare jsonrpc2 call", 1000*direct.median()).report()
}
