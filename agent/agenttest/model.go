package agenttest

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest/internal/script"
)

// The credentials that a Model's CLIs are given.
const (
	ProviderKey  = "test-key-0123456789"
	AccountToken = "test-token-0123456789"
)

// Model is the scripted model, and the CLI's account service, on loopback.
type Model struct {
	// URL is where it listens.
	URL    string
	server *http.Server

	mu       sync.Mutex
	requests []Request
	arrived  chan struct{}
	aside    func(Request) string
}

// Request is what a CLI sent to the model.
type Request struct {
	Model    string
	Messages []Message
	// Tools are those on offer. A request without any is a side call.
	Tools []string
}

// Message is part of a Request.
type Message struct{ Role, Content string }

// Holds reports whether any message contains the text.
func (r Request) Holds(text string) bool {
	return slices.ContainsFunc(r.Messages, func(m Message) bool { return strings.Contains(m.Content, text) })
}

// NewModel starts a Model. Close it when done.
func NewModel() (*Model, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	m := &Model{URL: "http://" + listener.Addr().String(), arrived: make(chan struct{})}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/chat/completions", m.complete)
	routes.HandleFunc("GET /v1/auth/me", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"user": {"id": "test", "email": "test@example.com", "name": "Test"}}`)
	})
	m.server = &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
	go func() { _ = m.server.Serve(listener) }()
	return m, nil
}

// Close stops the model.
func (m *Model) Close() { _ = m.server.Close() }

// Drive returns the CLI set up to use this model and to stay on loopback. Give
// it Simulator(), or the real CLI's path.
func (m *Model) Drive(cli agent.CLI) agent.CLI {
	cli.Args = append(slices.Clone(cli.Args), "--offline")
	cli.ConfigJSON = fmt.Appendf(nil, `{
		"provider": "openrouter",
		"openrouter": {"apiKey": %q, "model": "openai/gpt-4o-mini", "baseUrl": "%s/v1"},
		"auth": {"token": %q, "expiresAt": "2099-01-01T00:00:00.000Z"},
		"agent": {"sessionRetryLimit": 0}, "network": {"maxRetries": 0},
		"telemetry": {"enabled": false}, "autoReport": {"enabled": false},
		"ui": {"checkForUpdates": false, "notifications": false}}`, ProviderKey, m.URL, AccountToken)
	cli.Env = map[string]string{
		"AUTOHAND_API_URL": m.URL, "AUTOHAND_AUTH_URL": m.URL, "AUTOHAND_MODELS_URL": m.URL, "AUTOHAND_AUTH_API_URL": m.URL + "/v1/auth",
		"AUTOHAND_SKIP_UPDATE_CHECK": "1", "AUTOHAND_SKIP_PING": "1", "AUTOHAND_DISABLE_AUTO_REPORT": "1",
		// The CLI's few fixed addresses then lead here too, and are refused.
		"HTTPS_PROXY": m.URL,
	}
	return cli
}

// AnswerSideCalls replaces the usual answer to a request without tools, "[]".
func (m *Model) AnswerSideCalls(answer func(Request) string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.aside = answer
}

// Requests returns the requests so far, without side calls.
func (m *Model) Requests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Await returns the first request, past or future, that matches.
func (m *Model) Await(ctx context.Context, match func(Request) bool) (Request, error) {
	for {
		m.mu.Lock()
		requests, arrived := m.requests, m.arrived
		m.mu.Unlock()
		if i := slices.IndexFunc(requests, match); i >= 0 {
			return requests[i], nil
		}
		select {
		case <-arrived:
		case <-ctx.Done():
			return Request{}, context.Cause(ctx)
		}
	}
}

func (m *Model) complete(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Model    string
		Messages []script.Message
		Tools    []struct{ Function struct{ Name string } }
	}
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	request := Request{Model: body.Model}
	for _, message := range body.Messages {
		request.Messages = append(request.Messages, Message{message.Role, string(message.Content)})
	}
	for _, tool := range body.Tools {
		request.Tools = append(request.Tools, tool.Function.Name)
	}
	reply := script.Reply{Message: script.Message{Role: "assistant", Content: "[]"}}
	m.mu.Lock()
	if request.Tools != nil {
		m.requests = append(m.requests, request)
		close(m.arrived)
		m.arrived, reply = make(chan struct{}), script.Next(body.Messages, body.Model)
	} else if m.aside != nil {
		reply.Message.Content = script.Text(m.aside(request))
	}
	m.mu.Unlock()

	if !reply.Wait(r.Context()) {
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if reply.Status != 0 {
		w.WriteHeader(reply.Status)
		fmt.Fprint(w, `{"error": {"message": "scripted failure"}}`)
		return
	}
	message, _ := json.Marshal(reply.Message)
	fmt.Fprintf(w, `{"id": "scripted", "choices": [{"index": 0, "finish_reason": "stop", "message": %s}],
		"usage": {"prompt_tokens": %d, "completion_tokens": %d, "total_tokens": %d}}`,
		message, script.InputTokens, script.OutputTokens, script.InputTokens+script.OutputTokens)
}
