package redact

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/internal/codec"
)

func TestSecretsAreKnownByNameOrPlace(t *testing.T) {
	for setting, want := range map[string][]string{
		"apiKey=k":                            {"k"},
		"GITHUB_TOKEN=t\n":                    {"t"},
		"AWS_SECRET_ACCESS_KEY=s":             {"s"},
		"Authorization=Bearer b":              {"b"},
		"DATABASE=postgres://me:p%40ss@db/a":  {"p%40ss", "p@ss"},
		"DATABASE=jdbc:mysql://me:100%@db/a":  {"100%"},
		"HTTPS_PROXY=http://proxy:3128/a@b":   nil,
		"GOOGLE_APPLICATION_CREDENTIALS=/a/b": nil,
		"model=openai/gpt":                    nil,
	} {
		name, value, _ := strings.Cut(setting, "=")
		assert.Equal(t, want, Secrets(name, value), setting)
	}
}

func TestLongestSecretIsMaskedWholeAndShortOnesAreKept(t *testing.T) {
	var none *Redactor
	first := none.With("password", "true")
	second := first.With("password-and-more")
	const text = "true password-and-more"
	assert.Equal(t, text, none.Text(text))
	assert.Equal(t, "true [redacted]-and-more", first.Text(text))
	assert.Equal(t, "true [redacted]", second.Text(text))
}

func TestNumbersAndHalfSurrogatesSurvive(t *testing.T) {
	masked := new(Redactor).With("12345678").JSON([]byte(`{"n":123456789012345678901,"12345678":["\ud83d12345678"]}`))
	assert.Equal(t, `{"n":123456789012345678901,"[redacted]":["`+"\uFFFD"+`[redacted]"]}`, string(masked))
}

func FuzzJSONIsMaskedAsTextIs(f *testing.F) {
	f.Add("sk-0123456789", "key: ")
	f.Add("short", "")
	f.Add("a\"b\\c\n<é>\u2028", "\\")
	f.Fuzz(func(t *testing.T, secret, around string) {
		secret, around = strings.ToValidUTF8(secret, ""), strings.ToValidUTF8(around, "")
		r, text := new(Redactor).With(secret), around+secret+around
		var got []string
		require.NoError(t, codec.Unmarshal(r.JSON(codec.MustMarshal([]string{text})), &got))
		require.Equal(t, []string{r.Text(text)}, got)
	})
}
