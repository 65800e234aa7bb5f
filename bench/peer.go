package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent/agenttest"
)

// throughPeer runs an outside driver on a load. docs/performance.md has the protocol.
func (b *bench) throughPeer(l load) outcome {
	cli, dir := agenttest.Simulator(), b.folder()
	launcher := fmt.Sprintf("#!/bin/sh\nexport AUTOHAND_HOME=\"$(mktemp -d -p \"$(dirname \"$0\")\")\"\necho '%s' >\"$AUTOHAND_HOME/config.json\"\nexec \"$(dirname \"$0\")/program\" %s \"$@\"\n",
		cli.ConfigJSON, strings.Join(cli.Args, " "))
	check(os.Symlink(cli.Path, dir+"/program"))
	check(os.WriteFile(dir+"/cli", []byte(launcher), 0o700))
	command := exec.CommandContext(b.ctx, "/bin/sh", "-c", b.peer)
	command.Stderr, command.Stdin = os.Stderr, bytes.NewReader(must(json.Marshal(map[string]any{
		"cli": dir + "/cli", "workspace": b.folder(), "sessions": l.sessions, "prompt": l.prompt(), "paced": l.rate > 0,
	})))
	var report struct {
		CPU       time.Duration `json:"cpu_ns"`
		Wall      time.Duration `json:"wall_ns"`
		Delivered int           `json:"delivered"`
		Ordered   bool          `json:"ordered"`
		P99       float64       `json:"p99_ms"`
	}
	check(json.Unmarshal(must(command.Output()), &report))
	expect(report.Ordered && report.Delivered > 0, "the peer's events came out of order, or not at all")
	return outcome{cost: cost{report.Wall, report.CPU}, delivered: report.Delivered, delays: samples{report.P99}}
}
