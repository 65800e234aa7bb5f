package fleet

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

func TestSourceIsPackedOnceAndWithinTheLimit(t *testing.T) {
	p, dir := &packs{dir: t.TempDir()}, t.TempDir()
	Write(dir, "file", "1")
	first := Must(p.get(t.Context(), source{dir: dir}))
	require.NoError(t, os.Truncate(dir+"/file", runtime.MaxUploadBytes))
	assert.Equal(t, first, Must(p.get(t.Context(), source{dir: dir})))
	_, err := p.get(t.Context(), source{dir: dir, isolation: agent.Copy})
	assert.ErrorIs(t, err, agent.ErrBadWorkspace)
	assert.ErrorContains(t, err, "more than the 2 GiB")
}
