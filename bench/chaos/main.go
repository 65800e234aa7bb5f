// Command chaos kills the processes of a host at work, which are CLIs, keepers
// and the host itself, and then checks Drover's promises from outside. The CLIs
// are simulators. docs/testing.md describes the checks.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/drover-runtime/drover/supervisor"
)

// plan is what a run does.
type plan struct {
	seed                                       uint64
	sessions, cliKills, keeperKills, hostKills int
	// soak, if set, is how long to go on killing CLIs and keepers under one host.
	soak time.Duration
	// workers visit sessions, and each rests for pause between two visits.
	workers int
	pause   time.Duration
	defect  defect
	// program is the host's, by default this one. If it was built with failpoints,
	// one host after another can be made to die at them, in place of hostKills.
	program    string
	failpoints []string
}

func main() {
	serveIfHost()
	var p plan
	flag.Uint64Var(&p.seed, "seed", rand.Uint64N(1e9), "decides prompts, decisions and victims, but not how processes interleave")
	flag.IntVar(&p.sessions, "sessions", 20, "simulated sessions")
	flag.IntVar(&p.cliKills, "cli-kills", 200, "CLIs to kill")
	flag.IntVar(&p.keeperKills, "keeper-kills", 20, "keepers to kill")
	flag.IntVar(&p.hostKills, "host-kills", 10, "hosts to kill")
	flag.IntVar(&p.workers, "workers", 8, "sessions that are being disturbed at once")
	flag.DurationVar(&p.pause, "pause", 0, "each worker's rest between two sessions")
	flag.DurationVar(&p.soak, "soak", 0, "keep one host at work for this `long`, and check that it does not grow")
	flag.Parse()
	if flag.NArg() > 0 || min(p.sessions, p.workers, p.cliKills) < 1 || min(p.keeperKills, p.hostKills) < 0 || min(p.soak, p.pause) < 0 {
		fmt.Fprintln(os.Stderr, "chaos: it takes flags only; none may be negative, and -sessions, -workers and -cli-kills are at least 1")
		os.Exit(2)
	}
	if err := runAndReport(p, os.Stdout); err != nil {
		fmt.Fprintf(os.Stderr, "chaos: seed %d: %v\n", p.seed, err)
		os.Exit(1)
	}
}

func runAndReport(p plan, out io.Writer) error {
	if !supervisor.CanKeep {
		return errors.New("it needs Linux")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	root, err := os.MkdirTemp("", "drover-chaos-")
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "seed %d, in %s\n", p.seed, root)
	found, err := run(ctx, p, root, out)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, found.summary())
	breaches := found.check()
	const shown = 40
	for _, b := range breaches[:min(len(breaches), shown)] {
		fmt.Fprintln(out, b)
	}
	if len(breaches) > 0 {
		return fmt.Errorf("%d breaches; the data is kept in %s", len(breaches), root)
	}
	if p.soak > 0 {
		if err := judgeGrowth(found.samples, out); err != nil {
			return err
		}
	}
	fmt.Fprintln(out, "every promise that was checked held")
	return os.RemoveAll(root)
}
