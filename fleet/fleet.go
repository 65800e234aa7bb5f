// Package fleet runs a list of tasks, each in a supervised session of its own,
// and tells the agent's failures from the machinery's.
//
//	f, err := fleet.Load("fleet.yaml")
//	results, err := f.Run(ctx, fleet.Options{Runtime: runtime.Config{Dir: "data"}})
//
// docs/fleet.md describes the file.
package fleet

import (
	"slices"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
)

// What a zero field stands for.
const (
	DefaultParallel      = 4
	DefaultTimeout       = time.Hour
	DefaultVerifyTimeout = 10 * time.Minute
)

// Limits on a Fleet.
const (
	MaxParallel = 1024
	MaxTasks    = 10_000
)

// Fleet is a list of tasks, and how to run the CLI for them.
type Fleet struct {
	CLI agent.CLI `json:",embed"`
	// Parallel is how many tasks run at once.
	Parallel int    `json:"parallel,omitzero"`
	Tasks    []Task `json:"tasks"`

	origin    origin
	simulated bool
}

// Task is one prompt for one session.
type Task struct {
	// ID names the task in results. It is unique, and safe as a file's name.
	ID     string `json:"id"`
	Prompt string `json:"prompt"`
	// Files are named to the agent, and Images are sent to it. Both are paths.
	Files    []string `json:"files,omitzero"`
	Images   []string `json:"images,omitzero"`
	Thinking string   `json:"thinking,omitzero"`
	// Spec is the session's. Run sets its Name and Profile.
	Spec agent.Spec `json:",embed"`
	// Automode repeats Prompt until the agent says that it is done. Its own Prompt
	// is not used.
	Automode *agent.Automode `json:"automode,omitzero"`
	// Timeout bounds the agent's work, with its start and any wait for a decision.
	Timeout time.Duration `json:"timeout,omitzero"`
	// Verify is a shell command that judges the workspace afterwards.
	Verify        string        `json:"verify,omitzero"`
	VerifyTimeout time.Duration `json:"verify_timeout,omitzero"`
	// Simulate is what the simulator does, as steps of agenttest.Script.
	Simulate []string `json:"simulate,omitzero"`

	origin origin
}

// Simulated returns a copy of the fleet that runs on the simulator, which takes
// each task's Simulate steps. Their commands and edits, and Verify, are real.
func (f *Fleet) Simulated() *Fleet {
	simulated := *f
	simulated.CLI, simulated.Tasks, simulated.simulated = agenttest.Simulator(), slices.Clone(f.Tasks), true
	simulated.CLI.Env, simulated.CLI.PassEnv = f.CLI.Env, f.CLI.PassEnv
	return &simulated
}
