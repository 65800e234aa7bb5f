package textfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEncodingsAndLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	_, err := Read(path, 3)
	require.ErrorIs(t, err, fs.ErrNotExist)
	for _, content := range []string{"aé", "\uFEFFaé", "\xff\xfea\x00\xe9\x00", "\xfe\xff\x00a\x00\xe9"} {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		text, err := Read(path, 3)
		require.NoError(t, err)
		assert.Equal(t, "aé", string(text))
		_, err = Read(path, 2)
		assert.ErrorContains(t, err, path+" is larger than the limit")
	}
}
