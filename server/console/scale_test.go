package console_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/internal/codec"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/server/api"
)

// TestAtScale logs the figures in docs/console.md. It makes no assertion on time.
func TestAtScale(t *testing.T) {
	if os.Getenv("DROVER_MEASURE") == "" {
		t.Skip("set DROVER_MEASURE=1 to measure the console")
	}
	browser := startBrowser(t)
	t.Run("fleet", func(t *testing.T) { measureFleet(t, browser) })
	t.Run("timeline", func(t *testing.T) { measureTimeline(t, browser) })
}

func spread(ms []float64) string {
	slices.Sort(ms)
	return fmt.Sprintf("median %.1f ms, 95th percentile %.1f ms, worst %.1f ms, of %d", ms[len(ms)/2], ms[len(ms)*95/100], ms[len(ms)-1], len(ms))
}

// painted waits until a text is on the screen, and returns the page's clock.
func (b tab) painted(selector, text string) float64 {
	return eval[float64](b, fmt.Sprintf(poll, find)+
		".then(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(() => resolve(performance.now())))))", selector, text)
}

func measureFleet(t *testing.T, browser context.Context) {
	s := newSite(t)
	var creating errgroup.Group
	creating.SetLimit(200)
	dir := s.Folder()
	for i := range 100_000 {
		creating.Go(func() error {
			_, err := s.Create(s.Ctx, agent.Spec{Name: fmt.Sprintf("job-%05d", i), Workspace: dir})
			return err
		})
	}
	require.NoError(t, creating.Wait())
	b := s.open(browser)
	b.signIn(api.Viewer)
	Must(chromedp.Call(b.browser, network.SetCacheDisabled, network.SetCacheDisabledParams{CacheDisabled: true}))
	var paints, searches []float64
	for i := range 9 {
		b.do(chromedp.Reload())
		paints = append(paints, b.painted("td", "job-"))
		name, began := fmt.Sprintf("job-%05d", i), eval[float64](b, "performance.now()")
		b.fill("[type=search]", name)
		searches = append(searches, b.painted("td", name)-began)
	}
	b.see("h1", "100,000 sessions")
	t.Log("from navigation to the painted table, with no cache:", spread(paints))
	t.Log("from typing to the one match, among the oldest:", spread(searches))
}

// scroll moves up 120 pixels in each frame, and returns the times between frames.
const scroll = `(async () => {
	const scroller = document.querySelector('.scroller'), gaps = [];
	for (let last = await new Promise(requestAnimationFrame); gaps.length < 600;) {
		scroller.scrollTop -= 120;
		const now = await new Promise(requestAnimationFrame);
		gaps.push(now - last);
		last = now;
	}
	return gaps;
})()`

// measureTimeline has the worst case, in which each event is a message of its own.
func measureTimeline(t *testing.T, browser context.Context) {
	s := newSite(t)
	const events, perLine = 50_000, 1000
	session := Must(s.Start(s.Ctx, agent.Spec{Policy: unrestricted}))
	for first := 0; first < events; first += 10 * perLine {
		var steps []string
		for from := first; from < first+10*perLine; from += perLine {
			var lines []byte
			for i := from; i < from+perLine; i++ {
				params := map[string]string{"messageId": fmt.Sprint("m", i), "content": fmt.Sprintf("Step **%d** of `build` passed.", i)}
				lines = append(append(lines, codec.MustMarshal(map[string]any{"jsonrpc": "2.0", "method": "autohand.messageEnd", "params": params})...), '\n')
			}
			steps = append(steps, fmt.Sprintf("raw %q", lines))
		}
		Must(Must(session.Prompt(s.Ctx, "Go."+agenttest.Script(steps...))).Wait(s.Ctx))
	}
	b := s.open(browser)
	b.signIn(api.Viewer)
	began := time.Now()
	b.visit("sessions/" + session.ID())
	b.painted(".note", "Turn 5 completed")
	b.see(".markdown", "Step 49999 ")
	t.Logf("the whole history was there after %d ms", time.Since(began).Milliseconds())
	Must(chromedp.Call(b.browser, performance.Enable, performance.EnableParams{TimeDomain: "threadTicks"}))
	const position = "document.querySelector('.scroller').scrollTop"
	end := eval[float64](b, position)
	gaps := eval[[]float64](b, scroll)
	assert.Greater(t, end-eval[float64](b, position), 50_000.0, "pixels scrolled")
	t.Log("between frames while scrolling:", spread(gaps))
	for _, metric := range Must(chromedp.Call(b.browser, performance.GetMetrics, struct{}{})).Metrics {
		if metric.Name == "TaskDuration" {
			t.Logf("the page's CPU time in a frame: %.1f ms", 1000*metric.Value/float64(len(gaps)))
		}
	}
	drawn := len(b.texts(".entry"))
	t.Log("entries in the page:", drawn)
	assert.Less(t, drawn, 300)
	eval[int](b, position+" = 0")
	b.see(".markdown", "Step 0 ")
}
