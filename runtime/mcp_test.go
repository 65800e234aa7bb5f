package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

type ticketQuery struct {
	ID int `json:"id" jsonschema:"the ticket's number"`
}

func TestAgentCallsGoFunctionsBeforeAndAfterACrash(t *testing.T) {
	var mu sync.Mutex
	calls := map[string][]int{}
	lookup := runtime.NewTool("lookup", "Look up a ticket", func(ctx context.Context, in ticketQuery) (map[string]string, error) {
		_, session := runtime.SessionOf(ctx)
		mu.Lock()
		defer mu.Unlock()
		calls[session] = append(calls[session], in.ID)
		switch in.ID {
		case 0:
			panic("no such ticket")
		case 1:
			return nil, errors.New("that ticket is private")
		}
		return map[string]string{"status": fmt.Sprint("open-", in.ID)}, nil
	})
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{Tools: []string{"lookup"}})
		call := func(args string, decision agent.Decision) string {
			turn := a.Begin("Use the host lookup mcp tool on a ticket.", "call mcp__host__lookup "+args, "echo")
			assert.Equal(t, agent.ClassMCP, a.Decide(decision).Call.Class)
			return a.Finish(turn).Output
		}
		assert.Contains(t, call(`{"id": 7}`, allow), "open-7")
		assert.Contains(t, r.LastRequest().Tools, "mcp__host__lookup")
		a.Kill()
		assert.Contains(t, call(`{"id": 8}`, allow), "open-8")
		assert.NotContains(t, call(`{"id": 9}`, deny), "open-9")
		assert.Contains(t, call(`{"id": 1}`, allow), "private")
		assert.Contains(t, call(`{"id": 0}`, allow), "panicked")
		assert.Contains(t, call(`{"id": 2, "extra": true}`, allow), "bad arguments")
		mu.Lock()
		assert.Equal(t, []int{7, 8, 1, 0}, calls[a.ID])
		mu.Unlock()

		assert.Equal(t, []agent.MCPTool{{Name: "mcp__host__lookup", Description: "Look up a ticket", ServerName: "host"}}, Must(a.Session().MCP().Tools(r.Ctx)))
		require.NoError(t, a.Session().MCP().SetTools(r.Ctx, nil))
		assert.Empty(t, Must(a.Session().MCP().Tools(r.Ctx)))
		require.ErrorIs(t, a.Session().MCP().SetTools(r.Ctx, []string{"lokup"}), agent.ErrInvalid)
	}, func(c *runtime.Config) { c.Tools = []runtime.Tool{lookup} })
}

func TestInvalidToolsAreRefusedAtOpen(t *testing.T) {
	t.Parallel()
	good := runtime.NewTool("good", "", func(context.Context, ticketQuery) (string, error) { return "", nil })
	type reserved struct {
		Kind string `json:"type"`
	}
	for _, tools := range [][]runtime.Tool{
		{good, good},
		{{}},
		{runtime.NewTool("two__parts", "", func(context.Context, ticketQuery) (string, error) { return "", nil })},
		{runtime.NewTool("scalar", "", func(context.Context, int) (string, error) { return "", nil })},
		{runtime.NewTool("reserved", "", func(context.Context, reserved) (string, error) { return "", nil })},
	} {
		_, err := runtime.Open(t.Context(), runtime.Config{Dir: t.TempDir(), Tools: tools})
		require.ErrorIs(t, err, agent.ErrInvalid)
	}
}

func TestSessionsOwnServersSurviveRestartsAndHideCredentials(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		const credential = "Bearer marmalade-0123456789"
		tickets := mcp.NewServer(&mcp.Implementation{Name: "tickets"}, nil)
		tickets.AddTool(&mcp.Tool{Name: "whoami", InputSchema: map[string]string{"type": "object"}},
			func(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				header := request.Extra.Header.Get("Authorization")
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint("known=", header == credential, " ", header)}}}, nil
			})
		site := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tickets }, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true}))
		defer site.Close()

		a := r.Agent(agent.Spec{Policy: agent.Policy{Allow: []string{"mcp__tickets"}}})
		server := agent.MCPServer{Name: "tickets", URL: site.URL, Headers: map[string]string{"Authorization": credential}}
		for _, bad := range [][]agent.MCPServer{{server, server}, {{Name: "host", URL: site.URL}}, {{Name: "empty"}}, {{Name: "file", URL: "file:///etc"}}} {
			require.ErrorIs(t, a.Session().MCP().SetServers(r.Ctx, bad), agent.ErrInvalid)
		}
		require.NoError(t, a.Session().MCP().SetServers(r.Ctx, []agent.MCPServer{server}))
		require.NoError(t, a.Session().Settings().SetCompaction(r.Ctx, true))
		r.Reopen()
		assert.Equal(t, []agent.MCPServerStatus{{Name: "tickets", Status: "connected", ToolCount: 1}}, Must(a.Session().MCP().Servers(r.Ctx)))
		assert.Contains(t, a.Run("call mcp__tickets__whoami", "echo"), "known=true Bearer [redacted]")
		assert.NotContains(t, fmt.Sprint(a.Info(), Must(a.Session().Saved().Messages(r.Ctx, "", agent.Paging{}))), "marmalade")
	})
}

func TestStdioServerIsStartedAndGoverned(t *testing.T) {
	t.Parallel()
	r := Real(t)
	a := r.Agent(agent.Spec{MCPServers: []agent.MCPServer{StdioServer("local")}})
	turn := a.Begin("Go on.", "call mcp__local__greet", "echo")
	a.Decide(allow)
	assert.Contains(t, a.Finish(turn).Output, "hello over stdio")
}

func TestEditorToolsAreReplacedAndAppliedAgain(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		tools := []agent.EditorTool{{Name: "lookup", ServerName: "tickets", Description: "Look up", InputSchema: []byte(`{"type":"object"}`)}}
		require.NoError(t, a.Session().MCP().SetEditorTools(r.Ctx, tools))
		a.Kill()
		assert.Equal(t, "vscode__tickets__lookup", Nth[agent.MCPToolsChanged](a, 2).Tools[0].Name)
		require.NoError(t, a.Session().Wake(r.Ctx))
		require.NoError(t, a.Session().MCP().SetEditorTools(r.Ctx, nil))
		assert.Empty(t, Nth[agent.MCPToolsChanged](a, 3).Tools)
	})
}

// The real CLI never invokes an editor's tool.
func TestEachInvocationGetsOneResultOrOneError(t *testing.T) {
	t.Parallel()
	r := Simulated(t, func(c *runtime.Config) {
		c.DeciderTimeout = 500 * time.Millisecond
		c.Invoker = func(ctx context.Context, call agent.MCPInvoked) (string, error) {
			switch call.ToolName {
			case "panics":
				panic("no")
			case "hangs":
				<-ctx.Done()
				return "", ctx.Err()
			case "fails":
				return "ignored", errors.New("")
			}
			return "answer", nil
		}
	})
	a := r.Agent(agent.Spec{})
	assert.Contains(t, a.Run("invoke works", "echo"), `success=true result="answer" error=""`)
	for _, tool := range []string{"panics", "hangs", "fails"} {
		assert.Regexp(t, `success=false result="" error=".+"`, a.Run("invoke "+tool, "echo"))
	}
}
