package report

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html/template"
	"io"
	"strings"

	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/fleet/stats"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/termtext"
)

var (
	//go:embed page.html
	pageText string
	//go:embed page.css
	pageStyle string
)

// The page shares pageBytes among its trials, and gives no part of one more than partBytes.
const (
	pageBytes    = 16 << 20
	partBytes    = 256 << 10
	minPartBytes = 1 << 10
)

// page is what the template is given.
type page struct {
	*Report
	Scope, Policy             string
	Style                     template.CSS
	Rates, Differences, Usage table
	RateChart, GainChart      chart
	Mixes                     []mix
}

// chart is estimates along one axis. Places on it are percentages.
type chart struct {
	Ticks []string
	Rows  []chartRow
	// Signed means that the axis has zero in its middle.
	Signed bool
}

type chartRow struct{ Label, Figure, Interval, At, Low, High string }

func place(share float64) string { return fmt.Sprintf("%.2f%%", 100*share) }

func (c *chart) add(label string, e stats.Estimate, format func(float64) string) {
	at := place
	if c.Signed {
		at = func(value float64) string { return place((value + 1) / 2) }
	}
	c.Rows = append(c.Rows, chartRow{label, format(e.Value), span(e, format), at(e.Value), at(e.Low), at(e.High)})
}

// mix is a variant's trials by outcome, as one bar.
type mix struct {
	Label string
	Parts []mixPart
}

type mixPart struct {
	Outcome  fleet.Outcome
	Count    int
	X, Width string
}

// trialView is one trial with its excerpts.
type trialView struct {
	fleet.Result
	Facts                     string
	Reason, SetupLog, Verdict string
	Transcript, Patch         []entry
}

func (r *Report) view(result fleet.Result) trialView {
	limit := min(max(pageBytes/r.trials(), minPartBytes), partBytes)
	facts := []string{duration(result.Duration), tokens(result.Tokens) + " tokens"}
	for i, n := range []int{result.Restarts, result.Attempts - 1, result.Denied} {
		if n > 0 {
			facts = append(facts, fmt.Sprintf([]string{"restarted %d×", "retried %d×", "%d denied"}[i], n))
		}
	}
	view := trialView{
		Result: result, Facts: strings.Join(facts, " · "), Reason: clip(errorText(result), limit),
		SetupLog: excerpt(result, fleet.SetupFile, limit/4), Verdict: excerpt(result, fleet.VerifyFile, limit),
		Transcript: transcript(result, limit), Patch: patchLines(excerpt(result, fleet.PatchFile, limit)),
	}
	if view.Verdict != "" && result.Outcome == fleet.OutcomeFailed { // the rest is the log's end again
		view.Reason, _, _ = strings.Cut(view.Reason, "\n")
	}
	return view
}

func (r *Report) page() page {
	digest := sha256.Sum256([]byte(pageStyle))
	p := page{
		Report: r, Scope: r.scope(), Style: template.CSS(pageStyle),
		Policy: "default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'",
		Rates:  r.ratesTable(), Differences: r.comparisonsTable(), Usage: r.usageTable(),
		RateChart: chart{Ticks: strings.Fields("0% 25% 50% 75% 100%")}, GainChart: chart{Ticks: strings.Fields("−100 −50 0 +50 +100"), Signed: true},
	}
	for _, v := range r.Variants {
		if v.PassRate != nil {
			p.RateChart.add(v.Info.Name, *v.PassRate, percent)
		}
		bar, x := mix{Label: v.Info.Name}, 0.0
		for _, outcome := range []fleet.Outcome{fleet.OutcomeCompleted, fleet.OutcomeFailed, fleet.OutcomeTimeout, fleet.OutcomeError} {
			if n := v.Summary.Outcomes[outcome]; n > 0 {
				width := float64(n) / float64(len(r.Tasks)*r.Repeats)
				bar.Parts, x = append(bar.Parts, mixPart{outcome, n, place(x), place(width)}), x+width
			}
		}
		p.Mixes = append(p.Mixes, bar)
	}
	for _, c := range r.Comparisons {
		p.GainChart.add(c.Variant, c.Result.Difference, points)
	}
	return p
}

var pageFunctions = template.FuncMap{
	"class":  func(outcome fleet.Outcome) fleet.Outcome { return cmp.Or(outcome, fleet.OutcomeCancelled) },
	"line":   termtext.Line,
	"repeat": func(index int) int { return index + 1 },
	"settings": func(info fleet.VariantInfo) (string, error) {
		var text bytes.Buffer
		err := json.Indent(&text, codec.MustMarshal(info), "", "  ")
		return clip(text.String(), partBytes), err
	},
}

// WriteHTML writes one page that runs no script and loads nothing.
func (r *Report) WriteHTML(w io.Writer) error {
	parts, err := template.New("").Funcs(pageFunctions).Parse(pageText)
	if err != nil {
		return err
	}
	p := r.page()
	if err := parts.ExecuteTemplate(w, "top", p); err != nil {
		return err
	}
	if err := r.each(func(result fleet.Result) error { return parts.ExecuteTemplate(w, "trial", r.view(result)) }); err != nil {
		return err
	}
	return parts.ExecuteTemplate(w, "bottom", p)
}
