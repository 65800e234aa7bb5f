package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/console"
	"github.com/drover-runtime/drover/server/console/sample"
	"github.com/drover-runtime/drover/server/tokens"
)

// console puts the web console in front of the API. The sample fleet waits for
// the first visit, so that a script which simulates finds only its own sessions.
func (s *service) console(ctx context.Context, handler http.Handler, keyring *tokens.Keyring) *console.Console {
	config := console.Config{API: handler, Tokens: keyring, AnyHost: s.flags.plaintext}
	if s.flags.Simulate {
		config.Opened = sync.OnceFunc(func() { go s.runSample(ctx) })
	}
	return console.New(config)
}

func (s *service) runSample(ctx context.Context) {
	tenant, err := s.rt.For(ctx, runtime.DefaultTenant)
	if err == nil {
		err = sample.Run(ctx, tenant)
	}
	if err != nil && ctx.Err() == nil {
		s.log.Warn("part of the sample fleet has stopped", "error", err)
	}
}

// invitation tells how to open the console.
func (flags serveFlags) invitation(web *console.Console, address string) string {
	// A listener on every interface has an address that no browser opens.
	address = strings.NewReplacer("//[::]:", "//localhost:", "//0.0.0.0:", "//localhost:").Replace(address)
	what := "Console"
	if flags.Simulate {
		what = "Console, with a sample fleet"
	}
	return fmt.Sprintf("%s (the link works once, for %.0f minutes):\n  %s\n", what, console.LinkLife.Minutes(), web.Link(address, runtime.DefaultTenant, api.Admin))
}
