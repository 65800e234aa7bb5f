package simulator

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover-runtime/drover/agent/agenttest/internal/script"
)

// mcpServer is a configured server. The simulator connects only over HTTP.
type mcpServer struct {
	Name, URL string
	Headers   map[string]string

	status string
	tools  []struct{ Name, Description string }
}

func (m *mcpServer) call(ctx context.Context, method string, parameters object, result any) error {
	body, _ := json.Marshal(object{"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.URL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	for name, value := range m.Headers {
		request.Header.Set(name, value)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(&struct{ Result any }{result})
}

func (s *simulator) connectServers() {
	for _, server := range s.config.MCP.Servers {
		var listed struct {
			Tools []struct{ Name, Description string }
		}
		if server.status = "connected"; server.call(context.Background(), "tools/list", object{}, &listed) != nil {
			server.status = "error"
		}
		server.tools = listed.Tools
		for _, listed := range listed.Tools {
			name := "mcp__" + server.Name + "__" + listed.Name
			tools[name] = tool{run: func(t *turn, a arguments) (string, error) {
				args := object{}
				_ = json.Unmarshal(a.raw, &args)
				args["type"] = name // as the CLI does
				var result json.RawMessage
				err := server.call(t.ctx, "tools/call", object{"name": listed.Name, "arguments": args}, &result)
				if bytes.Contains(result, []byte(`"isError":true`)) {
					return "", errors.New(string(result))
				}
				return string(result), err
			}}
		}
	}
}

func (s *simulator) listServers(params) any {
	servers := []object{}
	for _, server := range s.config.MCP.Servers {
		servers = append(servers, object{"name": server.Name, "status": server.status, "toolCount": len(server.tools)})
	}
	return object{"servers": servers}
}

func (s *simulator) listTools(params) any {
	all := []object{}
	for _, server := range s.config.MCP.Servers {
		for _, tool := range server.tools {
			all = append(all, object{"name": "mcp__" + server.Name + "__" + tool.Name, "description": tool.Description, "serverName": server.Name})
		}
	}
	return object{"tools": all}
}

// setEditorTools succeeds, but the model is never offered them.
func (s *simulator) setEditorTools(p params) any {
	all := []object{}
	for _, tool := range p.Tools {
		all = append(all, object{"name": "vscode__" + tool.ServerName + "__" + tool.Name, "description": tool.Description, "serverName": tool.ServerName})
	}
	s.notify("mcp.toolsChanged", object{"tools": all})
	return succeeded(true)
}

// invoke has the host run a tool, and returns its answer.
func (t *turn) invoke(name string) string {
	answer, _ := t.ask("mcp.invokeRequest", "invoke", "requestId", object{"toolName": name, "args": object{}})
	return fmt.Sprintf("success=%t result=%q error=%q", answer.Success, answer.Result, answer.Error)
}

// loadSkills happens at the start, and at an attach.
func (s *simulator) loadSkills() {
	s.skills = map[string]string{}
	for _, dir := range []string{s.home, filepath.Join(s.workspace, ".autohand")} {
		paths, _ := filepath.Glob(dir + "/skills/*/SKILL.md")
		for _, path := range paths {
			text, _ := os.ReadFile(path)
			s.skills[filepath.Base(filepath.Dir(path))] = string(text)
		}
	}
}

// skillsFor returns the skills that a conversation has mentioned.
func (s *simulator) skillsFor(messages []script.Message) (text string) {
	for name, skill := range s.skills {
		for _, message := range messages {
			if strings.Contains(string(message.Content), "$"+name) {
				text += skill
				break
			}
		}
	}
	return text
}

// aside makes a model call without tools, and decodes the answer.
func (s *simulator) aside(stage string, answer any) bool {
	s.notify("learn.progress", object{"status": stage})
	if s.config.OpenRouter.BaseURL == "" {
		return json.Unmarshal([]byte(`{"projectSummary": "A simulated project", "name": "simulated", "description": "Simulated", "body": "Simulated."}`), answer) == nil
	}
	reply, _ := s.complete(context.Background(), object{"messages": []script.Message{{Role: "user", Content: script.Text(stage)}}})
	return json.Unmarshal([]byte(reply.Content), answer) == nil
}

func (s *simulator) recommend(params) any {
	result := object{"projectSummary": "", "audit": []object{}, "recommendations": []object{}}
	s.aside("evaluating", &result)
	result["success"] = true
	return result
}

func (s *simulator) generate(p params) any {
	var skill struct{ Name, Description, Body string }
	if !s.aside("generating", &skill) {
		return object{"success": false, "error": "Failed to generate a custom skill"}
	}
	dir := s.home
	if p.Scope == "project" {
		dir = filepath.Join(s.workspace, ".autohand")
	}
	dir = filepath.Join(dir, "skills", filepath.Base(skill.Name))
	text := fmt.Sprintf("---\nname: %s\ndescription: %s\nmetadata:\n  agentskill-source: llm-generated\n---\n\n%s\n", skill.Name, skill.Description, skill.Body)
	err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(dir+"/SKILL.md", []byte(text), 0o600))
	return object{"success": err == nil, "skillName": skill.Name, "skillPath": dir + "/SKILL.md"}
}

func (s *simulator) updateSkills(params) any {
	s.notify("learn.progress", object{"status": "updating"})
	results := []object{}
	for name, text := range s.skills {
		if strings.Contains(text, "llm-generated") {
			results = append(results, object{"name": name, "status": "unchanged"})
		}
	}
	return object{"success": true, "updated": 0, "unchanged": len(results), "results": results}
}

func (s *simulator) contextUsage(params) any {
	const toolTokens = 18_000
	messages := len(s.current().snapshot()) * script.OutputTokens
	return object{"tools": toolTokens, "messages": messages, "total": toolTokens + messages, "contextWindow": 128_000}
}
