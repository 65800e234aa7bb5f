package runtime_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

func TestAdoptedAgentsOldCredentialsStayMasked(t *testing.T) {
	t.Parallel()
	const old = "rotated-0123456789"
	r := Simulated(t, kept(t), func(c *runtime.Config) { c.CLI.Env["DEPLOY_TOKEN"] = old })
	a := r.Agent(unrestricted)
	require.NoError(t, r.Detach())
	r.Config.CLI.Env["DEPLOY_TOKEN"] = "current-0123456789"
	r.Reopen()
	output := a.Run("run echo $DEPLOY_TOKEN | tee seen", "echo")
	assert.Equal(t, old+"\n", a.File("seen"))
	assert.NotContains(t, output, old)
	assertUnnoticed(t, a)
}
