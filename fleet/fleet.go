// Package fleet runs tasks under variants, each trial in a supervised session of
// its own. It tells the agent's failures from the machinery's, and keeps results
// in the data directory, so that a run can be resumed.
//
//	f, err := fleet.Load("fleet.yaml")
//	results, err := f.Run(ctx, fleet.Options{Runtime: runtime.Config{Dir: "data"}})
//
// docs/fleet.md describes the file, and docs/harness.md trials and results.
package fleet

import (
	"slices"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/runtime"
)

// What a zero field stands for.
const (
	DefaultParallel      = 4
	DefaultTimeout       = time.Hour
	DefaultSetupTimeout  = 30 * time.Minute
	DefaultVerifyTimeout = 10 * time.Minute
	DefaultRetries       = 2
	DefaultRetryDelay    = time.Second
)

// Limits on a Fleet.
const (
	MaxParallel = 1024
	MaxTasks    = 10_000
	MaxVariants = 64
	MaxTrials   = 1_000_000
	MaxRetries  = 100
)

// Fleet is a list of tasks, and how to run the CLI for them.
type Fleet struct {
	CLI agent.CLI `json:",embed"`
	// Profile takes the place of CLI on a Server, and names one of its profiles.
	Profile string `json:"profile,omitzero"`
	// Confinement adds to that of Options.Runtime.
	Confinement runtime.Confinement `json:"confinement,omitzero"`
	// Parallel is how many trials run at once.
	Parallel int    `json:"parallel,omitzero"`
	Tasks    []Task `json:"tasks"`
	// Each task has Repeats trials under each of the Variants.
	Variants []Variant `json:"variants,omitzero"`
	Repeats  int       `json:"repeats,omitzero"`
	// TokenBudget is how many tokens may be on record, earlier runs included,
	// before no more trials start.
	TokenBudget int64 `json:"token_budget,omitzero"`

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
	// Spec is the session's. Run sets its Name and Profile. A Revision without
	// a worktree gives a copy of that commit alone.
	Spec agent.Spec `json:",embed"`
	// Automode repeats Prompt until the agent says that it is done. Its own Prompt
	// is not used.
	Automode *agent.Automode `json:"automode,omitzero"`
	// Timeout bounds the agent's work, with any wait for a decision.
	Timeout time.Duration `json:"timeout,omitzero"`
	// Setup is a shell command that readies the workspace. It can read SetupDir.
	Setup        string        `json:"setup,omitzero"`
	SetupDir     string        `json:"setup_dir,omitzero"`
	SetupTimeout time.Duration `json:"setup_timeout,omitzero"`
	// Verify is one that judges it afterwards. It can read VerifyDir, and the agent cannot.
	Verify        string        `json:"verify,omitzero"`
	VerifyDir     string        `json:"verify_dir,omitzero"`
	VerifyTimeout time.Duration `json:"verify_timeout,omitzero"`
	// Data reaches both commands as TASK_NAME variables, but only Verify gets the Hidden names.
	Data   map[string]string `json:"data,omitzero"`
	Hidden []string          `json:"hidden,omitzero"`
	// Retries bounds the attempts that follow a fault; negative means none. The
	// first waits RetryDelay, which then doubles.
	Retries    int           `json:"retries,omitzero"`
	RetryDelay time.Duration `json:"retry_delay,omitzero"`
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
