package console_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/server/api"
)

// startBrowser starts headless Chromium until the test ends, or skips the test.
func startBrowser(t *testing.T) context.Context {
	if testing.Short() {
		t.Skip("it starts a browser")
	}
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("install chromium to test the console in a browser")
	}
	allocator, release := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 900), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))...)
	t.Cleanup(release)
	browser, _ := chromedp.NewContext(allocator)
	t.Cleanup(func() { _ = chromedp.Cancel(browser) }) // release kills one that is slow to close
	require.NoError(t, chromedp.Do(browser))
	return browser
}

// tab is a person at a site. Its test fails if the page throws, or breaks its
// content security policy.
type tab struct {
	*site
	browser context.Context
}

func (s *site) open(browser context.Context) tab {
	t := s.T
	ctx, closeTab := chromedp.NewContext(browser, chromedp.WithNewWindow(true)) // a hidden tab follows no events
	require.NoError(t, chromedp.Do(ctx))
	messages := chromedp.Console(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for message, err := range messages {
			if err == nil && (message.Type == chromedp.ConsoleException || message.Type == "error" && !strings.Contains(message.Text, "Failed to load resource")) {
				t.Errorf("the page logged: %s", message.Text)
			}
		}
	})
	bounded, cancel := context.WithTimeout(ctx, time.Minute)
	t.Cleanup(func() {
		if t.Failed() {
			text, _ := chromedp.Run(ctx, chromedp.Evaluate[string]("document.body.innerText"))
			t.Logf("the page shows:\n%.3000s", text)
		}
		cancel()
		closeTab()
		reading.Wait()
	})
	return tab{s, bounded}
}

func eval[T any](b tab, script string, args ...any) T {
	b.T.Helper()
	for i, arg := range args {
		args[i] = codec.MustMarshal(arg)
	}
	script = fmt.Sprintf(script, args...)
	value, err := chromedp.Run(b.browser, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	require.NoError(b.T, err, script)
	return value
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.T.Helper()
	require.NoError(b.T, chromedp.Do(b.browser, steps...))
}

func (b tab) signIn(role api.Role) {
	b.do(chromedp.Navigate(b.link(role)))
	b.see("h1", "Fleet")
}

func (b tab) visit(route string) { eval[string](b, "location.hash = %s", "#/"+route) }

const (
	// find is the first element that fits a selector, holds a text and is not disabled.
	find = `[...document.querySelectorAll(%s)].find((e) => e.textContent.includes(%s) && !e.disabled)`
	// poll resolves to its function's first true value.
	poll = `new Promise((resolve) => { const look = () => { const v = (%s); v ? resolve(v) : setTimeout(look, 10); }; look(); })`
)

// await waits until an expression is true in the page.
func (b tab) await(expression string, args ...any) {
	b.T.Helper()
	eval[bool](b, fmt.Sprintf(poll, "Boolean("+expression+")"), args...)
}

func (b tab) see(selector, text string)  { b.T.Helper(); b.await(find, selector, text) }
func (b tab) miss(selector, text string) { b.T.Helper(); b.await("!"+find, selector, text) }

func (b tab) click(selector, text string) {
	b.T.Helper()
	eval[bool](b, fmt.Sprintf(poll, find)+".then((e) => { e.focus(); e.click(); return true; })", selector, text)
}

func (b tab) press(keys string) { b.T.Helper(); b.do(chromedp.KeyEvent(keys)) }

func (b tab) fill(selector, value string) {
	b.T.Helper()
	eval[bool](b, fmt.Sprintf(poll, find)+`.then((e) => {
		e.focus();
		e.value = %s;
		return ['input', 'change'].every((name) => e.dispatchEvent(new Event(name, { bubbles: true })));
	})`, selector, "", value)
}

func (b tab) texts(selector string) []string {
	b.T.Helper()
	return eval[[]string](b, "[...document.querySelectorAll(%s)].map((e) => e.textContent.trim())", selector)
}

// downloaded returns the file that a button saves.
func (b tab) downloaded(button string) string {
	b.T.Helper()
	eval[bool](b, `window.saved = null; URL.createObjectURL = (blob) => { saved = blob; return ''; }; HTMLAnchorElement.prototype.click = () => {}; true`)
	b.click("button", button)
	return eval[string](b, fmt.Sprintf(poll, "saved")+".then((blob) => blob.text())")
}

// checkLayout looks for controls with no name, and for overflow on a phone.
func (b tab) checkLayout() {
	b.T.Helper()
	b.do(chromedp.EmulateViewport(360, 740))
	assert.Empty(b.T, eval[[]string](b, `[...document.querySelectorAll('a, button, input, select, textarea')]
		.filter((e) => !(e.ariaLabel || e.labels?.length || e.matches('a, button') && e.textContent.trim())).map((e) => e.outerHTML)`))
	assert.LessOrEqual(b.T, eval[int](b, "document.documentElement.scrollWidth"), 360)
	b.do(chromedp.EmulateViewport(1280, 900))
}
