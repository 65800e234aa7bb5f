// Package report sums up the results in a data directory, and writes them as a
// table, JSON, CSV, JUnit XML, HTML or SWE-bench predictions.
package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/fleet/stats"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/suggest"
	"github.com/drover-runtime/drover/internal/termtext"
)

// Options may be left zero.
type Options struct {
	// Prices has the price of each model. Without one, a cost is unknown.
	Prices map[string]fleet.Price
	// Baseline is the variant that the others are compared with. The default is the first.
	Baseline string
}

// Report is the statistics of a run, finished or not.
type Report struct {
	StartedAt   time.Time    `json:"started_at"`
	Simulated   bool         `json:"simulated"`
	Repeats     int          `json:"repeats"`
	Variants    []Variant    `json:"variants"`
	Comparisons []Comparison `json:"comparisons"`
	Tasks       []Task       `json:"tasks"`
	// Notes say what a reader must know before trusting the figures.
	Notes []string `json:"notes"`

	results *fleet.Results
	prices  map[string]fleet.Price
}

// Variant is the figures of one variant.
type Variant struct {
	Info fleet.VariantInfo `json:",embed"`
	// Models and CLIVersions are those that its trials ran on.
	Models      []string      `json:"models"`
	CLIVersions []string      `json:"cli_versions"`
	Summary     fleet.Summary `json:",embed"`
	// Pending counts the trials that have no result yet.
	Pending int `json:"pending"`
	// PassRate is nil if no trial was scored.
	PassRate *stats.Estimate `json:"pass_rate"`
	PassAtK  []PassAtK       `json:"pass_at_k"`
	// MedianMS and P90MS are of the scored trials.
	MedianMS int64 `json:"median_ms"`
	P90MS    int64 `json:"p90_ms"`
	// Cost is nil if it is unknown.
	Cost           *float64 `json:"cost"`
	CostLowerBound bool     `json:"cost_lower_bound,omitzero"`

	durations []int64
}

// PassAtK is a mean over the tasks that have K scored trials.
type PassAtK struct {
	K     int     `json:"k"`
	Rate  float64 `json:"rate"`
	Tasks int     `json:"tasks"`
}

// Comparison is over the tasks that were scored under both variants.
type Comparison struct {
	Variant  string           `json:"variant"`
	Baseline string           `json:"baseline"`
	Result   stats.Comparison `json:",embed"`
}

// Task is how one task fared.
type Task struct {
	ID     string `json:"id"`
	Commit string `json:"commit,omitzero"`
	// Outcomes has, for each variant in order, that of each repeat; or "" if it has not run.
	Outcomes [][]fleet.Outcome `json:"outcomes"`
}

func (t Task) score(variant int) (score stats.Score) {
	for _, outcome := range t.Outcomes[variant] {
		if outcome.Scored() {
			score.Trials++
		}
		if outcome == fleet.OutcomeCompleted {
			score.Passed++
		}
	}
	return score
}

// Open reads the results in a data directory.
func Open(dir string, options Options) (*Report, error) {
	results, err := fleet.OpenResults(dir)
	if err != nil {
		return nil, err
	}
	r := &Report{StartedAt: results.StartedAt, Simulated: results.Simulated, Repeats: results.Repeats, results: results, prices: options.Prices}
	for _, info := range results.Variants {
		r.Variants = append(r.Variants, Variant{Info: info})
	}
	baseline, err := r.find(cmp.Or(options.Baseline, r.Variants[0].Info.Name))
	if err != nil {
		return nil, err
	}
	for _, info := range results.Tasks {
		r.Tasks = append(r.Tasks, Task{info.ID, info.Commit, make([][]fleet.Outcome, len(r.Variants))})
	}
	seen := 0
	for result, err := range results.All() {
		if err != nil {
			return nil, err
		}
		task, variant := &r.Tasks[seen/r.Repeats/len(r.Variants)], seen/r.Repeats%len(r.Variants)
		task.Outcomes[variant], seen = append(task.Outcomes[variant], result.Outcome), seen+1
		r.Variants[variant].add(result, r.cost(result))
	}
	for i := range r.Variants {
		r.estimate(i)
		r.compare(i, baseline)
	}
	r.annotate()
	return r, nil
}

func (r *Report) find(variant string) (int, error) {
	var names []string
	for _, v := range r.Variants {
		names = append(names, v.Info.Name)
	}
	if i := slices.Index(names, variant); i >= 0 {
		return i, nil
	}
	return 0, agent.Errorf(agent.ErrInvalid, "there is no variant %.100q%s", variant, cmp.Or(suggest.Hint(variant, names), fmt.Sprintf("; the run has %q", names)))
}

// cost is nil without a price, or without tokens to apply it to.
func (r *Report) cost(result fleet.Result) *float64 {
	price, priced := r.prices[result.Model]
	if tokens := result.Tokens; !priced || !tokens.Known() || tokens.Total > 0 && tokens.Input+tokens.Output == 0 {
		return nil
	}
	return new(price.Of(result.Tokens))
}

func include(set []string, item string) []string {
	if item == "" || slices.Contains(set, item) {
		return set
	}
	return append(set, item)
}

func (v *Variant) add(result fleet.Result, cost *float64) {
	if result.Outcome == "" {
		v.Pending++
		return
	}
	v.Summary.Add(result)
	v.Models, v.CLIVersions = include(v.Models, result.Model), include(v.CLIVersions, result.CLIVersion)
	if result.Outcome.Scored() {
		v.durations = append(v.durations, result.Duration.Milliseconds())
	}
	if cost != nil {
		v.Cost = new(*cmp.Or(v.Cost, new(0.0)) + *cost)
	}
	v.CostLowerBound = v.CostLowerBound || result.Tokens.Incomplete || cost == nil && result.Tokens.Total > 0
}

func (r *Report) estimate(variant int) {
	v := &r.Variants[variant]
	v.CostLowerBound = v.CostLowerBound && v.Cost != nil
	var scores []stats.Score
	for _, task := range r.Tasks {
		if score := task.score(variant); score.Trials > 0 {
			scores = append(scores, score)
		}
	}
	if scores == nil {
		return
	}
	v.PassRate = new(stats.PassRate(scores))
	for _, k := range r.ks() {
		if rate, tasks := stats.PassAtK(scores, k); tasks > 0 {
			v.PassAtK = append(v.PassAtK, PassAtK{k, rate, tasks})
		}
	}
	slices.Sort(v.durations)
	n := len(v.durations)
	v.MedianMS, v.P90MS = (v.durations[(n-1)/2]+v.durations[n/2])/2, v.durations[(n*9+9)/10-1]
}

// ks are those that pass@k is given for.
func (r *Report) ks() []int {
	return append(slices.DeleteFunc([]int{1, 2, 3, 5, 10, 100}, func(k int) bool { return k >= r.Repeats }), r.Repeats)
}

func (r *Report) compare(variant, baseline int) {
	var pairs []stats.Pair
	for _, task := range r.Tasks {
		if pair := (stats.Pair{Baseline: task.score(baseline), Other: task.score(variant)}); pair.Baseline.Trials > 0 && pair.Other.Trials > 0 {
			pairs = append(pairs, pair)
		}
	}
	if variant != baseline && pairs != nil {
		r.Comparisons = append(r.Comparisons, Comparison{r.Variants[variant].Info.Name, r.Variants[baseline].Info.Name, stats.Compare(pairs)})
	}
}

func (r *Report) annotate() {
	var unscored, pending, unverified int
	var versions, unpriced []string
	for _, v := range r.Variants {
		unscored, pending = unscored+v.Summary.Outcomes[fleet.OutcomeError], pending+v.Pending+v.Summary.Outcomes[fleet.OutcomeCancelled]
		if len(v.CLIVersions) > 1 {
			versions = append(versions, v.Info.Name)
		}
		for _, model := range v.Models {
			if _, priced := r.prices[model]; !priced && r.prices != nil {
				unpriced = include(unpriced, model)
			}
		}
	}
	for _, task := range r.results.Tasks {
		if !task.Verified {
			unverified++
		}
	}
	note := func(applies bool, format string, args ...any) {
		if applies {
			r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
		}
	}
	note(r.Simulated, "A simulator stood in for the CLI and the model, so these figures say nothing about any model.")
	note(pending > 0, "The run is unfinished, with %d of %d trials still to run.", pending, r.trials())
	note(unscored > 0, "Errors, which the rates leave out, ended %d of %d trials. Run them again with --rerun-errors.", unscored, r.trials())
	note(unverified > 0, "With no verifier, %d of %d tasks pass whenever the agent finishes.", unverified, len(r.Tasks))
	note(versions != nil, "The CLI's version changed between the trials of %q.", versions)
	note(unpriced != nil, "There is no price for %q.", unpriced)
}

func (r *Report) trials() int { return len(r.Tasks) * len(r.Variants) * r.Repeats }

// each visits the trials that have a result.
func (r *Report) each(visit func(fleet.Result) error) error {
	for result, err := range r.results.All() {
		if err == nil && result.Outcome != "" {
			err = visit(result)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// WriteJSON writes the report as one object.
func (r *Report) WriteJSON(w io.Writer) error { return writeLine(w, r) }

func writeLine(w io.Writer, value any) error {
	text, err := codec.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintln(w, termtext.JSON(text))
	}
	return err
}
