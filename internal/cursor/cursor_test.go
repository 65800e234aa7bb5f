package cursor

import (
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSpellingIsStable(t *testing.T) {
	var c Cursor
	require.NoError(t, c.UnmarshalText([]byte("AAAAAQID")))
	require.Equal(t, Position{Epoch: 1, Seq: 2, Batch: 3}, Locate(c))
}

func FuzzPositionsRoundTrip(f *testing.F) {
	f.Add(uint32(0), uint64(0), uint64(0))
	f.Add(^uint32(0), ^uint64(0), ^uint64(0))
	f.Fuzz(func(t *testing.T, epoch uint32, seq, batch uint64) {
		want, got := At(Position{epoch, seq, batch}), At(Position{Seq: 9})
		require.NoError(t, got.UnmarshalText([]byte(want.String())))
		require.Equal(t, want, got)
		require.Equal(t, want.String(), url.QueryEscape(want.String()))
	})
}

func FuzzOnlyOneSpellingParses(f *testing.F) {
	for _, text := range []string{"AAAAAQID", "AAAAAAAA", "AAAA\nAQID", "AAAAAQIDAA", "AAAAAYIAAw", "AAAAAQ", "101", ".", ".AA", "AAAAAQID.DgAAAAAAAAABAAAAAQID"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var c Cursor
		if err := c.UnmarshalText([]byte(text)); err != nil {
			require.ErrorIs(t, err, ErrMalformed)
			require.True(t, c.IsZero())
			return
		}
		require.Equal(t, text, c.String())
	})
}

func TestSpreadKeepsEachNodesPlaceAndItsEventsOwn(t *testing.T) {
	spread, moment := Spread{Era: 7}, time.Unix(1_800_000_000, 5)
	spread.Set(NodeOf("b"), Position{1, 2, 3})
	spread.Set(NodeOf("a"), Since(moment))
	var c Cursor
	require.NoError(t, c.UnmarshalText([]byte(spread.At(Position{1, 2, 3}).String())))
	require.Equal(t, Position{1, 2, 3}, Locate(c))
	require.Equal(t, c.String(), url.QueryEscape(c.String()))
	got, ok := SpreadOf(c)
	require.True(t, ok)
	require.Equal(t, spread, got)
	require.Zero(t, got.Of(NodeOf("c")))
	since, ok := got.Of(NodeOf("a")).Time()
	require.True(t, ok && since.Equal(moment))
	require.False(t, Spread{}.At(Position{}).IsZero())
}
