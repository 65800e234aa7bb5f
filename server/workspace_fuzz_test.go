package server

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
)

func FuzzReadCommand(f *testing.F) {
	f.Add(`{"line": "true", "timeout": "1s"}` + "\n")
	f.Add(`{"line": "true", "folders": [{"bytes": 3, "variables": {"TASK_A": "."}}, {"bytes": -1}]}onetwo`)
	f.Fuzz(func(t *testing.T, text string) {
		body := strings.NewReader(text)
		command, err := readCommand(body)
		if err != nil {
			require.ErrorIs(t, err, agent.ErrInvalid)
			return
		}
		var archives strings.Builder
		for _, folder := range command.Folders {
			_, _ = io.Copy(&archives, folder.Archive)
		}
		require.True(t, strings.HasSuffix(text, archives.String()))
		require.Zero(t, body.Len(), "a command could start before the body's end")
	})
}
