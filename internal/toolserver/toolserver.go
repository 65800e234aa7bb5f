// Package toolserver serves the host's Go functions to its agents over MCP, on
// loopback. Each CLI process has a token of its own, which ends with it.
package toolserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/codec"
)

// Tool is a Go function with the schema of its input.
type Tool struct {
	Name, Description string

	schema *jsonschema.Resolved
	call   func(context.Context, []byte) (string, error)
}

// NewTool takes the schema from In, a struct.
func NewTool[In, Out any](name, description string, run func(context.Context, In) (Out, error)) (Tool, error) {
	tool := Tool{Name: name, Description: description}
	if err := agent.CheckToolName(name); err != nil {
		return tool, err
	}
	schema, err := jsonschema.For[In](nil)
	if err == nil {
		tool.schema, err = schema.Resolve(nil)
	}
	switch {
	case err != nil:
		return tool, agent.Errorf(agent.ErrInvalid, "tool %s: %v", name, err)
	case schema.Type != "object":
		return tool, agent.Errorf(agent.ErrInvalid, "tool %s: its input must be a struct", name)
	case schema.Properties[autohand.ReservedArgument] != nil:
		return tool, agent.Errorf(agent.ErrInvalid, "tool %s: the CLI overwrites an argument named %q; rename it", name, autohand.ReservedArgument)
	}
	tool.call = func(ctx context.Context, arguments []byte) (string, error) {
		var in In
		if err := json.Unmarshal(arguments, &in); err != nil {
			return "", err
		}
		out, err := run(ctx, in)
		if text, ok := any(out).(string); ok || err != nil {
			return text, err
		}
		encoded, err := json.Marshal(out)
		return string(encoded), err
	}
	return tool, nil
}

// Gate runs a call if it may be run, and shields the host from it.
type Gate func(ctx context.Context, tool string, run func(context.Context) error) error

func (t Tool) handle(ctx context.Context, raw []byte, gate Gate) (string, error) {
	answer := new(string)
	err := gate(ctx, t.Name, func(ctx context.Context) (err error) {
		var members map[string]json.RawMessage
		if err := codec.Unmarshal(raw, &members); err != nil {
			return err
		}
		delete(members, autohand.ReservedArgument)
		raw := codec.MustMarshal(members)
		var arguments any
		if err := json.Unmarshal(raw, &arguments); err != nil {
			return err
		}
		if err := t.schema.Validate(arguments); err != nil {
			return fmt.Errorf("bad arguments: %w", err)
		}
		*answer, err = t.call(ctx, raw)
		return err
	})
	if err != nil {
		return "", err // a tool that timed out may still write its answer
	}
	return *answer, nil
}

// Server listens from the first Open.
type Server struct {
	tools map[string]Tool

	mu      sync.Mutex
	http    *http.Server
	url     string
	closed  bool
	clients map[[sha256.Size]byte]*mcp.Server
}

// New returns a server for the tools.
func New(tools map[string]Tool) *Server {
	return &Server{tools: tools, clients: map[[sha256.Size]byte]*mcp.Server{}}
}

// Open offers the named tools until ctx ends, and returns how to reach them.
// For a CLI that was given a way before, by an earlier host, it tries to keep that.
func (s *Server) Open(ctx context.Context, names []string, gate Gate, before agent.MCPServer) (agent.MCPServer, error) {
	server := mcp.NewServer(&mcp.Implementation{Name: "drover", Version: "1"}, nil)
	for _, name := range names {
		tool, ok := s.tools[name]
		if !ok {
			return agent.MCPServer{}, agent.Errorf(agent.ErrBadConfig, "the runtime has no tool %q any more", name)
		}
		server.AddTool(&mcp.Tool{Name: name, Description: tool.Description, InputSchema: tool.schema.Schema()},
			func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				answer, err := tool.handle(ctx, request.Params.Arguments, gate)
				if err != nil {
					answer = "The tool failed: " + err.Error()
				}
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: answer}}, IsError: err != nil}, nil
			})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.listen(before.URL); err != nil {
		return agent.MCPServer{}, err
	}
	credential := cmp.Or(before.Headers[tokenHeader], rand.Text())
	key := sha256.Sum256([]byte(credential))
	s.clients[key] = server
	context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.clients, key)
	})
	return agent.MCPServer{Name: agent.HostServer, URL: s.url, Headers: map[string]string{tokenHeader: credential}}, nil
}

// tokenHeader has a name that does not mark it as a secret to be masked for
// ever after: it is never shown, and is worth nothing without a decision.
const tokenHeader = "Drover-Process"

func (s *Server) listen(before string) error {
	if s.closed {
		return agent.ErrClosed
	}
	if s.http != nil {
		return nil
	}
	address, _ := url.Parse(before)
	listener, err := net.Listen("tcp", "127.0.0.1:"+address.Port())
	if err != nil {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return fmt.Errorf("listen for tool calls: %w", err)
	}
	protocol := mcp.NewStreamableHTTPHandler(s.client, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true})
	s.url = "http://" + listener.Addr().String() + "/mcp"
	s.http = &http.Server{ReadTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.client(r) == nil {
			http.Error(w, "unknown process", http.StatusUnauthorized)
			return
		}
		protocol.ServeHTTP(w, r)
	})}
	go func() { _ = s.http.Serve(listener) }()
	return nil
}

func (s *Server) client(r *http.Request) *mcp.Server {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clients[sha256.Sum256([]byte(r.Header.Get(tokenHeader)))]
}

// Close stops listening.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed = true; s.http != nil {
		_ = s.http.Close()
	}
}
