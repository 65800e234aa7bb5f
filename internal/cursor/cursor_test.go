package cursor

import (
	"net/url"
	"testing"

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
	for _, text := range []string{"AAAAAQID", "AAAAAAAA", "AAAA\nAQID", "AAAAAQIDAA", "AAAAAYIAAw", "AAAAAQ", "101"} {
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
