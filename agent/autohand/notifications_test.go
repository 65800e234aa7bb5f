package autohand

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

// assertKept checks that a typed value holds all of what was on the wire. It
// pairs members with Go's fields, so that an empty one must have a field too.
func assertKept(t *testing.T, where string, wire any, typed reflect.Value) {
	members, isObject := wire.(map[string]any)
	items, isArray := wire.([]any)
	switch {
	case isObject && typed.Kind() == reflect.Struct:
		fields := map[string]reflect.Value{}
		for field, value := range typed.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			fields[strings.ReplaceAll(name, "_", "")] = value
		}
		for name, member := range members {
			if field, ok := fields[strings.ToLower(name)]; assert.True(t, ok, "%s.%s has no field", where, name) {
				assertKept(t, where+"."+name, member, field)
			}
		}
	case isArray && typed.Kind() == reflect.Slice && typed.Type() != reflect.TypeFor[json.RawMessage]():
		require.Len(t, items, typed.Len(), where)
		for i, item := range items {
			assertKept(t, where, item, typed.Index(i))
		}
	case wire == nil:
		assert.True(t, typed.IsZero(), where)
	default:
		assert.JSONEq(t, string(codec.MustMarshal(wire)), string(codec.MustMarshal(typed.Interface())), where)
	}
}

func assertTyped(t *testing.T, line string) {
	var wire struct {
		Method string
		Params map[string]any
	}
	require.NoError(t, json.Unmarshal([]byte(line), &wire))
	_, events := hear(line + "\n")
	require.Len(t, events, 1, line)
	payload := events[0].Payload()
	require.Equal(t, kinds[wire.Method], payload.Kind(), line)
	if stamp, ok := wire.Params["timestamp"]; ok {
		assert.Equal(t, stamp, events[0].Time.UTC().Format("2006-01-02T15:04:05.000Z"))
		delete(wire.Params, "timestamp")
	}
	assertKept(t, wire.Method, wire.Params, reflect.ValueOf(payload))
}

func TestRecordedNotificationsLoseNothing(t *testing.T) {
	count := 0
	for _, line := range transcripts(t, "*") {
		var message struct{ Method string }
		if json.Unmarshal(line.Out, &message) == nil && message.Method != "" {
			assertTyped(t, string(line.Out))
			count++
		}
	}
	require.Positive(t, count)
	t.Log(count, "notifications")
}

func TestEveryHookIsTyped(t *testing.T) {
	const usage = `"tokensUsed":9,"tokensUsageStatus":"actual","toolCallsCount":2,"duration":1.5`
	hooks := map[string]string{
		"preTool":           `"toolId":"1","toolName":"a","args":{"keptAsIs":{"timestamp":1,"step":{"innerName":2}}}`,
		"postTool":          `"toolId":"1","toolName":"a","success":true,"duration":2.5,"output":"o"`,
		"fileModified":      `"filePath":"a","changeType":"create","toolId":"1"`,
		"prePrompt":         `"instruction":"i","mentionedFiles":["a"]`,
		"postResponse":      usage,
		"stop":              usage,
		"sessionError":      `"error":"e","code":"c","context":{"httpStatus":500}`,
		"rateLimit":         `"error":"e","code":"c","retryAfterMs":20,"httpStatus":429,"model":"m","provider":"p"`,
		"sessionStart":      `"sessionType":"resume"`,
		"sessionEnd":        `"reason":"quit","duration":3`,
		"subagentStop":      `"subagentId":"1","subagentName":"n","subagentType":"t","success":false,"duration":4,"error":"e"`,
		"permissionRequest": `"tool":"t","path":"p","command":"c","args":{"dryRun":true}`,
		"notification":      `"notificationType":"t","message":"m"`,
		"contextCompacted":  `"croppedCount":5,"summary":"s","usagePercent":0.4,"reason":"r"`,
		"contextOverflow":   `"tokensBefore":9,"tokensAfter":4,"croppedCount":5,"usagePercent":1.1`,
		"contextWarning":    `"usagePercent":0.8,"remainingTokens":200`,
		"contextCritical":   `"usagePercent":0.9,"remainingTokens":100`,
	}
	for name, params := range hooks {
		assertTyped(t, notification("hook."+name, `{"timestamp":"2026-01-02T03:04:05.678Z",`+params+`}`))
	}
	for method := range kinds {
		if name, isHook := strings.CutPrefix(method, namespace+"hook."); isHook {
			assert.Contains(t, hooks, name)
		}
	}
}

func TestOddLinesDoNotEndTheStream(t *testing.T) {
	delta := func(text string) string { return notification("messageUpdate", `{"delta":"`+text+`"}`) }
	said := func(texts ...string) (payloads []agent.Payload) {
		for _, text := range texts {
			payloads = append(payloads, agent.MessageDelta{Delta: text})
		}
		return payloads
	}
	noise := func(text string) []agent.Payload { return []agent.Payload{agent.Noise{Text: text}} }
	for line, want := range map[string][]agent.Payload{
		"":                    nil,
		" \t\r":               nil,
		"\uFEFF" + delta("a"): said("a"),
		delta("a") + "\r":     said("a"),
		"[" + delta("a") + "," + delta("b") + "]": said("a", "b"),
		delta(`\ud83d`):   said("\uFFFD"),
		delta("\xf0\x9f"): said("\uFFFD"),
		`{"params" : {"delta":"a"} , "method":"autohand.messageUpdate"}`: said("a"),
		`{"method":"autohand.messageUpdate"}`:                            said(""),
		notification("novel", `{"camelCase":1}`):                         {agent.Unknown{Method: "autohand.novel", Params: []byte(`{"camelCase":1}`)}},
		notification("ping", `[1]`):                                      {agent.Unknown{Method: "autohand.ping", Params: []byte(`[1]`)}},
		notification("messageUpdate", `{"delta":1}`):                     {agent.Unknown{Method: "message.delta", Params: []byte(`{"delta":1}`)}},
		`{"jsonrpc":"2.0","id":"nobody's","result":{}}`:                  nil,
		`{"id":0,"result":{}}`:                                           noise(`{"id":0,"result":{}}`),
		"[info] started":                                                 noise("[info] started"),
		"{}":                                                             noise("{}"),
		delta("a")[:60]:                                                  noise(delta("a")[:60]),
		delta("a") + " and more":                                         noise(delta("a") + " and more"),
		strings.Repeat("[", 1<<20):                                       noise(strings.Repeat("[", maxNoise)),
	} {
		_, events := hear(line + "\n" + delta("next"))
		var got []agent.Payload
		for _, event := range events {
			got = append(got, event.Payload())
		}
		assert.Equal(t, append(want, said("next")...), got, "%.200q", line)
	}
}

func FuzzTranslate(f *testing.F) {
	f.Add(notification("stepEnd", `{"timestamp":"2026-01-02T03:04:05Z","step":{"toolCalls":[{"args":{"aB":[]}}],"a\"b":1}}`))
	f.Add(notification("ping", `{"timestamp":"9999-01-02T03:04:05Z"}`) + "\r\n[1,{\"result\":1}]")
	f.Add(notification("novel", `{"tools":[[],{}],"\ud800":"\udc00"}`))
	f.Add(notification("novel", strings.Repeat("[", 9999)+strings.Repeat("]", 9999)))
	f.Fuzz(func(t *testing.T, lines string) {
		input := []byte(lines + "\n" + notification("modeChange", `{"mode":"last"}`))
		events, _ := translate(input, time.Unix(1, 0))
		clear(input)
		for _, event := range events {
			require.True(t, json.Valid(event.Data), "%q", event.Data)
			require.False(t, strings.ContainsAny(string(event.Data), "\r\n"))
			require.True(t, event.Time.Equal(time.Unix(0, event.Time.UnixNano())))
			require.NotNil(t, event.Payload())
		}
		require.Equal(t, agent.ModeChanged{Mode: "last"}, events[len(events)-1].Payload())
	})
}
