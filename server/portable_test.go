package server_test

import (
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/server/api"
)

// exportedSession returns the archive of a new session, which is then deleted.
func exportedSession(c caller, files ...string) string {
	var out bytes.Buffer
	info := Must(c.Start(c.site.Ctx, api.NewSession{Hibernated: true}))
	Write(info.Workspace, files...)
	Must(c.Session(info.ID).Export(c.site.Ctx, &out))
	require.Equal(c.site.T, http.StatusNoContent, c.do("DELETE /v1/sessions/"+info.ID+"?discard=true", "").status)
	return out.String()
}

func TestSessionMovesBetweenServers(t *testing.T) {
	from := simulated(t).as("default", admin)
	to, ctx := serve(Simulated(t), server.Config{}).as("default", admin), from.site.Ctx
	id := from.start(Unrestricted).ID
	from.run(id, "run git init -q; echo kept > notes")
	var exported bytes.Buffer
	assert.Contains(t, Must(from.Session(id).Export(ctx, &exported))[0], "git objects are compressed")

	assert.Equal(t, id, Must(to.Import(ctx, bytes.NewReader(exported.Bytes()))).ID)
	assert.Contains(t, to.run(id, "run cat notes", "echo"), "kept")
	_, err := to.Import(ctx, &exported)
	assert.ErrorIs(t, err, agent.ErrConflict)
	_, err = to.Session("ses_none").Export(ctx, io.Discard)
	assert.ErrorIs(t, err, agent.ErrNotFound)
}

func TestImportPastTheLimitIsRefused(t *testing.T) {
	t.Parallel()
	c := serve(Simulated(t), server.Config{MaxImportBytes: 1 << 20}).as("default", admin)
	large := string(Must(io.ReadAll(io.LimitReader(rand.Reader, 8<<20))))
	archive := exportedSession(c, "large", large)
	_, err := c.Import(c.site.Ctx, bytes.NewBufferString(archive))
	assert.ErrorIs(t, err, agent.ErrInvalid)
	assert.ErrorContains(t, err, "limit of 1048576 bytes")
}

// trickle gives a little at each tick.
type trickle struct {
	from  io.Reader
	bytes int
	tick  <-chan time.Time
}

func (t trickle) Read(buffer []byte) (int, error) {
	<-t.tick
	return t.from.Read(buffer[:min(len(buffer), t.bytes)])
}

func TestImportMayBeSlowButMayNotStall(t *testing.T) {
	t.Parallel()
	const patience = 500 * time.Millisecond
	c := serve(Simulated(t), server.Config{Patience: patience}).as("default", admin)
	archive := exportedSession(c, "notes", "kept")

	stalled, rest := io.Pipe()
	defer rest.Close()
	_, err := c.Import(c.site.Ctx, io.MultiReader(bytes.NewBufferString(archive[:100]), stalled))
	assert.ErrorIs(t, err, agent.ErrClosed)

	info := Must(c.Import(c.site.Ctx, trickle{bytes.NewBufferString(archive), len(archive) / 20, time.Tick(patience / 10)}))
	assert.Equal(t, "kept", Read(info.Workspace, "notes"))
}
