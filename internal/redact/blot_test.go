package redact

import (
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBlotCoversEverySpellingAndOverlap(t *testing.T) {
	r := (*Redactor)(nil).With(`a"b-12345`, "12345-xyz")
	assert.Equal(t, `********* ********** ************ ************* 12345-xy`, r.Blot(`a"b-12345 a\"b-12345 a\\\"b-12345 a"b-12345-xyz 12345-xy`))
}

func FuzzBlotted(f *testing.F) {
	f.Add("one secret\"1, secret\\\"1secret\"1", `secret"1`)
	f.Add("aaaaaaaaaaaab aaaaaaa", "aaaaaaaa")
	f.Fuzz(func(t *testing.T, text, secret string) {
		r := (*Redactor)(nil).With(secret)
		if r == nil {
			t.Skip("it is too short to be masked")
		}
		want := r.Blot(text)
		require.Len(t, want, len(text))
		if !strings.Contains(secret, "*") {
			require.NotContains(t, want, secret)
		}
		require.NoError(t, iotest.TestReader(r.Blotted(iotest.OneByteReader(strings.NewReader(text))), []byte(want)))
		require.NoError(t, iotest.TestReader(r.Blotted(iotest.DataErrReader(strings.NewReader(text))), []byte(want)))
	})
}
