package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path"
	"slices"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/redact"
	"github.com/drover-runtime/drover/internal/suggest"
)

// Standing is what a run will do about a trial.
type Standing string

// The standings.
const (
	StandingNew      Standing = "new"      // it has no result
	StandingChanged  Standing = "changed"  // its task or variant differs from the last run's
	StandingAgain    Standing = "again"    // it was cancelled, or is an error to be run again
	StandingFinished Standing = "finished" // it will not run
)

// Planned is one trial of a Plan.
type Planned struct {
	Trial    `json:",embed"`
	Standing Standing `json:"standing"`
	// Fingerprint changes with whatever could change the result.
	Fingerprint string `json:"fingerprint"`
	Commit      string `json:"commit,omitzero"`
	Prompt      string `json:"prompt"`
}

// Plan is the trials that a run covers.
type Plan struct {
	// Counts has the number of trials of each standing.
	Counts map[Standing]int
	// Spent is the tokens on record for the whole fleet.
	Spent agent.Tokens
	// Parallel is how many trials run at once. A run lowers it to a Server's quota.
	Parallel int

	fleet    *Fleet
	manifest Manifest
	secrets  *redact.Redactor
	cells    []cell
	steps    []step
}

// cell is a task under a variant.
type cell struct {
	task                *Task
	variant             *Variant
	commit, fingerprint string
	selected, changed   bool
}

// step is a trial, kept small since there is one for each.
type step struct {
	*cell
	repeat   int
	standing Standing
}

func (s step) trial() Trial { return Trial{s.task.ID, s.variant.Name, s.repeat} }

// Trials yields the trials in the order in which they start. Repeats come last,
// so that an unfinished run has tried every task under every variant equally.
func (p *Plan) Trials() iter.Seq[Planned] {
	return func(yield func(Planned) bool) {
		for _, s := range p.steps {
			if !yield(Planned{s.trial(), s.standing, s.fingerprint, s.commit, s.task.Prompt}) {
				return
			}
		}
	}
}

// Len returns the number of trials.
func (p *Plan) Len() int { return len(p.steps) }

// due returns the cells that have a trial to run.
func (p *Plan) due() (cells []*cell) {
	seen := map[*cell]bool{}
	for _, s := range p.steps {
		if s.standing != StandingFinished && !seen[s.cell] {
			cells, seen[s.cell] = append(cells, s.cell), true
		}
	}
	return cells
}

// Plan works out what a run with these options would do. It writes nothing and
// starts no CLI, nor calls a Server. Without a data directory, every trial is new.
func (f *Fleet) Plan(ctx context.Context, options Options) (*Plan, error) {
	if err := f.validateFor(options); err != nil {
		return nil, err
	}
	p := &Plan{fleet: f, Counts: map[Standing]int{}}
	if err := p.lay(ctx, options); err != nil {
		return nil, err
	}
	return p, p.compare(options)
}

// lay makes the cells and the manifest.
func (p *Plan) lay(ctx context.Context, options Options) error {
	f, variants := p.fleet, p.fleet.variants()
	var ids, names, clis []string
	for i := range f.Tasks {
		ids = append(ids, f.Tasks[i].ID)
	}
	p.secrets = p.secrets.With(options.Runtime.Secrets...)
	for i := range variants {
		names, p.secrets = append(names, variants[i].Name), p.secrets.With(autohand.Secrets(f.cli(&variants[i]))...)
	}
	if err := errors.Join(checkPatterns("task", options.Only, ids), checkPatterns("variant", options.Variants, names)); err != nil {
		return err
	}
	p.Parallel = cmp.Or(f.Parallel, DefaultParallel)
	p.manifest = Manifest{Format: resultsFormat, Simulated: f.simulated, OnServer: options.Server != nil, Repeats: f.repeats()}
	for i := range variants {
		info, cli := f.describe(&variants[i], p.secrets, options.Server != nil)
		p.manifest.Variants, clis = append(p.manifest.Variants, info), append(clis, cli)
	}
	in := inputs{map[[2]string]string{}, map[string]string{}}
	for i := range f.Tasks {
		entry := TaskInfo{ID: ids[i], Verified: f.Tasks[i].Verify != ""}
		for j := range variants {
			c := cell{task: &f.Tasks[i], variant: &variants[j], selected: matches(options.Only, ids[i]) && matches(options.Variants, names[j])}
			task := f.under(c.variant, *c.task)
			if !f.simulated {
				task.Simulate = nil
			}
			var err error
			if c.commit, err = in.commit(ctx, task.Spec); err == nil {
				c.fingerprint, err = in.fingerprint(ctx, *task, c.commit, clis[j])
			}
			if err != nil {
				return fmt.Errorf("task %s: %w", task.ID, err)
			}
			p.cells, entry.Commit, entry.Fingerprints = append(p.cells, c), c.commit, append(entry.Fingerprints, c.fingerprint)
		}
		p.manifest.Tasks = append(p.manifest.Tasks, entry)
	}
	return nil
}

func matches(patterns []string, name string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // a malformed one matches nothing
		return matched
	})
}

func checkPatterns(noun string, patterns, names []string) error {
	for pattern := range slices.Chunk(patterns, 1) {
		if !slices.ContainsFunc(names, func(name string) bool { return matches(pattern, name) }) {
			return agent.Errorf(agent.ErrInvalid, "no %s matches %.100q%s", noun, pattern[0], suggest.Hint(pattern[0], names))
		}
	}
	return nil
}

// compare makes the steps, from what the data directory has on record.
func (p *Plan) compare(options Options) error {
	earlier := &Results{}
	if dir := options.Runtime.Dir; dir != "" {
		earlier.dir = realPath(dir)
		if found, err := OpenResults(dir); err == nil {
			earlier = found
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	before := map[Trial]string{}
	for _, task := range earlier.Tasks {
		for i, variant := range earlier.Variants {
			before[Trial{ID: task.ID, Variant: variant.Name}] = task.Fingerprints[i]
		}
	}
	for i := range p.cells {
		c := &p.cells[i]
		fingerprint := before[Trial{ID: c.task.ID, Variant: c.variant.Name}]
		c.changed = fingerprint != "" && fingerprint != c.fingerprint
	}
	p.steps, p.Spent = nil, agent.Tokens{}
	clear(p.Counts)
	for repeat := range p.fleet.repeats() {
		for i := range p.cells {
			s := step{&p.cells[i], repeat + 1, StandingFinished}
			result, err := earlier.read(s.trial(), s.fingerprint)
			switch {
			case err != nil:
				return err
			case result.Outcome == "" && s.changed:
				s.standing = StandingChanged
			case result.Outcome == "":
				s.standing = StandingNew
			case result.Outcome == OutcomeCancelled || result.Outcome == OutcomeError && options.RerunErrors:
				s.standing = StandingAgain
			}
			if p.Spent = p.Spent.Plus(result.Tokens); s.selected {
				p.steps = append(p.steps, s)
				p.Counts[s.standing]++
			}
		}
	}
	return nil
}
