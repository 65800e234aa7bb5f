package termtext

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHiddenCharactersAreSpelledOut(t *testing.T) {
	assert.Equal(t, `a\x1b[2J\r\n\u009b\u202eb 'é' \ 日本`, Line("a\x1b[2J\r\n\u009b\u202eb 'é' \\ 日本"))
	assert.Equal(t, "\uFFFD", Line("\x9b"))
	assert.Equal(t, "> a\tb\\r\n> \\a\n", Block("> ", "a\tb\r\n\a"))
	assert.Equal(t, "日本…", Short("日本語", 2))
	assert.Equal(t, "日本語", Short("日本語", 3))
}

func FuzzNoControlSurvives(f *testing.F) {
	f.Add("\x1b]0;title\a\x7f\u0085\U000e0041\xff\n\t")
	f.Fuzz(func(t *testing.T, text string) {
		encoded, err := json.Marshal(text)
		require.NoError(t, err)
		block := strings.NewReplacer("\n", "", "\t", "").Replace(Block("", text))
		for _, safe := range []string{Line(text), Short(text, 5), block, JSON(encoded)} {
			require.True(t, utf8.ValidString(safe))
			require.False(t, strings.ContainsFunc(safe, unicode.IsControl), "%q", safe)
		}
		require.JSONEq(t, string(encoded), JSON(encoded))
	})
}
