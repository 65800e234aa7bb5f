package testkit

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/reexec"
)

const stdioHelper = "test-mcp"

func init() { reexec.Handle(stdioHelper, serveStdio) }

// StdioServer returns an MCP server whose one tool, greet, says "hello over stdio".
func StdioServer(name string) agent.MCPServer {
	return agent.MCPServer{Name: name, Command: Must(os.Executable()), Args: reexec.Args(stdioHelper), Env: map[string]string{"WHERE": "over stdio"}}
}

func serveStdio([]string) int {
	in := bufio.NewReader(os.Stdin)
	if first, _ := in.Peek(1); !strings.HasPrefix(string(first), "{") {
		fmt.Fprintln(os.Stderr, "not JSON") // the CLI tries another framing first
		return 1
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	server.AddTool(&mcp.Tool{Name: "greet", InputSchema: map[string]string{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "hello " + os.Getenv("WHERE")}}}, nil
	})
	_ = server.Run(context.Background(), &mcp.IOTransport{Reader: io.NopCloser(in), Writer: os.Stdout})
	return 0
}
