package store

import (
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

func dayOf(at time.Time) string { return at.UTC().Format(time.DateOnly) }

func (t *tenantTx) addUsage(turn agent.TurnInfo) error {
	usage, days := agent.Usage{Day: dayOf(turn.EndedAt)}, t.in(usageBucket)
	if value := days.Get([]byte(usage.Day)); value != nil {
		_ = decode(value, &usage) // a damaged sum must not stop all commits
	}
	usage.Turns++
	if turn.Status == agent.TurnStatusFailed {
		usage.Failed++
	}
	usage.ToolCalls += turn.ToolCalls
	usage.Interruptions += turn.Interruptions
	usage.Tokens = usage.Tokens.Plus(turn.Tokens)
	return days.Put([]byte(usage.Day), codec.MustMarshal(usage))
}

// Usage returns up to 1,000 days that had a turn, from the day of since.
func (t *Tenant) Usage(since time.Time) ([]agent.Usage, error) {
	page, err := listing[agent.Usage]{records: usageBucket, from: []byte(dayOf(since))}.page(t, agent.Paging{Limit: 1000})
	return page.Items, err
}
