package sample

import (
	"time"

	"github.com/drover-runtime/drover/agent"
)

// trusted lets files be edited and a few commands be run, and asks about the rest.
var trusted = agent.Policy{Yolo: "allow:read,write", AllowPatterns: []string{"sh *.sh", "wc *", "grep *", "sleep *"}, DenyPatterns: []string{"rm -rf", "sudo"}}

// The commands are real, so each touches only its own scratch folder.
var fleet = []member{{
	spec: agent.Spec{Name: "release-archive", Policy: trusted}, rest: time.Minute,
	prompt: "Write the release notes and pack them for upload.",
	steps: []string{
		`write NOTES.md # 1.4.0\n\n- Retries back off.\n- Slugs keep digits.\n`, "run tar -czf release-1.4.0.tar.gz NOTES.md",
		"say The notes are in `NOTES.md`.",
	},
}, {
	spec:   agent.Spec{Name: "retry-backoff", Policy: trusted, ReviewChanges: true},
	prompt: "Add a retry script that backs off, with a test and a note.",
	steps: []string{
		`write retry.sh delay=1\nfor attempt in 1 2 3 4; do\n  "$@" && exit 0\n  sleep "$delay"\n  delay=$((delay * 2))\ndone\nexit 1\n`,
		`write retry_test.sh sh retry.sh true || echo "a command that succeeds was retried"\n`,
		`write NOTES.md # Retries\n\nThe wait doubles after each failure.\n`,
		"say I propose three files: the script, its test and a note.",
	},
}, {
	spec: agent.Spec{Name: "clean-build", Policy: trusted}, rest: time.Minute,
	prompt: "Remove stale object files.",
	steps: []string{
		"think 1s", "run rm -rf build", `run find . -name '*.o' -mtime +7 -delete`,
		"say Policy denied `rm -rf`, so I asked to delete only object files older than a week.",
	},
}, {
	spec: agent.Spec{Name: "crash-and-recover", Policy: trusted, Recovery: agent.Recovery{Window: 20 * time.Second}}, rest: 20 * time.Second,
	prompt: "Write the migration. The simulator will die halfway through.",
	steps: []string{
		`write 001_orders.sql ALTER TABLE orders ADD COLUMN shipped_at timestamp;\n`, "think 3s", "crash", "think 1s", "run grep -c ALTER 001_orders.sql",
		`say The migration **survived the crash**:\n\n1. Drover started the simulator again.\n2. It attached the saved conversation.\n3. The turn went on where it had stopped.`,
	},
}, {
	spec: agent.Spec{Name: "slugify", Policy: trusted}, rest: 5 * time.Second,
	prompt: "Write slugify.sh and try it.",
	steps: []string{
		"think 2s", `write slugify.sh echo "${1:-Release Notes}" | tr 'A-Z ' 'a-z-'\n`, "think 2s", "run sh slugify.sh",
		`say Added the script.\n\n| Input | Output |\n|---|---|\n| Release Notes | release-notes |`,
	},
}, {
	spec: agent.Spec{Name: "log-triage", Policy: trusted}, rest: 4 * time.Second,
	prompt: "Count the errors in the log.",
	steps: []string{
		`write app.log INFO started\nERROR timeout\nERROR timeout\n`, "think 3s", "run grep -c ERROR app.log", "think 2s", "say Two errors, both timeouts.",
	},
}, {
	spec: agent.Spec{Name: "docs-automode", Policy: trusted}, rest: 2 * time.Minute, iterations: 12,
	prompt: "Improve the guide, a little in each iteration.",
	steps: []string{
		"think 4s", `write GUIDE.md # Guide\n\nInstall it, then run it.\n`, "think 3s", "run wc -w GUIDE.md", "say The guide is drafted; more is to come.",
	},
}, {
	spec:   agent.Spec{Name: "out-of-restarts", Recovery: agent.Recovery{MaxRestarts: 2}},
	prompt: "Crash more often than the restart budget allows.",
	steps:  []string{"crash", "crash", "crash", "say Revived, and done."},
}}
