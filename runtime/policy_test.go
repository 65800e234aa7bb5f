package runtime_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

func TestRestrictedLetsReadsThrough(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{Workspace: r.Folder("notes.txt", "marmalade"), Policy: agent.Policy{Mode: agent.ModeRestricted}})
		assert.Contains(t, a.Run("write made x", "run touch made", "read notes.txt", "echo"), "marmalade")
		assert.NoFileExists(t, a.Info().Workspace+"/made")
	})
}

func TestDocumentedListsBehaveAsWritten(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		policy := agent.Policy{
			Mode: agent.ModeInteractive, Allow: []string{"read_file", "write_file", "git_status"}, Deny: []string{"delete_path", "run_command"},
			AllowPatterns: []string{"git *", "npm install"}, DenyPatterns: []string{"rm -rf", "sudo"},
		}
		a := r.Agent(agent.Spec{Workspace: r.Repository("keep.txt", "marmalade"), Policy: policy})
		a.Run("write made.txt new", `call delete_path {"path": "keep.txt"}`, "run git tag one", `call shell {"command": "git tag two"}`,
			`call append_file {"path": "keep.txt", "contents": "!"}`, "call git_status", "read keep.txt")
		assert.Equal(t, "new", a.File("made.txt"))
		assert.Equal(t, "marmalade", a.File("keep.txt"))
		assert.Empty(t, Git(a.Info().Workspace, "tag"), "deny wins over an allow pattern")
		assert.True(t, r.LastRequest().Holds("marmalade"))

		policy.Deny = []string{"delete_path"}
		require.NoError(t, a.Session().Policy().Set(r.Ctx, policy))
		a.Run("run git tag three", "run git tag four; touch escaped", `call run_command {"command": "git", "args": ["status", "&&", "touch", "escaped"]}`,
			"run git status && sh -c 'rm -fr keep.txt'")
		assert.Equal(t, "three", Git(a.Info().Workspace, "tag"))
		assert.NoFileExists(t, a.Info().Workspace+"/escaped")
		assert.Equal(t, "marmalade", a.File("keep.txt"))
		assert.Empty(t, All[agent.ApprovalRequested](a))
	})
}

func TestYoloHonoursItsPatternAndItsDeadline(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{Policy: agent.Policy{Yolo: "allow:read,write", YoloTimeout: time.Hour}})
		deadline := a.Info().YoloUntil
		a.Kill()
		r.Reopen()
		a.Run("write made.txt new")
		assert.Equal(t, "new", a.File("made.txt"))
		assert.Equal(t, deadline, a.Info().YoloUntil)
		mustAsk(t, a)

		policy := a.Session().Policy()
		for _, err := range []error{
			policy.SetYolo(r.Ctx, "allow:*", 0), policy.SetYolo(r.Ctx, "allow:*", -time.Second),
			policy.SetYolo(r.Ctx, "nonsense", time.Hour), policy.SetMode(r.Ctx, "nonsense"),
		} {
			require.ErrorIs(t, err, agent.ErrInvalid)
		}
		require.NoError(t, policy.SetYolo(r.Ctx, "allow:*", time.Nanosecond))
		mustAsk(t, a)
	})
}

func TestTimeoutEndsUnrestrictedMode(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	a := r.Agent(agent.Spec{Policy: agent.Policy{Mode: agent.ModeUnrestricted, Yolo: "allow:*", YoloTimeout: time.Nanosecond}})
	mustAsk(t, a)
	deadline := a.Info().YoloUntil
	require.NoError(t, a.Session().Policy().ClearYolo(r.Ctx))
	assert.Equal(t, deadline, a.Info().YoloUntil)
	mustAsk(t, a)
}

func TestModeChangesAtRunTimeAndSurvivesRestarts(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		turn := a.Begin("Go on.", "run echo pending >> log")
		a.Pending()
		require.NoError(t, a.Session().Policy().SetMode(runtime.WithCaller(r.Ctx, "operator"), "bypassPermissions"))
		a.Finish(turn)
		a.Kill()
		r.Reopen()
		a.Run("run echo restarted >> log")
		assert.Equal(t, "pending\nrestarted\n", a.File("log"))
		assert.Equal(t, "operator", a.Audit(agent.AuditPolicy)[1].By)
		require.NoError(t, a.Session().Policy().SetMode(r.Ctx, agent.ModeInteractive))
		mustAsk(t, a)
	})
}

func TestExternalDeciderFailsClosed(t *testing.T) {
	decider := func(ctx context.Context, approval agent.Approval) (agent.Decision, error) {
		switch strings.TrimPrefix(approval.Call.Command, "touch ") {
		case "error":
			return allow, errors.New("no")
		case "panic":
			panic("no")
		case "slow":
			<-ctx.Done()
			return allow, nil
		case "blank":
			return agent.Decision{}, nil
		}
		return allow, nil
	}
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{Policy: agent.Policy{Mode: agent.ModeExternal}})
		a.Run("run touch error", "run touch panic", "run touch slow", "run touch blank", "run touch allowed")
		var made []string
		for _, entry := range Must(os.ReadDir(a.Info().Workspace)) {
			made = append(made, entry.Name())
		}
		assert.Equal(t, []string{".autohand", "allowed"}, made)
		assert.Contains(t, a.Audit(agent.AuditDecision)[1].Reason, "panicked")
	}, func(c *runtime.Config) {
		c.Deciders, c.DeciderTimeout = map[string]runtime.Decider{"": decider}, time.Second
	})
}

func TestWebhookIsSignedAndFailsClosed(t *testing.T) {
	t.Parallel()
	const secret = "0123456789abcdef"
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := string(Must(io.ReadAll(r.Body)))
		mac := hmac.New(sha256.New, []byte(secret))
		fmt.Fprintf(mac, "%s.%s.%s", r.Header.Get("Webhook-Id"), r.Header.Get("Webhook-Timestamp"), body)
		assert.Equal(t, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)), r.Header.Get("Webhook-Signature"))
		if strings.Contains(body, "broken") {
			w.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprint(w, `{"decision": "allow", "by": "review service"}`)
	}))
	defer hook.Close()
	r := Simulated(t, func(c *runtime.Config) {
		c.Deciders = map[string]runtime.Decider{"hook": Must(runtime.Webhook(hook.URL, secret))}
	})
	a := r.Agent(agent.Spec{Policy: agent.Policy{Mode: agent.ModeExternal, Decider: "hook"}})
	a.Run("run touch broken", "run touch allowed")
	assert.NoFileExists(t, a.Info().Workspace+"/broken")
	assert.FileExists(t, a.Info().Workspace+"/allowed")
	assert.Equal(t, "decider hook: review service", a.Audit(agent.AuditDecision)[1].By)
}
