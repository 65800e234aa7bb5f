package portable_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/internal/portable"
	. "github.com/drover-runtime/drover/internal/testkit"
)

const seeds = 10

// oddName is not UTF-8, where the file system allows that.
var oddName = map[bool]string{true: "\xff\n", false: "é\n"}[runtime.GOOS == "linux"]

// editor changes a workspace at random, among so few names that they collide.
type editor struct {
	*rand.Rand
	work, outside string
}

func (e editor) path() string {
	path := e.work
	for range 1 + e.IntN(3) {
		path = filepath.Join(path, []string{"a", "b", oddName}[e.IntN(3)])
	}
	return path
}

// size is often near the border of a block or a patch.
func (e editor) size() int {
	return max([]int{0, 0, 0, 100, 100, 64 << 10, 64 << 10, 200 << 10, 1 << 20}[e.IntN(9)]+e.IntN(5)-2, 0)
}

func (e editor) data() []byte {
	data := make([]byte, e.size())
	for i := 0; i < len(data) && len(data)%4 > 0; i += 1 + e.IntN(2000) {
		data[i] = byte(e.Int())
	}
	return data
}

// edit tries one change, which may well fail.
func (e editor) edit() {
	path, other := e.path(), e.path()
	_ = os.MkdirAll(filepath.Dir(path), 0o755)
	switch e.IntN(17) {
	case 0, 1:
		_ = os.WriteFile(path, e.data(), 0o644)
	case 2, 3:
		_ = writeAt(path, -1, e.data())
	case 4, 5:
		_ = writeAt(path, int64(e.size()+e.size()), e.data())
	case 6:
		_ = os.Truncate(path, int64(e.size()+e.size()))
	case 7:
		_ = os.RemoveAll(path)
	case 8, 9:
		_ = os.RemoveAll(other)
		_ = os.Rename(path, other)
	case 10:
		_ = os.Mkdir(path, 0o750)
	case 11:
		_ = os.Remove(path)
		_ = os.Symlink(fmt.Sprint("missing/", e.IntN(2)), path)
	case 12:
		_ = os.Chmod(path, []fs.FileMode{0o500, 0o555, 0o700, 0o777}[e.IntN(4)])
	case 13:
		_ = os.Chtimes(path, time.Time{}, time.Unix(1e9+e.Int64N(2), 0))
	case 14:
		// Out of sight and back, so that no event tells of what is inside.
		if os.Rename(path, e.outside+"/away") == nil {
			_ = writeAt(e.outside+"/away/a", 0, e.data())
			_ = os.Rename(e.outside+"/away", path)
		}
	case 15:
		if syscall.Mkfifo(e.work+"/special", 0o600) != nil {
			_ = os.Remove(e.work + "/special")
		}
	case 16:
		// Two folders change places.
		if os.Rename(path, e.work+"/swap") == nil {
			_ = os.Rename(other, path)
			_ = os.Rename(e.work+"/swap", other)
		}
	}
}

func TestLayersUnpackToWhatWasPacked(t *testing.T) {
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			c := track(t, portable.Source{Folder: folder(t, "work/a", "first")})
			e := editor{rand.New(rand.NewPCG(seed, 0)), c.dir + "/work", folder(t)}
			for round := range 40 {
				for range e.IntN(8) {
					e.edit()
				}
				options := portable.Options{Whole: e.IntN(20) == 0, Thorough: e.IntN(10) == 0}
				if e.IntN(4) == 0 {
					c.pack(options)
					continue
				}
				c.store(options)
				require.Empty(t, c.notes)
				switch e.IntN(12) {
				case 0:
					require.NoError(t, c.Save("tag"))
					c.Close()
					e.edit()
					c.Tracker = portable.LoadTracker(portable.Source{Folder: c.dir}, "tag")
					Must(0, os.Remove(c.dir+"/layers.index"))
				case 1:
					next := c.unpack()
					require.Equal(t, describe(c.dir), describe(next.dir), "round %d", round)
					c, e.work = next, next.dir+"/work"
				}
			}
			c.store()
			require.Equal(t, describe(c.dir), describe(c.unpack().dir))
		})
	}
}

func TestLayersCatchUpWithAnAgentThatWritesMeanwhile(t *testing.T) {
	t.Parallel()
	c := track(t, portable.Source{Folder: folder(t, "work/a", "first")})
	e, done := editor{rand.New(rand.NewPCG(1, 1)), c.dir + "/work", folder(t)}, make(chan struct{})
	go func() {
		defer close(done)
		for range 1500 {
			e.edit()
		}
	}()
	for writing := true; writing; c.store() {
		select {
		case <-done:
			writing = false
		default:
		}
	}
	require.Equal(t, describe(c.dir), describe(c.unpack().dir))
}
