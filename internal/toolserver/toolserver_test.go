package toolserver

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drover-runtime/drover/agent"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestToolRunsOnlyForItsOwnProcessAndPastTheGate(t *testing.T) {
	var runs atomic.Int32
	tool, err := NewTool("count", "", func(context.Context, struct{}) (int32, error) { return runs.Add(1), nil })
	require.NoError(t, err)
	server := New(map[string]Tool{"count": tool})
	defer server.Close()
	open := func(ctx context.Context, names []string, refusal error) agent.MCPServer {
		way, err := server.Open(ctx, names, func(ctx context.Context, _ string, run func(context.Context) error) error {
			if refusal != nil {
				return refusal
			}
			return run(ctx)
		}, agent.MCPServer{})
		require.NoError(t, err)
		return way
	}
	call := func(way agent.MCPServer) string {
		request, _ := http.NewRequest(http.MethodPost, way.URL, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"count","arguments":{}}}`))
		request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, tokenHeader: {way.Headers[tokenHeader]}}
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body)
	}

	life, end := context.WithCancel(t.Context())
	own := open(life, []string{"count"}, nil)
	assert.Contains(t, call(agent.MCPServer{URL: own.URL}), "unknown process")
	assert.Contains(t, call(open(t.Context(), nil, nil)), "unknown tool")
	assert.Contains(t, call(open(t.Context(), []string{"count"}, errors.New("undecided"))), "undecided")
	assert.Zero(t, runs.Load())
	assert.Contains(t, call(own), `"text":"1"`)
	end()
	assert.Eventually(t, func() bool { return strings.Contains(call(own), "unknown process") }, time.Minute, time.Millisecond)
}
