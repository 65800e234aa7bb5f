// Package stats estimates pass rates. Its unit is the task, since repeats of one
// task are not independent. docs/harness.md gives the formulas.
package stats

import "math"

// z is the normal quantile of a two-sided 95% interval.
const z = 1.959963984540054

// Score is how one task fared. Trials is at least 1.
type Score struct{ Passed, Trials int }

// Rate is the share of the trials that passed.
func (s Score) Rate() float64 { return float64(s.Passed) / float64(s.Trials) }

// Estimate is a value with its 95% confidence interval.
type Estimate struct {
	Value float64 `json:"value"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

// PassRate is the mean rate of one or more tasks. Its interval is Wilson's, for
// the number of independent trials that would vary as much as these tasks do.
func PassRate(scores []Score) Estimate {
	tasks := float64(len(scores))
	var p, trials, squares float64
	for _, s := range scores {
		p, trials = p+s.Rate(), trials+float64(s.Trials)
	}
	p /= tasks
	for _, s := range scores {
		squares += (s.Rate() - p) * (s.Rate() - p)
	}
	n := tasks // when all pass or all fail, nothing shows that repeats add anything
	if len(scores) == 1 {
		n = trials
	} else if p > 0 && p < 1 {
		n = min(p*(1-p)*tasks*tasks/squares, trials)
	}
	centre, spread, scale := p+z*z/(2*n), z*math.Sqrt(p*(1-p)/n+z*z/(4*n*n)), 1+z*z/n
	return Estimate{p, min(max((centre-spread)/scale, 0), p), max(min((centre+spread)/scale, 1), p)}
}

// PassAtK is the unbiased estimate of the chance that at least one of k trials
// passes. It is the mean over the tasks that have k trials, whose number it returns.
func PassAtK(scores []Score, k int) (rate float64, tasks int) {
	for _, s := range scores {
		if s.Trials < k {
			continue
		}
		allFail := 1.0
		for i := range k {
			allFail *= float64(max(s.Trials-s.Passed-i, 0)) / float64(s.Trials-i)
		}
		rate, tasks = rate+1-allFail, tasks+1
	}
	return rate / float64(max(tasks, 1)), tasks
}

// Pair is one task under two variants.
type Pair struct{ Baseline, Other Score }

// Comparison is how one variant did beside a baseline, on the same tasks.
type Comparison struct {
	Difference Estimate `json:"difference"`
	// Better, Worse and Same count tasks.
	Better int `json:"better"`
	Worse  int `json:"worse"`
	Same   int `json:"same"`
	// P is the exact two-sided sign test's. With one repeat, that is McNemar's test.
	P float64 `json:"p"`
}

// Compare takes one or more pairs.
func Compare(pairs []Pair) (c Comparison) {
	var sum, squares float64
	for _, pair := range pairs {
		d := pair.Other.Rate() - pair.Baseline.Rate()
		switch sum, squares = sum+d, squares+d*d; {
		case d > 0:
			c.Better++
		case d < 0:
			c.Worse++
		default:
			c.Same++
		}
	}
	// Half a task won, half a task lost and one tied are added, so that a few tasks
	// that all agree do not give an interval of no width.
	n, mean := float64(len(pairs)+2), sum/float64(len(pairs))
	centre := sum / n
	spread := z * math.Sqrt(((squares+1)/n-centre*centre)/n)
	c.Difference = Estimate{mean, max(centre-spread, -1), min(centre+spread, 1)}
	c.P = signTest(c.Better, c.Worse)
	return c
}

func signTest(wins, losses int) float64 {
	n := float64(wins + losses)
	// In logarithms, since 2^-n is too small for a float beyond 1,074 tasks.
	term, tail := -n*math.Ln2, 0.0
	for i := range min(wins, losses) + 1 {
		tail += math.Exp(term)
		term += math.Log((n - float64(i)) / float64(i+1))
	}
	return min(2*tail, 1)
}
