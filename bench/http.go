package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
	"github.com/drover-runtime/drover/server/tokens"
)

// overHTTP serves a runtime on loopback, to a client in this same process.
func (b *bench) overHTTP(rt *runtime.Runtime, transport http.RoundTripper, use func(*client.Client)) {
	keyring := tokens.InDir(b.folder())
	token := must(keyring.Create(b.ctx, runtime.DefaultTenant, api.NewToken{Role: api.Operator}))
	handler := must(server.New(server.Config{Runtime: rt, Tokens: keyring}))
	web := httptest.NewServer(handler)
	defer web.Close()
	defer handler.Close()
	// No reconnection, which would hide a stream that broke.
	use(must(client.New(client.Config{URL: web.URL, Token: token.Secret, HTTP: &http.Client{Transport: transport}, Reconnect: -1})))
}

func (b *bench) send(s client.Session, steps ...string) client.Turn {
	return s.Turn(must(s.Send(b.ctx, agent.Prompt{Text: "Go on." + agenttest.Script(steps...)})).ID)
}

// readTurn decodes every event up to the end of a turn, and checks that none is missing.
func readTurn(events runtime.Events, deltas int) {
	var seen order
	for event, err := range events {
		switch payload := must(event, err).Payload().(type) {
		case agent.MessageDelta:
			seen.see(payload.Delta)
		case agent.TurnFinished:
			expect(seen.next == deltas, "%d of %d events arrived", seen.next, deltas)
			return
		}
	}
	panic("the stream ended before the turn")
}

func httpBenchmarks(b *bench) {
	httpFlood(b)
	httpPrompt(b)
	httpClients(b)
}

// httpFlood is the flood benchmark's load. The Go API's runs have no server.
func httpFlood(b *bench) {
	count := b.size(500_000, 100_000)
	step := fmt.Sprint("flood ", count, " 100")
	rate := func(follow func() runtime.Events) float64 {
		return float64(count) / timed(func() { readTurn(follow(), count) }).wall.Seconds()
	}
	var remote, local samples
	for range b.size(5, 1) {
		rt := b.open(runtime.Config{})
		s := must(rt.Start(b.ctx, agent.Spec{}))
		local = append(local, rate(func() runtime.Events { return b.prompt(s, step).Events(b.ctx) }))
		check(rt.Close())

		rt = b.open(runtime.Config{})
		b.overHTTP(rt, http.DefaultTransport, func(c *client.Client) {
			s := c.Session(must(c.Start(b.ctx, api.NewSession{})).ID)
			remote = append(remote, rate(func() runtime.Events { return b.send(s, step).Events(b.ctx, client.Stream{}) }))
		})
		check(rt.Close())
	}
	measure("flood over HTTP: events delivered", remote.median(), "a second").beside("the Go API", local.median()).atLeast(0.5).report()
}

// httpPrompt times a prompt until it is acknowledged, which is when it is on disk.
func httpPrompt(b *bench) {
	rt := b.open(runtime.Config{})
	defer rt.Close()
	s := must(rt.Start(b.ctx, agent.Spec{}))
	var remote, local samples
	acknowledge := func(times *samples, send func()) {
		times.add(timed(send).wall)
		must(s.Turn(agent.TurnID(len(remote) + len(local))).Wait(b.ctx))
	}
	b.overHTTP(rt, http.DefaultTransport, func(c *client.Client) {
		for range b.size(500, 50) {
			acknowledge(&local, func() { b.prompt(s) })
			acknowledge(&remote, func() { b.send(c.Session(s.ID())) })
		}
	})
	for _, p := range []int{50, 99} {
		measure(fmt.Sprintf("prompt over HTTP to acknowledgement, p%d", p), remote.percentile(p), "ms").beside("the Go API", local.percentile(p)).report()
	}
}

// counted tells when each stream has been answered.
type counted struct{ open *sync.WaitGroup }

func (c counted) RoundTrip(r *http.Request) (*http.Response, error) {
	defer c.open.Done()
	return http.DefaultTransport.RoundTrip(r)
}

// httpClients has every client connected before the first event is written.
func httpClients(b *bench) {
	const clients = 1000
	count := b.size(5000, 500)
	rt := b.open(runtime.Config{})
	defer rt.Close()
	s := must(rt.Start(b.ctx, agent.Spec{}))
	var open sync.WaitGroup
	open.Add(clients)
	began := make(chan time.Time, 1)
	go func() {
		open.Wait()
		began <- time.Now()
		b.prompt(s, fmt.Sprint("pace ", count, " 100 1000"))
	}()
	received := make([]uint64, clients)
	b.overHTTP(rt, counted{&open}, func(c *client.Client) {
		together(clients, func(i int) {
			for event, err := range c.Session(s.ID()).Events(b.ctx, client.Stream{}) {
				received[i]++
				expect(must(event, err).Seq == received[i], "client %d got event %d, not %d", i, event.Seq, received[i])
				if event.Kind == (agent.TurnFinished{}).Kind() {
					return
				}
			}
		})
	})
	took, written, delivered := time.Since(<-began), must(s.Turn(1).Info(b.ctx)).LastSeq, uint64(0)
	expect(written > uint64(count), "only %d events were written", written)
	for _, n := range received {
		delivered += n
	}
	measure(fmt.Sprintf("%d stream clients, %d events each: lost", clients, written), float64(clients*written-delivered), "events").atMost(0).report()
	measure(fmt.Sprintf("%d stream clients: events delivered", clients), float64(delivered)/took.Seconds(), "a second").report()
}
