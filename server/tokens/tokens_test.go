package tokens_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/tokens"
)

func TestMain(m *testing.M) { Main(m) }

func TestTokenWorksForAnotherProcessUntilRevoked(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	issued, other := Must(tokens.InDir(dir).Create(ctx, "acme", api.NewToken{Role: api.Viewer})), tokens.InDir(dir)
	assert.Equal(t, issued.Token, Must(other.Check(ctx, issued.Secret)))
	assert.Empty(t, FilesHolding(dir, strings.TrimPrefix(issued.Secret, issued.ID)))
	assert.Equal(t, os.FileMode(0o600), Must(os.Stat(dir+"/tokens/"+issued.ID+".json")).Mode())

	for _, wrong := range []string{"", "_", issued.ID, issued.ID + "_", issued.Secret + "A", "../tokens/" + issued.Secret, strings.ToLower(issued.Secret)} {
		_, err := other.Check(ctx, wrong)
		assert.ErrorIs(t, err, api.ErrUnauthenticated, wrong)
	}
	assert.ErrorIs(t, other.Revoke(ctx, "rival", issued.ID), agent.ErrNotFound)
	assert.NotContains(t, other.Revoke(ctx, "", issued.Secret).Error(), issued.Secret)
	assert.Empty(t, Must(other.List(ctx, "rival")))
	require.NoError(t, other.Revoke(ctx, "acme", issued.ID))
	_, err := other.Check(ctx, issued.Secret)
	assert.ErrorIs(t, err, api.ErrUnauthenticated)
}

func TestExpiryAndBadRequests(t *testing.T) {
	ctx, keyring := t.Context(), tokens.InDir(t.TempDir())
	_, err := keyring.Check(ctx, Must(keyring.Create(ctx, "acme", api.NewToken{Role: api.Admin, ExpiresIn: time.Nanosecond})).Secret)
	assert.ErrorContains(t, err, "expired")
	for tenant, wanted := range map[string]api.NewToken{
		"../acme": {Role: api.Admin}, "no-role": {}, "past": {Role: api.Admin, ExpiresIn: -1}, "long": {Role: api.Admin, Name: strings.Repeat("x", 257)},
	} {
		_, err := keyring.Create(ctx, tenant, wanted)
		assert.ErrorIs(t, err, agent.ErrInvalid, tenant)
	}
}
