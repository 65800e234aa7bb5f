package archive

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drover-runtime/drover/agent"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const plenty = 1 << 30

func write(t *testing.T, path, content string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o700))
}

// describe gives the content of each file, and where each link points.
func describe(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if name := strings.TrimPrefix(path, dir+"/"); entry.Type() == fs.ModeSymlink {
			found[name], err = os.Readlink(path)
		} else if !entry.IsDir() {
			var content []byte
			content, err = os.ReadFile(path)
			found[name] = string(content)
		}
		return err
	}))
	return found
}

// roundTrip returns where dir was extracted, under the name "top".
func roundTrip(t *testing.T, dir string, skip func(string) bool) (string, *Writer) {
	var packed bytes.Buffer
	w, into := NewWriter(t.Context(), &packed), t.TempDir()
	require.NoError(t, w.Tree("top", dir, skip))
	require.NoError(t, w.Close())
	require.NoError(t, Extract(t.Context(), &packed, into, plenty))
	return into + "/top", w
}

func TestTreeRoundTripsAndFollowsNoLink(t *testing.T) {
	dir, outside, then := t.TempDir(), t.TempDir(), time.Unix(1e9, 0)
	long, large := strings.Repeat("é", 100)+"/a\nb", strings.Repeat("x", wholeBytes+1)
	write(t, outside+"/secret", "secret")
	for name, content := range map[string]string{"run.sh": "echo", "empty": "", long: "odd", "large": large, "private/key": "secret"} {
		write(t, dir+"/"+name, content)
	}
	for name, target := range map[string]string{"out": outside, "in": "private/key", "dangling": "nowhere"} {
		require.NoError(t, os.Symlink(target, dir+"/"+name))
	}
	require.NoError(t, syscall.Mkfifo(dir+"/fifo", 0o600))
	require.NoError(t, os.Chmod(dir+"/run.sh", 0o700|fs.ModeSetuid))
	require.NoError(t, os.Chtimes(dir+"/run.sh", then, then))

	copied, w := roundTrip(t, dir, func(path string) bool { return path == "top/private" })
	assert.Equal(t, map[string]string{
		"run.sh": "echo", "empty": "", long: "odd", "large": large, "out": outside, "in": "private/key", "dangling": "nowhere",
	}, describe(t, copied))
	assert.Empty(t, w.Unreadable)
	info, err := os.Stat(copied + "/run.sh")
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o700), info.Mode())
	assert.Equal(t, then, info.ModTime())
}

func TestTreeGoesOnPastWhatVanishesOrIsTooDeep(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a", "b", strings.Repeat("d/", maxDepth+1) + "deep", "z"} {
		write(t, dir+"/"+name, "x")
	}
	copied, w := roundTrip(t, dir, func(path string) bool { return path == "top/b" && os.Remove(dir+"/b") != nil })
	assert.Equal(t, map[string]string{"a": "x", "z": "x"}, describe(t, copied))
	require.Len(t, w.Unreadable, 1)
	assert.ErrorContains(t, w.Unreadable[0], "nested too deeply")
}

func TestFileSwappedForALinkIsNotRead(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/plain", "plain")
	write(t, dir+"/secret", "secret")
	seen, err := os.Lstat(dir + "/plain")
	require.NoError(t, err)
	opened, err := os.Open(dir + "/secret")
	require.NoError(t, err)
	defer opened.Close()
	_, err = (&walk{Writer: NewWriter(t.Context(), io.Discard)}).file(&spot{lastTry: true}, opened, seen)
	assert.Equal(t, unread{errReplaced}, err)
}

func packed(t *testing.T, headers ...tar.Header) []byte {
	var archive bytes.Buffer
	w := NewWriter(t.Context(), &archive)
	for _, header := range headers {
		require.NoError(t, w.add(&header, zeros{}))
	}
	require.NoError(t, w.Close())
	return archive.Bytes()
}

func TestExtractRefuses(t *testing.T) {
	outside := t.TempDir()
	link := func(name, target string) tar.Header {
		return tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeSymlink}
	}
	sound := packed(t, tar.Header{Name: "a", Size: 9})
	altered := bytes.Clone(sound)
	altered[len(altered)-5] ^= 1
	for name, test := range map[string]struct {
		archive []byte
		want    string
	}{
		"a way up":             {packed(t, tar.Header{Name: "a/../../x"}), "leaves the folder"},
		"an absolute path":     {packed(t, tar.Header{Name: outside + "/x"}), "leaves the folder"},
		"a file under a link":  {packed(t, link("l", outside), tar.Header{Name: "l/x"}), "twice"},
		"a link under a link":  {packed(t, link("l", "."), link("l/x", "y")), "twice"},
		"a file over a link":   {packed(t, link("l", outside+"/x"), tar.Header{Name: "l"}), "twice"},
		"a file twice":         {packed(t, tar.Header{Name: "a"}, tar.Header{Name: "./a"}), "twice"},
		"a hard link":          {packed(t, tar.Header{Name: "a", Linkname: "b", Typeflag: tar.TypeLink}), "not a file"},
		"a FIFO":               {packed(t, tar.Header{Name: "a", Typeflag: tar.TypeFifo}), "not a file"},
		"a large file":         {packed(t, tar.Header{Name: "a", Size: 5 * EntryBytes}), "limit of 16384 bytes"},
		"large files together": {packed(t, tar.Header{Name: "a", Size: EntryBytes}, tar.Header{Name: "b", Size: EntryBytes + 1}), "limit"},
		"many folders":         {packed(t, tar.Header{Name: "a/b/c/d/e/f"}), "limit"},
		"no checksum":          {sound[:len(sound)-1], "cut short"},
		"half":                 {sound[:len(sound)/2], "cut short"},
		"a wrong checksum":     {altered, "checksum"},
		"text":                 {[]byte("this is no archive"), "not a gzipped tar"},
		"nothing":              {nil, "cut short"},
	} {
		err := Extract(t.Context(), bytes.NewReader(test.archive), t.TempDir(), 4*EntryBytes)
		assert.ErrorIs(t, err, agent.ErrInvalid, name)
		assert.ErrorContains(t, err, test.want, name)
	}
	assert.Empty(t, describe(t, outside))

	write(t, outside+"/a", "mine")
	assert.ErrorIs(t, Extract(t.Context(), bytes.NewReader(sound), outside, plenty), agent.ErrConflict)
	assert.Equal(t, map[string]string{"a": "mine"}, describe(t, outside))
}

func TestBothEndWithTheirContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, NewWriter(ctx, io.Discard).Bytes("a", []byte("x")), context.Canceled)
	assert.ErrorIs(t, Extract(ctx, bytes.NewReader(packed(t)), t.TempDir(), plenty), context.Canceled)
}
