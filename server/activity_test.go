package server_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/server/api"
)

func TestActivityCountsOnlyTheTenantsTurnsAndRestarts(t *testing.T) {
	s := simulated(t)
	ours := s.as("ours", operator)
	total := func(c caller, query string, steps int) (all api.Activity) {
		var page agent.Page[api.Activity]
		require.NoError(t, codec.Unmarshal([]byte(c.do("GET /v1/activity"+query, "").body), &page))
		require.Len(t, page.Items, steps)
		for _, step := range page.Items {
			all.Turns, all.Tokens, all.Restarts = all.Turns+step.Turns, all.Tokens+step.Tokens, all.Restarts+step.Restarts
		}
		return all
	}
	turn := ours.begin(ours.start(agent.Policy{}).ID, "crash", "say Back.")
	want := api.Activity{Turns: 1, Tokens: first[agent.TurnFinished](s, turn).Tokens.Total, Restarts: 1}
	s.Until("the turn is counted", func() bool { return total(ours, "", 60).Turns > 0 })
	assert.Equal(t, want, total(ours, "?step=10s", 360))
	assert.Zero(t, total(s.as("theirs", viewer), "", 60))
	for _, step := range []string{"15s", "2h", "-10s"} {
		assert.Equal(t, http.StatusUnprocessableEntity, ours.do("GET /v1/activity?step="+step, "").status, step)
	}
}
