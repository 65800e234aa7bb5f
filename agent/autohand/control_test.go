package autohand

import (
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
)

func TestYoloAliasIsUsedOnlyWhenTheMethodIsMissing(t *testing.T) {
	for answer, want := range map[string][]string{
		`"result": {"success": true}`:                       {"autohand.yoloSet"},
		`"error": {"code": -32603, "message": "broken"}`:    {"autohand.yoloSet"},
		`"error": {"code": -32601, "message": "no method"}`: {"autohand.yoloSet", "autohand.yolo.set"},
	} {
		ours, theirs := net.Pipe()
		called := make(chan []string)
		go func() {
			var methods []string
			var call struct{ ID, Method string }
			for calls, reply := json.NewDecoder(theirs), answer; calls.Decode(&call) == nil; reply = `"result": {"success": true}` {
				methods = append(methods, call.Method)
				fmt.Fprintf(theirs, `{"jsonrpc": "2.0", "id": %q, %s}`+"\n", call.ID, reply)
			}
			called <- methods
		}()
		client := Connect(Link{In: ours, Out: ours}, func(Output) {})
		require.ErrorIs(t, client.SetYolo(t.Context(), "allow:*", 0), agent.ErrInvalid)
		assert.Equal(t, strings.Contains(answer, "broken"), client.SetYolo(t.Context(), "allow:*", time.Minute) != nil)
		ours.Close()
		assert.Equal(t, want, <-called)
	}
}

func TestAbsentHostsRequestsAreAcknowledgedAndNeverAnswered(t *testing.T) {
	var written []string
	AcknowledgeAll(strings.NewReader(
		notification("hook.permissionRequest", `{"tool": "shell"}`)+"\n"+
			notification("permissionRequest", `{"requestId": "one"}`)+"\nnot JSON\n"+
			notification("directoryAccessRequest", `{"requestId": "two"}`)+"\n"),
		func(line []byte) { written = append(written, string(line)) })
	require.Len(t, written, 2)
	assert.Contains(t, written[0], `"method":"autohand.permissionAcknowledged","params":{"requestId":"one"}`)
	assert.Contains(t, written[1], `"method":"autohand.directoryAccessAcknowledged","params":{"requestId":"two"}`)
}

func FuzzNewBundle(f *testing.F) {
	f.Add("---\nname: a\ndescription: b\n---\nbody")
	f.Fuzz(func(t *testing.T, text string) {
		if bundle, err := NewBundle(text); err == nil {
			assert.Regexp(t, skillName(), bundle.Name)
		}
	})
}
