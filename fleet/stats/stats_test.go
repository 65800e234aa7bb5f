package stats_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/drover-runtime/drover/fleet/stats"
)

// The wanted values were worked out in Python by other means: exact fractions,
// the score test inverted by bisection, and every subset of trials enumerated.

const exact = 1e-9

var (
	pass, fail = stats.Score{Passed: 1, Trials: 1}, stats.Score{Trials: 1}
	baseline   = []stats.Score{{Passed: 0, Trials: 5}, {Passed: 1, Trials: 5}, {Passed: 5, Trials: 5}, {Passed: 2, Trials: 4}, {Passed: 3, Trials: 5}, {Passed: 0, Trials: 2}, {Passed: 4, Trials: 5}}
	other      = []stats.Score{{Passed: 2, Trials: 5}, {Passed: 1, Trials: 5}, {Passed: 5, Trials: 5}, {Passed: 4, Trials: 4}, {Passed: 2, Trials: 5}, {Passed: 1, Trials: 3}, {Passed: 5, Trials: 5}}
)

func times[T any](n int, item T) []T { return slices.Repeat([]T{item}, n) }

func TestPassRate(t *testing.T) {
	for name, test := range map[string]struct {
		scores []stats.Score
		want   []float64
	}{
		"plain Wilson":   {append(times(81, pass), times(182, fail)...), []float64{0.30798479087452474, 0.2552885198782742, 0.3662095769828001}},
		"none pass":      {times(20, fail), []float64{0, 0, 0.16112515805281932}},
		"all pass":       {times(4, stats.Score{Passed: 3, Trials: 3}), []float64{1, 0.5101091635454027, 1}},
		"one task":       {[]stats.Score{{Passed: 7, Trials: 10}}, []float64{0.7, 0.3967781474611453, 0.8922087325936989}},
		"tasks alike":    {times(6, stats.Score{Passed: 1, Trials: 2}), []float64{0.5, 0.25378159763370606, 0.746218402366294}},
		"uneven repeats": {baseline, []float64{0.44285714285714284, 0.21944075913662617, 0.6920625042093944}},
	} {
		e := stats.PassRate(test.scores)
		assert.InDeltaSlice(t, test.want, []float64{e.Value, e.Low, e.High}, exact, name)
	}
}

func TestPassAtK(t *testing.T) {
	for k, want := range map[int][]float64{1: {0.44285714285714284, 7}, 2: {0.5904761904761905, 7}, 3: {0.7666666666666667, 6}, 5: {0.8, 5}, 6: {0, 0}} {
		rate, tasks := stats.PassAtK(baseline, k)
		assert.InDeltaSlice(t, want, []float64{rate, float64(tasks)}, exact, k)
	}
	rate, _ := stats.PassAtK([]stats.Score{{Passed: 3, Trials: 1000}}, 100)
	assert.InDelta(t, 0.2712433876762534, rate, exact)
}

func TestCompare(t *testing.T) {
	var repeated []stats.Pair
	for i := range baseline {
		repeated = append(repeated, stats.Pair{Baseline: baseline[i], Other: other[i]})
	}
	won, lost, tied := stats.Pair{Baseline: fail, Other: pass}, stats.Pair{Baseline: pass, Other: fail}, stats.Pair{Baseline: pass, Other: pass}
	for name, test := range map[string]struct {
		pairs []stats.Pair
		want  []float64
	}{
		"repeats":    {repeated, []float64{0.1761904761904762, -0.12357355735299289, 0.39764763142706694, 4, 1, 0.375}},
		"McNemar":    {slices.Concat(times(12, won), times(3, lost), times(30, tied)), []float64{0.2, 0.033923342064199974, 0.3490553813400553, 12, 3, 0.03515625}},
		"many tasks": {append(times(1100, won), times(1000, lost)...), []float64{0.047619047619047616, 0.004882756460831618, 0.09026472213098569, 1100, 1000, 0.030720707864242296}},
	} {
		c := stats.Compare(test.pairs)
		assert.InDeltaSlice(t, test.want, []float64{c.Difference.Value, c.Difference.Low, c.Difference.High, float64(c.Better), float64(c.Worse), c.P}, exact, name)
	}
	assert.Equal(t, 1.0, stats.Compare(times(3, tied)).P)
}
