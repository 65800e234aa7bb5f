package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

// A turn counts on the node where it ended. Each node's sums are in etcd, so that
// they outlast it.

func dayOf(at time.Time) string { return at.UTC().Format(time.DateOnly) }

// publishUsage writes what has grown, in as few requests as it can, or with all, every day's.
func (n *node) publishUsage(ctx context.Context, t *term, all bool) error {
	n.publishing.Lock()
	defer n.publishing.Unlock()
	var ops []clientv3.Op
	latest := map[*account]agent.Usage{}
	for _, tenant := range n.system.Tenants() {
		a, name, since := n.account(tenant), tenant.Store.Name, time.Time{}
		if !a.used.Swap(false) && t.ready.Load() {
			continue
		}
		if !all {
			since = time.Now().AddDate(0, 0, -2)
		}
		days, _ := tenant.Store.Usage(since)
		if len(days) == 0 || days[len(days)-1] == a.reported {
			continue
		}
		for _, day := range days {
			if latest[a] = day; day.Day >= a.reported.Day {
				ops = append(ops, clientv3.OpPut(n.etcd.key(usageKeys, name, day.Day, n.self.id), string(codec.MustMarshal(day))))
			}
		}
		if tenant.Settings().Quota.TokensPerDay > 0 {
			ops = append(ops, clientv3.OpPut(n.etcd.key(spentKeys, name, n.self.id), string(codec.MustMarshal(latest[a]))))
		}
	}
	var err error
	for batch := range slices.Chunk(ops, batchSize) {
		if err == nil {
			_, err = n.write(ctx, t, batch...)
		}
	}
	for a, day := range latest {
		if err == nil {
			a.reported = day
		} else {
			a.used.Store(true)
		}
	}
	return err
}

func (n *node) spentElsewhere(t *actors.Tenant) (tokens int64) {
	today := dayOf(time.Now())
	for id, e := range n.shared.list(spentKeys + t.Store.Name + "/") {
		var usage agent.Usage
		if id != n.self.id && codec.Unmarshal(e.value, &usage) == nil && usage.Day == today {
			tokens += usage.Tokens.Total
		}
	}
	return tokens
}

func (n *node) Usage(ctx context.Context, t *actors.Tenant, since time.Time) ([]agent.Usage, error) {
	parts, err := t.Store.Usage(since)
	others, _, listErr := n.etcd.list(ctx, n.etcd.key(usageKeys, t.Store.Name, ""), dayOf(since))
	if err := cmp.Or(err, listErr); err != nil {
		return nil, err
	}
	for _, kv := range others {
		var part agent.Usage
		if !strings.HasSuffix(string(kv.Key), "/"+n.self.id) && codec.Unmarshal(kv.Value, &part) == nil {
			parts = append(parts, part)
		}
	}
	days := map[string]agent.Usage{}
	for _, part := range parts {
		sum := days[part.Day]
		days[part.Day] = agent.Usage{
			Day: part.Day, Turns: sum.Turns + part.Turns, Failed: sum.Failed + part.Failed, ToolCalls: sum.ToolCalls + part.ToolCalls,
			Interruptions: sum.Interruptions + part.Interruptions, Tokens: sum.Tokens.Plus(part.Tokens),
		}
	}
	return slices.SortedFunc(maps.Values(days), func(a, b agent.Usage) int { return strings.Compare(a.Day, b.Day) }), nil
}
