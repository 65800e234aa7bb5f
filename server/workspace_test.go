package server_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/archive"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
)

// packed is an archive of pairs of a file's name and its content.
func packed(files ...string) string {
	var out bytes.Buffer
	w := archive.NewWriter(context.Background(), &out)
	for i := 0; i < len(files); i += 2 {
		Must(0, w.Bytes(files[i], []byte(files[i+1])))
	}
	return Must(&out, w.Close()).String()
}

// bench is a hibernated session of a tenant that may run commands.
type bench struct {
	caller
	client.Workspace
	info agent.SessionInfo
}

func newBench(t *testing.T, config server.Config) bench {
	t.Parallel()
	NeedConfinement(t)
	a := serve(Simulated(t, withTenants(map[string]runtime.TenantConfig{"a": {RemoteExec: true}, "b": {}})), config).as("a", admin)
	info := Must(a.Start(a.site.Ctx, api.NewSession{Hibernated: true, Policy: Unrestricted}))
	return bench{a, a.Session(info.ID).Workspace(), info}
}

func (b bench) upload(text string) error {
	return b.Upload(b.site.Ctx, strings.NewReader(text), int64(len(text)))
}

func TestUploadReplacesOnlyAWorkspaceThatHasHadNoTurn(t *testing.T) {
	b := newBench(t, server.Config{})
	require.NoError(t, b.upload(packed("first", "1")))
	require.NoError(t, b.upload(packed("latin1", "caf\xe9\n")))
	assert.NoFileExists(t, b.info.Workspace+"/first")
	for _, bad := range []string{packed("../out", "1"), packed("cut", "short")[:40], "text"} {
		assert.ErrorIs(t, b.upload(bad), agent.ErrInvalid)
	}
	assert.Empty(t, Must(b.Diff(b.site.Ctx)).Patch)
	b.run(b.info.ID, "run rm latin1")
	assert.Contains(t, Must(b.Diff(b.site.Ctx)).Patch, "-caf\xe9\n")
	Must(b.Session(b.info.ID).Hibernate(b.site.Ctx))
	assert.ErrorIs(t, b.upload(packed()), agent.ErrConflict)
	assert.Len(t, Must(os.ReadDir(filepath.Dir(filepath.Dir(b.info.Workspace)))), 1, "what was sent is gone")
}

func TestUploadedFilesAreNeverTakenForDroversOwn(t *testing.T) {
	b := newBench(t, server.Config{})
	other := b.site.Folder("precious", "kept")
	require.NoError(t, b.upload(packed("origin.json", fmt.Sprintf(`{"repository": %q, "admin": %[1]q}`, other))))
	assert.Equal(t, "kept", Read(other, "precious"))
}

func TestExecIsOptInConfinedAndOnRecord(t *testing.T) {
	b := newBench(t, server.Config{Heartbeat: time.Millisecond})
	ctx, first, second := b.site.Ctx, packed("answer", "42"), packed("in/more", "43")
	command := api.Exec{
		Line: fmt.Sprintf(`cat "$VERIFY_DIR/answer" "$TASK_FILE"; printf %%s "$TASK_WORD"; cat %s/drover.db 2>/dev/null`, b.site.Config.Dir), Timeout: time.Minute,
		Env: map[string]string{"TASK_WORD": private},
		Folders: []api.Folder{
			{Bytes: int64(len(first)), Variables: map[string]string{"VERIFY_DIR": "."}}, {Bytes: int64(len(second)), Variables: map[string]string{"TASK_FILE": "in/more"}},
		},
	}
	assert.Equal(t, api.Exit{Code: 1, Status: "exit status 1", Output: "4243" + private}, Must(b.Exec(ctx, command, strings.NewReader(first), strings.NewReader(second))))
	records := Must(b.Audit(ctx, agent.AuditFilter{Tool: "exec"})).Items
	require.Len(t, records, 2)
	assert.Equal(t, []string{b.info.ID, "error"}, []string{records[0].Session, records[1].Outcome})
	assert.Contains(t, records[0].By, "a-admin")
	assert.Contains(t, string(records[0].Args), "VERIFY_DIR/answer")
	assert.NotContains(t, string(records[0].Args), private)
	assert.True(t, Must(b.Exec(ctx, api.Exec{Line: "sleep 600", Timeout: 20 * time.Millisecond})).TimedOut)

	for _, bad := range []string{
		`{"line": "true"}`, `{"line": "true", "timeout": "7h"}`, `{"line": "true", "timeout": "1s", "env": {"LD_PRELOAD": "x"}}`, `{"line": "true", "timeout": "1s"} more`,
		`{"line": "true", "timeout": "1s", "folders": [{"variables": {"TASK_A": "../.."}}]}` + first, `{"line": "true", "timeout": "1s", "read": ["/"]}`, `{"line`,
	} {
		got := b.do("POST /v1/sessions/"+b.info.ID+"/workspace/exec", bad)
		assert.Contains(t, got.body, `"code":"invalid"`, bad)
	}
	other := b.site.as("b", admin)
	got := other.do("POST /v1/sessions/"+Must(other.Start(ctx, api.NewSession{Hibernated: true})).ID+"/workspace/exec", `{"line": "true", "timeout": "1s"}`)
	assert.Equal(t, http.StatusForbidden, got.status)
	assert.Contains(t, got.body, "remote_exec")
}

func TestExecRunsAloneAndEndsWithItsRequestOrToken(t *testing.T) {
	b := newBench(t, server.Config{})
	for _, revoke := range []bool{false, true} {
		ctx, cancel := context.WithCancel(b.site.Ctx)
		defer cancel()
		ended := make(chan error)
		go func() {
			_, err := b.Exec(ctx, api.Exec{Line: fmt.Sprintf("touch %t; sleep 600 & sleep 600", revoke), Timeout: time.Hour})
			ended <- err
		}()
		b.site.Until("the command runs", func() bool { _, err := os.Stat(fmt.Sprint(b.info.Workspace, "/", revoke)); return err == nil })
		_, err := b.Exec(ctx, api.Exec{Line: "true", Timeout: time.Hour})
		assert.ErrorIs(t, err, agent.ErrQuota)
		if revoke {
			require.NoError(t, b.site.keyring.Revoke(ctx, "a", b.token.ID))
			b.site.handler.Load().Recheck()
		} else {
			cancel()
		}
		assert.ErrorIs(t, <-ended, client.ErrOutcomeUnknown)
		b.site.Until("the command is gone", func() bool {
			return len(b.site.Processes()) == 0 && (revoke || b.upload(packed()) == nil)
		})
	}
}

func TestQuietCommandShowsLifeThroughAnotherNode(t *testing.T) {
	NeedConfinement(t)
	f := threeNodes(t, server.Config{Heartbeat: 10 * time.Millisecond}, withTenants(map[string]runtime.TenantConfig{"ada": {RemoteExec: true}}))
	ada := f.b.as("ada", admin)
	id := f.on(f.a, ada, Unrestricted)
	Must(ada.Session(id).Hibernate(f.b.Ctx))
	files := packed("wait", "until test -e go; do sleep 0.01; done; echo done")
	require.NoError(t, ada.Session(id).Workspace().Upload(f.b.Ctx, strings.NewReader(files), int64(len(files))))
	response := ada.open("POST /v1/sessions/"+id+"/workspace/exec", `{"line": "sh wait", "timeout": "1m"}`)
	defer response.Body.Close()
	assert.Equal(t, ":\n\n:\n\n", string(Must(io.ReadAll(io.LimitReader(response.Body, 6)))))
	Write(Must(ada.Session(id).Info(f.b.Ctx)).Workspace, "go", "")
	assert.Contains(t, string(Must(io.ReadAll(response.Body))), `"output":"done\n"`)
}
