package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

// The files that a trial may have in its Artifacts folder.
const (
	PatchFile      = "patch.diff"
	TranscriptFile = "transcript.jsonl" // an agent.Event a line, of every attempt
	SetupFile      = "setup.log"
	VerifyFile     = "verify.log"
	resultFile     = "result.json"
)

const (
	manifestFile  = "run.json"
	trialsDir     = "trials"
	resultsFormat = 1
)

// Manifest is the fleet that was last run in a data directory, without secrets.
type Manifest struct {
	Format    int           `json:"format"`
	StartedAt time.Time     `json:"started_at"`
	Simulated bool          `json:"simulated"`
	OnServer  bool          `json:"on_server,omitzero"`
	Repeats   int           `json:"repeats"`
	Variants  []VariantInfo `json:"variants"`
	Tasks     []TaskInfo    `json:"tasks"`
}

// VariantInfo is what is on record about a variant.
type VariantInfo struct {
	Name               string       `json:"name"`
	Model              string       `json:"model,omitzero"`
	Thinking           string       `json:"thinking,omitzero"`
	SystemPrompt       string       `json:"system_prompt,omitzero"`
	AppendSystemPrompt string       `json:"append_system_prompt,omitzero"`
	Policy             agent.Policy `json:"policy,omitzero"`
	Profile            string       `json:"profile,omitzero"`
	Args               []string     `json:"cli_args,omitempty"`
	// Variables are the names of those that the CLI was given.
	Variables []string `json:"variables,omitempty"`
	// Config is the CLI's.
	Config json.RawMessage `json:"cli_config,omitempty"`
}

// TaskInfo is what is on record about a task.
type TaskInfo struct {
	ID       string `json:"id"`
	Commit   string `json:"commit,omitzero"`
	Verified bool   `json:"verified"`
	// Fingerprints has one for each variant.
	Fingerprints []string `json:"fingerprints"`
}

// Results reads a data directory's results. It takes no lock, so a run may be under way.
type Results struct {
	Manifest
	dir string
}

// OpenResults reads the manifest. Without one, the error is fs.ErrNotExist.
func OpenResults(dir string) (*Results, error) {
	text, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err != nil {
		return nil, fmt.Errorf("%w data directory: it holds no results: %w", agent.ErrInvalid, err)
	}
	r := &Results{dir: realPath(dir)}
	err = codec.Unmarshal(text, &r.Manifest)
	if r.Format > resultsFormat {
		return nil, agent.Errorf(agent.ErrNewerFormat, "a later release wrote the results in %s", dir)
	}
	if err != nil || !r.sound() {
		return nil, agent.Errorf(agent.ErrDamaged, "%s is damaged; remove it and run the fleet again, which keeps the results", filepath.Join(dir, manifestFile))
	}
	return r, nil
}

func (m Manifest) sound() bool {
	return len(m.Variants) > 0 && m.Repeats > 0 && m.Repeats <= MaxTrials/max(len(m.Variants)*len(m.Tasks), 1) &&
		!slices.ContainsFunc(m.Tasks, func(t TaskInfo) bool { return len(t.Fingerprints) != len(m.Variants) || !validID.MatchString(t.ID) })
}

// All yields every trial of the manifest by task, variant and repeat. One that
// has not run has no Outcome.
func (r *Results) All() iter.Seq2[Result, error] {
	return func(yield func(Result, error) bool) {
		for _, task := range r.Tasks {
			for i, variant := range r.Variants {
				for repeat := range r.Repeats {
					if !yield(r.read(Trial{task.ID, variant.Name, repeat + 1}, task.Fingerprints[i])) {
						return
					}
				}
			}
		}
	}
}

// folder has the fingerprint in its name, so that a change to a task overwrites nothing.
func (r *Results) folder(t Trial, fingerprint string) string {
	return filepath.Join(r.dir, trialsDir, t.ID, fmt.Sprintf("%s-%d-%s", t.Variant, t.Repeat, fingerprint))
}

func (r *Results) read(t Trial, fingerprint string) (result Result, err error) {
	if r.dir == "" {
		return Result{Trial: t}, nil
	}
	folder := r.folder(t, fingerprint)
	text, err := os.ReadFile(filepath.Join(folder, resultFile))
	if errors.Is(err, fs.ErrNotExist) {
		return Result{Trial: t}, nil
	} else if err != nil {
		return result, err
	}
	if codec.Unmarshal(text, &result) != nil || !slices.Contains(Outcomes(), result.Outcome) {
		return result, agent.Errorf(agent.ErrDamaged, "the result in %s is damaged; remove that folder to run the trial again", folder)
	}
	result.Trial, result.Artifacts = t, folder
	return result, nil
}
