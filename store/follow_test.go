package store

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/drover-runtime/drover/agent"
)

// Two tenants are at work, so that fairness holds some of the writes back.
func TestFollowerReadsWhatTheFileHas(t *testing.T) {
	db, err := Open(t.TempDir(), slog.Default())
	require.NoError(t, err)
	defer db.Close()
	runs := 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		id, tenant := strings.Repeat("s", runs), db.Tenant([]string{"a", "b"}[runs%2])
		var committed sync.WaitGroup
		submit := func(change Change) {
			committed.Add(1)
			change.Session = id
			tenant.Submit(change, true, func(error) { committed.Done() })
		}
		submit(Change{Info: &agent.SessionInfo{ID: id, State: agent.StateIdle}})
		committed.Wait()
		follower := tenant.Follow(id, 0)
		defer follower.Stop()
		var followed []agent.Event
		for i, size := range rapid.SliceOfN(rapid.SampledFrom([]int{1, 1, 1, maxHanded, 5 * maxHanded}), 1, 8).Draw(t, "sizes") {
			submit(Change{Events: []agent.Event{{Seq: uint64(i + 1), Kind: "k", Time: time.Unix(1, 0), Data: make([]byte, size)}}})
			if rapid.Bool().Draw(t, "wait") {
				committed.Wait()
			}
			for range rapid.IntRange(0, 2).Draw(t, "reads") {
				followed, err = follower.Read(followed)
				require.NoError(t, err)
			}
		}
		committed.Wait()
		var filed []agent.Event
		for range 8 {
			followed, _ = follower.Read(followed)
			filed, _ = tenant.Read(filed, id, uint64(len(filed)))
		}
		require.Equal(t, filed, followed)

		require.NoError(t, tenant.DeleteSession(id))
		_, err = follower.Read(nil)
		require.ErrorIs(t, err, agent.ErrNotFound)
	})
}
