package supervisor

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/drover-runtime/drover/agent"
)

func TestBackoffIsBetweenHalfAndAllOfTheCappedDoubling(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base, limit := rapid.Int64Min(1).Draw(t, "base"), rapid.Int64Min(1).Draw(t, "limit")
		doublings, seed := rapid.IntRange(0, 200).Draw(t, "doublings"), rapid.Uint64().Draw(t, "seed")
		delay := Backoff(time.Duration(base), time.Duration(limit), doublings, seed)
		full := min(math.Ldexp(float64(base), doublings), float64(limit))
		require.LessOrEqual(t, float64(delay), full)
		require.GreaterOrEqual(t, float64(delay), full/2)
		require.Equal(t, delay, Backoff(time.Duration(base), time.Duration(limit), doublings, seed))
	})
}

func TestSeedsStaggerRestarts(t *testing.T) {
	delays := map[time.Duration]bool{}
	for seed := range uint64(30) {
		delays[Backoff(time.Second, time.Minute, 3, seed).Round(100*time.Millisecond)] = true
	}
	require.Greater(t, len(delays), 15)
}

func TestBudgetCountsTheCrashesInItsWindow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limits := agent.Recovery{MaxRestarts: rapid.SampledFrom([]int{-1, 1, 3}).Draw(t, "max"), Window: time.Minute}
		var budget Budget
		var crashes []time.Time
		now := time.Unix(1e9, 0)
		for _, gap := range rapid.SliceOfN(rapid.IntRange(0, 7), 1, 30).Draw(t, "gaps") {
			now = now.Add(time.Duration(gap) * 10 * time.Second)
			crashes = append(crashes, now)
			for now.Sub(crashes[0]) >= limits.Window {
				crashes = crashes[1:]
			}
			restart := budget.Spend(limits, now, 1)
			require.Equal(t, len(crashes) <= limits.MaxRestarts, restart.Allowed, restart.Reason)
			require.Equal(t, restart.Allowed && len(crashes) > 1, restart.Delay > 0, "only the first restart is immediate")
			require.Len(t, budget, len(crashes))
		}
	})
}
