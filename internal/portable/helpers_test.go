package portable_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drover-runtime/drover/internal/archive"
	"github.com/drover-runtime/drover/internal/portable"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/internal/workspace"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	plenty   = 1 << 42
	savedID  = "00000000-0000-4000-8000-000000000000-1700000000000"
	savedDir = "cli/home/.autohand/sessions/" + savedID
)

// folder returns a real path with the given files, which may be made read-only.
func folder(t testing.TB, files ...string) string {
	dir := Must(filepath.EvalSymlinks(t.TempDir()))
	t.Cleanup(func() { _ = workspace.RemoveAll(dir) })
	Write(dir, files...)
	return dir
}

// chain is a session's folder and the layers that are stored of it.
type chain struct {
	t testing.TB
	*portable.Tracker
	dir    string
	stored []byte
	notes  []string
}

func track(t testing.TB, source portable.Source) *chain {
	c := &chain{t: t, Tracker: portable.NewTracker(source), dir: source.Folder}
	t.Cleanup(func() { c.Close() })
	return c
}

// pack makes a layer, and does not store it.
func (c *chain) pack(options portable.Options) []byte {
	var layer bytes.Buffer
	w := archive.NewWriter(c.t.Context(), &layer)
	c.notes = Must(c.Pack(c.t.Context(), w, options))
	require.NoError(c.t, w.Close())
	return layer.Bytes()
}

// store adds a layer, and returns its size.
func (c *chain) store(options ...portable.Options) int {
	chosen := append(options, portable.Options{})[0]
	layer := c.pack(chosen)
	if chosen.Whole || chosen.Export {
		c.stored = nil
	}
	c.stored = append(c.stored, layer...)
	c.Commit()
	return len(layer)
}

func noRecords(io.Reader) error { return nil }

// unpack returns the chain as it goes on in another folder.
func (c *chain) unpack() *chain {
	next := &chain{t: c.t, dir: folder(c.t), stored: bytes.Clone(c.stored)}
	next.Tracker = Must(portable.Unpack(c.t.Context(), bytes.NewReader(c.stored), next.dir, plenty, noRecords))
	c.t.Cleanup(func() { next.Close() })
	return next
}

func (c *chain) settle() string { return Must(portable.Settle(c.t.Context(), c.dir)) }

// describe gives all that a layer should keep of each path.
func describe(dir string) map[string]string {
	found := map[string]string{}
	Must(0, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		switch name, info := path[len(dir)+1:], Must(entry.Info()); info.Mode().Type() {
		case fs.ModeDir:
			found[name] = info.Mode().String()
		case fs.ModeSymlink:
			found[name] = "-> " + Must(os.Readlink(path))
		case 0:
			found[name] = fmt.Sprintf("%v %d %d %.6x", info.Mode(), info.Size(), info.ModTime().Unix(), sha256.Sum256(Must(os.ReadFile(path))))
		}
		return nil
	}))
	return found
}

// writeAt writes into a file, which it makes if need be; with a negative offset, at its end.
func writeAt(path string, offset int64, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	if offset < 0 {
		offset = Must(file.Stat()).Size()
	}
	_, err = file.WriteAt(data, offset)
	return err
}
