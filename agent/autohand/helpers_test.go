package autohand

import (
	"bytes"
	"encoding/json"
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drover-runtime/drover/agent"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can choose another
	_ = flag.Set("rapid.nofailfile", "true")
	goleak.VerifyTestMain(m)
}

type unreadInput struct{ io.Writer }

func (unreadInput) Close() error                     { return nil }
func (unreadInput) SetWriteDeadline(time.Time) error { return nil }

// hear gives a client all of a CLI's output.
func hear(output string) (client *Client, events []agent.Event) {
	client = Connect(Link{In: unreadInput{io.Discard}, Out: strings.NewReader(output)}, func(out Output) { events = append(events, out.Events...) })
	<-client.Done()
	return client, events
}

func notification(method, params string) string {
	return `{"jsonrpc":"2.0","method":"autohand.` + method + `","params":` + params + `}`
}

// recorded is one line of a transcript of the real CLI.
type recorded struct {
	Spawn []string
	Out   json.RawMessage
	Err   string
	Exit  *int
}

// transcripts reads the recordings that match, which are kept beside the repository.
func transcripts(t *testing.T, pattern string) (lines []recorded) {
	names, _ := filepath.Glob("../../../shared/transcripts/" + pattern + ".jsonl")
	if len(names) == 0 {
		t.Skip("there are no transcripts of the real CLI beside the repository")
	}
	for _, name := range names {
		content, err := os.ReadFile(name)
		require.NoError(t, err)
		for text := range bytes.Lines(content) {
			var line recorded
			require.NoError(t, json.Unmarshal(text, &line), name)
			lines = append(lines, line)
		}
	}
	return lines
}

func writeFile(t *testing.T, path, content string) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func readFile(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}
