// Command bench measures Drover beside its baselines, and checks its targets.
// docs/performance.md describes each measure.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
)

// benchmark runs in a process of its own, so that the heap and threads of one
// do not count towards the next.
type benchmark struct {
	name string
	run  func(*bench)
}

var benchmarks = []benchmark{
	{"flood", flood},
	{"paced", paced},
	{"lone", loneEvent},
	{"shapes", floodShapes},
	{"wide", wideFlood},
	{"journal", journal},
	{"live", liveSessions},
	{"adopt", adoption},
	{"restart", restart},
	{"warm", warmStarts},
	{"call", callLatency},
	{"hibernated", hibernated},
	{"fairness", fairness},
	{"policy", policyDecision},
	{"answer", automaticAnswer},
	{"request", requestDelivery},
	{"inbox", inboxPage},
	{"http", httpBenchmarks},
	{"trials", harnessTrials},
	{"cluster-forwarding", forwarding},
	{"cluster-failover", failover},
	{"cluster-checkpoint", checkpointCost},
	{"cluster-etcd", etcdLoad},
}

func main() {
	quick := flag.Bool("quick", false, "use small loads, and take under a minute")
	asJSON := flag.Bool("json", false, "print one JSON object a line")
	only := flag.String("only", "", "run the benchmarks whose name matches this `pattern`")
	peer := flag.String("peer", "", "a shell `command` that drives another client through the same loads")
	child := flag.String("child", "", "run one `benchmark` in this process")
	profile := flag.String("cpuprofile", "", "with -child, write a CPU profile to this `file`")
	flag.Parse()
	wanted, err := regexp.Compile(*only)
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench: -only:", err)
		os.Exit(2)
	}
	status := 0
	for _, each := range benchmarks {
		switch {
		case *child == each.name:
			runHere(each, &bench{quick: *quick, peer: *peer}, *profile)
		case *child == "" && wanted.MatchString(each.name):
			if !runApart(each, *asJSON) {
				status = 1
			}
		}
	}
	os.Exit(status)
}

// runApart prints a benchmark's results, and reports whether it met its targets.
func runApart(each benchmark, asJSON bool) (met bool) {
	command := exec.CommandContext(context.Background(), must(os.Executable()), append([]string{"-child", each.name}, os.Args[1:]...)...)
	command.Stderr = os.Stderr
	lines := bufio.NewScanner(must(command.StdoutPipe()))
	check(command.Start())
	for met = true; lines.Scan(); {
		var r result
		check(json.Unmarshal(lines.Bytes(), &r))
		met = met && (r.Met == nil || *r.Met)
		if asJSON {
			fmt.Println(lines.Text())
		} else {
			fmt.Println(r)
		}
	}
	if err := command.Wait(); err != nil {
		fmt.Fprintf(os.Stderr, "bench: %s failed: %v\n", each.name, err)
		return false
	}
	return met
}
