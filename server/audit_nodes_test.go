package server

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/drover-runtime/drover/agent"
)

// Many records share an instant, pages end early, and sessions move between pages.
func TestAuditPagesHaveEachRecordOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sessions := []string{"ses_a", "ses_b", "ses_c"}
		var all, got []agent.AuditRecord
		for i, at := range slices.Sorted(slices.Values(rapid.SliceOfN(rapid.Int64Range(1, 4), 0, 60).Draw(t, "times"))) {
			all = append(all, agent.AuditRecord{Time: time.Unix(at, 0), Session: rapid.SampledFrom(sessions).Draw(t, "session"), Reason: strconv.Itoa(i)})
		}
		filter, most := agent.AuditFilter{Paging: agent.Paging{Limit: rapid.IntRange(1, 9).Draw(t, "limit")}}, rapid.IntRange(1, 30).Draw(t, "most")
		for {
			last, err := parseAuditKey(filter.After)
			require.NoError(t, err)
			cut := rapid.IntRange(0, 2).Draw(t, "on both nodes")
			var parts []part[agent.Page[agent.AuditRecord]]
			for _, here := range [][]string{sessions[:cut+1], sessions[cut:]} {
				page, err := auditAfter(t.Context(), func(_ context.Context, f agent.AuditFilter) (page agent.Page[agent.AuditRecord], _ error) {
					from, _ := strconv.Atoi(f.After)
					for i := from; i < len(all) && page.Next == ""; i++ {
						if slices.Contains(here, all[i].Session) && !all[i].Time.Before(f.Since) {
							if page.Items = append(page.Items, all[i]); len(page.Items) == min(most, f.Size()) {
								page.Next = strconv.Itoa(i + 1)
							}
						}
					}
					return page, nil
				}, filter, last)
				require.NoError(t, err)
				parts = append(parts, part[agent.Page[agent.AuditRecord]]{value: page})
			}
			page := listing[agent.AuditRecord]{keys: last.next}.merge(parts, filter.Limit)
			require.LessOrEqual(t, len(page.Items), filter.Limit)
			if got, filter.After = append(got, page.Items...), page.Next; page.Next == "" {
				break
			}
		}
		slices.SortStableFunc(all, auditOrder)
		require.Equal(t, all, got)
	})
}

func FuzzAuditKeyHasOneSpelling(f *testing.F) {
	f.Add([]byte(auditKey{1, "ses_a", 2}.String()))
	f.Fuzz(func(t *testing.T, raw []byte) {
		if key, err := parseAuditKey(pageToken.EncodeToString(raw)); err != nil {
			require.ErrorIs(t, err, agent.ErrInvalid)
		} else if len(raw) > 0 {
			require.Equal(t, string(raw), key.String())
		}
	})
}
