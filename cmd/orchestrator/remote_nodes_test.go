package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestClientsShowNodesAndWarnOfOneThatIsMissing(t *testing.T) {
	items := map[string]string{
		"/v1/nodes":    `{"id": "node_1", "name": "east", "state": "ready"}, {"id": "node_2", "name": "west", "state": "missing"}`,
		"/v1/sessions": `{"id": "ses_1", "state": "idle", "node": "east"}`,
	}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, `{"items": [`+items[r.URL.Path]+`], "missing_nodes": ["west"]}`)
	}))
	defer web.Close()
	token := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(token, []byte("secret"), 0o600))

	const warning = "Warning: the list is incomplete: no answer from node west\n"
	for command, want := range map[string][2]string{
		"nodes":     {`(?s)NAME +STATE +ID.*west +missing +node_2`, ""},
		"ps":        {`(?s)STATE +NODE.*ses_1 +idle +east`, warning},
		"ps --json": {`^\{"id":"ses_1".*\}\n$`, warning},
		"approvals": {`^$`, warning},
		"audit":     {`^$`, warning},
	} {
		var stdout, stderr strings.Builder
		assert.Zero(t, execute(append(strings.Fields(command), "--server", web.URL, "--token-file", token), &stdout, &stderr), command)
		assert.Regexp(t, want[0], stdout.String(), command)
		assert.Equal(t, want[1], stderr.String(), command)
	}
}
