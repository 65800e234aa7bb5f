package report_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"html"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/fleet/report"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

func TestMain(m *testing.M) { Main(m) }

const hostile = "=cmd|'/c calc'!A1;@SUM(1) </pre><script>alert(1)</script><img src=x> ]]> & \x1b[2J\x01\uFFFE\u202E"

func run(t *testing.T, f *fleet.Fleet, options fleet.Options) string {
	options.Runtime = runtime.Config{Dir: t.TempDir()}
	Must(f.Simulated().Stream(t.Context(), options))
	return options.Runtime.Dir
}

func written(t *testing.T, write func(io.Writer) error) string {
	var text strings.Builder
	require.NoError(t, write(&text))
	return text.String()
}

func TestFigures(t *testing.T) {
	t.Parallel()
	files := t.TempDir()
	Write(files, "prices.yaml", "m: {input: 2.5, output: 10}", "fleet.yaml", `
repeats: 2
variants: [{name: old, model: m}, {name: new, model: unpriced}]
defaults: {prompt: Work, retries: 0, policy: {allow: [write]}}
tasks:
  - {id: some, verify: test $TRIAL_VARIANT$TRIAL_REPEAT != old1, simulate: [write a.txt hi]}
  - {id: none, verify: test $TRIAL_VARIANT = new}
  - {id: crashes, verify: "true", simulate: [crash], recovery: {max_restarts: 0}}
  - {id: skipped}`)
	dir := run(t, Must(fleet.Load(filepath.Join(files, "fleet.yaml"))), fleet.Options{Only: []string{"some", "none", "crashes"}})
	r := Must(report.Open(dir, report.Options{Prices: Must(fleet.LoadPrices(filepath.Join(files, "prices.yaml")))}))
	old := r.Variants[0]
	assert.InDelta(t, (0.5+0)/2, old.PassRate.Value, 1e-12, "errors are left out")
	assert.Equal(t, []report.PassAtK{{K: 1, Rate: 0.25, Tasks: 2}, {K: 2, Rate: 0.5, Tasks: 2}}, old.PassAtK)
	assert.InDelta(t, 6*(100*2.5+20*10)/1e6, *old.Cost, 1e-12, "six replies")
	assert.True(t, old.CostLowerBound)
	assert.Nil(t, r.Variants[1].Cost)
	assert.InDelta(t, 0.75, r.Comparisons[0].Result.Difference.Value, 1e-12)
	assert.InDelta(t, -0.75, Must(report.Open(dir, report.Options{Baseline: "new"})).Comparisons[0].Result.Difference.Value, 1e-12)

	table := written(t, r.WriteTable)
	for _, want := range []string{`old +25.0% .* 50.0% +1 +3 +0 +2 +2`, `≥ 720 +≥ 0.0027`, "A simulator stood in", "4 of 16 trials still to run", `no price for \["unpriced"\]`} {
		assert.Regexp(t, want, table)
	}
	assert.Contains(t, written(t, r.WriteJSON), `"cost":null`)
	assert.Regexp(t, `\ncrashes,old,1,error,\d+,,,,true,,`, written(t, r.WriteCSV), "unknown stays unknown")
	assert.Contains(t, written(t, r.WriteJUnit), `tests="16" failures="3" errors="4" skipped="4"`)

	assert.ErrorIs(t, r.WritePredictions(io.Discard, "", 1), agent.ErrInvalid)
	assert.Regexp(t, `^\{"instance_id":"some","model_name_or_path":"new","model_patch":"diff --git a/a.txt.*"\}
\{"instance_id":"none","model_name_or_path":"new","model_patch":""\}
$`, written(t, func(w io.Writer) error { return r.WritePredictions(w, "new", 2) }))
}

func TestMistakesInPrices(t *testing.T) {
	for text, want := range map[string]string{"m: {input: 1}": "needs input and output", "m: {input: $1, output: -1}": "expected an amount"} {
		dir := t.TempDir()
		Write(dir, "prices.yaml", text)
		_, err := fleet.LoadPrices(filepath.Join(dir, "prices.yaml"))
		assert.ErrorContains(t, err, want)
	}
}

func TestHostileTextStaysText(t *testing.T) {
	t.Parallel()
	r := Must(report.Open(run(t, &fleet.Fleet{
		Variants: []fleet.Variant{{Name: "v", Model: hostile, SystemPrompt: hostile}},
		Tasks: []fleet.Task{{
			ID: "a", Prompt: hostile, Data: map[string]string{"text": hostile}, Spec: agent.Spec{Policy: agent.Policy{Mode: agent.ModeUnrestricted}},
			Setup: `echo "$TASK_TEXT"`, Verify: `printf '%s\0\377' "$TASK_TEXT"; false`,
			Simulate: []string{"write <b>.txt " + hostile, `run printf '\377' >latin.txt`, "say " + hostile},
		}},
	}, fleet.Options{}), report.Options{Prices: map[string]fleet.Price{}}))

	page, sheet, junit, object := written(t, r.WriteHTML), written(t, r.WriteCSV), written(t, r.WriteJUnit), written(t, r.WriteJSON)
	for _, text := range []string{page, sheet, junit, object, written(t, r.WriteTable)} {
		assert.False(t, strings.ContainsAny(text, "\x00\x01\x1b\u202E"))
	}
	assert.True(t, json.Valid([]byte(object)))

	assert.NotRegexp(t, `<script|<img|<b>\.txt|https?:|url\(`, page)
	assert.GreaterOrEqual(t, strings.Count(page, "&lt;script&gt;alert(1)"), 6, "prompt, patch, logs, answer and settings")
	style := sha256.Sum256([]byte(regexp.MustCompile(`(?s)<style>(.*)</style>`).FindStringSubmatch(page)[1]))
	assert.Contains(t, html.UnescapeString(page), "default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'sha256-"+base64.StdEncoding.EncodeToString(style[:]))

	rows := Must(csv.NewReader(strings.NewReader(sheet)).ReadAll())
	require.Len(t, rows, 2)
	assert.Contains(t, rows[1][len(rows[1])-1], "'=cmd|'/c calc'!A1;'@SUM(1)")
	assert.NotRegexp(t, `[,;\n]"*[=+@-]`, sheet)

	var parsed struct {
		Failure string `xml:"testsuite>testcase>failure"`
	}
	require.NoError(t, xml.Unmarshal([]byte(junit), &parsed))
	assert.Contains(t, parsed.Failure, `<script>alert(1)</script><img src=x> ]]> & \x1b[2J`)

	var garbled *report.GarbledError
	assert.ErrorAs(t, r.WritePredictions(io.Discard, "", 1), &garbled)
}
