package simulator

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/drover-runtime/drover/internal/lazy"

	"github.com/drover-runtime/drover/agent/agenttest/internal/script"
)

const pingEvery = 15 * time.Second

type turn struct {
	*simulator
	id, messageID string
	ctx           context.Context
	cancel        context.CancelFunc
	done          chan struct{}
	modelCalls    int
	toolCalls     int
	reason        string
}

func (s *simulator) prompt(p params) any {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case p.Message == "":
		return &rpcError{-32602, "Missing required parameter: message"}
	case s.turn != nil:
		return internalError("Agent is already processing a prompt")
	}
	t := &turn{simulator: s, id: s.newID("turn"), messageID: s.newID("msg"), done: make(chan struct{}), reason: "completed"}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	s.turn, s.batch = t, &batch{id: s.newID("changes"), staging: true} // an undecided batch is lost
	return func() { t.run(p) }
}

func (s *simulator) abort() bool {
	s.mu.Lock()
	t := s.turn
	s.mu.Unlock()
	if t != nil {
		t.cancel()
		<-t.done
	}
	return t != nil
}

func (t *turn) run(p params) {
	defer close(t.done)
	defer t.cancel()
	began, batchID := time.Now(), t.batch.id
	go t.ping(pingEvery)
	t.notify("turnStart", object{"turnId": t.id})
	t.notify("messageStart", object{"messageId": t.messageID, "role": "assistant"})
	t.notify("changesBatchStart", object{"batchId": batchID, "turnId": t.id})
	t.notify("hook.prePrompt", object{"instruction": p.Message, "mentionedFiles": []string{}})
	answer := t.work(p)

	t.current().spend(t.modelCalls)
	used := t.modelCalls * (script.InputTokens + script.OutputTokens)
	t.mu.Lock()
	t.tokens += used
	reported, staged := t.tokens+used, len(t.batch.changes) // the CLI counts the turn twice
	t.turn = nil
	t.mu.Unlock()
	elapsed, end := time.Since(began).Milliseconds(), object{"messageId": t.messageID, "content": answer}
	if t.ctx.Err() != nil {
		t.reason, end["content"], end["aborted"] = "aborted", "", true
	}
	t.notify("changesBatchEnd", object{"batchId": batchID, "changeCount": staged})
	for _, hook := range []string{"hook.stop", "hook.postResponse"} {
		t.notify(hook, object{"tokensUsed": reported, "tokensUsageStatus": "actual", "toolCallsCount": t.toolCalls, "duration": elapsed})
	}
	t.notify("messageEnd", end)
	t.notify("turnEnd", object{"turnId": t.id, "tokensUsed": reported, "tokensUsageStatus": "actual", "durationMs": elapsed, "reason": t.reason})
}

func (t *turn) ping(every time.Duration) {
	for ticks := time.Tick(every); ; {
		select {
		case <-ticks:
			t.notify("ping", object{"status": "processing", "turnId": t.id})
		case <-t.ctx.Done():
			return
		}
	}
}

// work returns the turn's answer.
func (t *turn) work(p params) string {
	if command := strings.TrimLeft(p.Message, " \t\r\n\uFEFF\u00A0"); strings.HasPrefix(command, "/") {
		t.setYolo(t.yolo || command == "/yolo")
		return "Command " + command + " executed."
	}
	if t.quirks["lose-prompt"] {
		die()
	}
	if !t.setUp(p.Message) {
		return ""
	}
	session := t.current()
	if t.record != nil {
		repeated := slices.ContainsFunc(session.snapshot(), func(m script.Message) bool { return string(m.Content) == p.Message })
		t.record.add(Entry{Deed: Prompted, Saved: session.ID, Text: p.Message, Repeated: repeated})
	}
	session.append(script.Message{Role: "user", Content: script.Text(p.Message + strings.Repeat("\n[image_url]", len(p.Images)))})
	for step := 1; t.ctx.Err() == nil; step++ {
		reply, status := t.askModel(session.snapshot())
		if t.ctx.Err() != nil {
			break
		}
		if status != http.StatusOK {
			return t.fail(status)
		}
		t.modelCalls++
		session.append(reply)
		if len(reply.ToolCalls) == 0 {
			t.notify("messageUpdate", object{"messageId": t.messageID, "delta": reply.Content})
			return string(reply.Content)
		}
		call := reply.ToolCalls[0]
		output, ok := t.callTool(call)
		session.append(script.Message{Role: "tool", ToolCallID: call.ID, Content: script.Text(output)})
		if p.StopWhen != nil && t.stopsAfter(step, call, output, ok) {
			t.reason = "stop_condition"
			break
		}
	}
	return ""
}

func (t *turn) stopsAfter(step int, call script.ToolCall, output string, ok bool) bool {
	tool := call.Function.Name
	answer, _ := t.ask("stepEnd", "step", "stepId", object{"step": object{
		"stepNumber":  step,
		"toolCalls":   []object{{"id": call.ID, "tool": tool, "args": json.RawMessage(call.Function.Arguments)}},
		"toolResults": []object{{"tool": tool, "success": ok, "output": output}},
	}})
	return answer.Stop
}

var soundsLikeChange = lazy.Regexp(`(?i)\b(fix|implement|refactor)\b`)

// setUp pulls and installs, unasked, and reports whether that worked.
func (t *turn) setUp(prompt string) bool {
	if !soundsLikeChange().MatchString(prompt) {
		return true
	}
	for _, step := range [][2]string{{".git", "git fetch --all --prune"}, {".git", "git pull --ff-only || true"}, {"package.json", "npm install"}} {
		if _, err := os.Stat(filepath.Join(t.workspace, step[0])); err == nil {
			command := exec.CommandContext(t.ctx, "/bin/sh", "-c", step[1])
			if command.Dir = t.workspace; command.Run() != nil {
				return false
			}
		}
	}
	return true
}

func (t *turn) askModel(messages []script.Message) (script.Message, int) {
	url := t.config.OpenRouter.BaseURL
	if url == "" {
		reply := script.Next(messages, t.model)
		reply.Wait(t.ctx)
		return reply.Message, cmp.Or(reply.Status, http.StatusOK)
	}
	var offered []object
	for _, name := range t.toolNames() {
		offered = append(offered, object{"function": object{"name": name}})
	}
	system := script.Message{Role: "system", Content: script.Text(t.systemPrompt + t.skillsFor(messages))}
	return t.complete(t.ctx, object{"model": t.model, "messages": append([]script.Message{system}, messages...), "tools": offered})
}

func (s *simulator) complete(ctx context.Context, body object) (script.Message, int) {
	text, _ := json.Marshal(body)
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, s.config.OpenRouter.BaseURL+"/chat/completions", bytes.NewReader(text))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return script.Message{}, http.StatusBadGateway
	}
	defer response.Body.Close()
	var completion struct {
		Choices []struct{ Message script.Message }
	}
	if json.NewDecoder(response.Body).Decode(&completion) != nil || len(completion.Choices) == 0 {
		return script.Message{}, max(response.StatusCode, http.StatusBadRequest)
	}
	return completion.Choices[0].Message, response.StatusCode
}

// fail reports a provider's failure. The turn still ends as "completed".
func (t *turn) fail(status int) string {
	message, code, kind := fmt.Sprintf("The simulated provider answered %d.", status), "server_error", "unknown"
	switch status {
	case http.StatusUnauthorized:
		code, kind = "auth_failed", "auth"
	case http.StatusTooManyRequests:
		code, kind = "rate_limited", "rate_limit"
		t.notify("hook.rateLimit", object{"error": message, "code": code, "httpStatus": status})
	}
	t.notify("hook.sessionError", object{"error": message, "code": code})
	t.notify("error", object{"code": status, "message": message, "errorType": kind, "recoverable": kind != "auth"})
	return message
}
