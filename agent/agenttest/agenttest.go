// Package agenttest lets programs that embed Drover be tested with no account
// and no model. It has a simulator of the Autohand CLI, which is a real
// subprocess with the real one's traps, and a scripted model, which drives
// either of them.
//
// Both follow a script that is part of the prompt; see Script.
package agenttest

import (
	"os"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest/internal/script"
	"github.com/drover-runtime/drover/agent/agenttest/internal/simulator"
	"github.com/drover-runtime/drover/internal/reexec"
)

const helper = "simulator"

func init() { reexec.Handle(helper, simulator.Main) }

// Quirk makes every start of the simulator misbehave in one way.
type Quirk string

// The quirks.
const (
	CrashAtStart  Quirk = "crash-at-start" // it exits before it is ready
	NeverReady    Quirk = "never-ready"    // it sends no greeting
	AttachOther   Quirk = "attach-other"   // an attach reports another session
	AttachShort   Quirk = "attach-short"   // an attach reports too few messages
	IgnoreExit    Quirk = "ignore-exit"    // it ignores the end of input, and SIGTERM
	LosePrompt    Quirk = "lose-prompt"    // in a new home, it dies before saving the first prompt
	OldYolo       Quirk = "old-yolo"       // it knows only the older name of the yolo method
	ShortPatience Quirk = "short-patience" // it gives up on a request in 1 s, not 30 s or an hour
)

// Simulator returns a CLI that is the running program itself, acting as a
// simulator with a built-in scripted model.
func Simulator(quirks ...Quirk) agent.CLI {
	self, _ := os.Executable() // without it, the start reports that there is no CLI
	cli := agent.CLI{Path: self, Args: reexec.Args(helper), ConfigJSON: []byte(`{"auth": {"token": "simulated-token"}}`)}
	for _, quirk := range quirks {
		cli.Args = append(cli.Args, "--quirk="+string(quirk))
	}
	return cli
}

// Script returns lines to append to a prompt. The model takes the steps in
// order, across turns and restarts, and then answers "Done.". The steps are in
// docs/testing.md; the usual ones are:
//
//	run COMMAND
//	read PATH
//	write PATH CONTENT
//	call TOOL {JSON arguments}
//	say ANSWER
//	crash
func Script(steps ...string) string {
	var text strings.Builder
	for _, step := range steps {
		text.WriteString("\n" + script.Prefix + step)
	}
	return text.String()
}

// CheckScript reports a step that the scripted model does not have.
func CheckScript(steps ...string) error { return script.Check(Script(steps...)) }
