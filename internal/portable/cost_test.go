package portable_test

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/internal/archive"
	"github.com/drover-runtime/drover/internal/portable"
	. "github.com/drover-runtime/drover/internal/testkit"
)

func TestLayerGrowsWithTheChange(t *testing.T) {
	t.Parallel()
	c := track(t, portable.Source{Folder: folder(t, "work/log", noise(50_000), "work/dir/large", noise(3<<20), "work/dir/same", "same")})
	work := c.dir + "/work"
	assert.Greater(t, c.store(), 1<<20)
	for _, test := range []struct {
		name   string
		change func() error
		most   int
	}{
		{"nothing", func() error { return nil }, 100},
		{"an append", func() error { return writeAt(work+"/log", -1, []byte("more")) }, 400},
		{"an append to a large file", func() error { return writeAt(work+"/dir/large", -1, []byte("more")) }, 400},
		{"an edit in a large file", func() error { return writeAt(work+"/dir/large", 1<<20, []byte("edit")) }, 64 << 10},
		{"a mode", func() error { return os.Chmod(work+"/dir/large", 0o600) }, 400},
		{"the same again", func() error { return os.WriteFile(work+"/log", []byte(Read(work, "log")), 0) }, 400},
		{"a renamed folder", func() error { return os.Rename(work+"/dir", work+"/renamed") }, 400},
		{"a renamed file", func() error { return os.Rename(work+"/renamed/large", work+"/large") }, 400},
		{"a removal", func() error { return os.RemoveAll(work + "/renamed") }, 400},
	} {
		require.NoError(t, test.change())
		assert.Less(t, c.store(), test.most, test.name)
	}
	assert.Equal(t, describe(c.dir), describe(c.unpack().dir))
}

func TestHolesAreNotRead(t *testing.T) {
	t.Parallel()
	const far = 1 << 40
	c := track(t, portable.Source{Folder: folder(t, "work/sparse", "start")})
	if err := writeAt(c.dir+"/work/sparse", far, []byte("end")); err != nil {
		t.Skip(err)
	}
	assert.Less(t, c.store(), 2000)
	moved := Must(os.Open(c.unpack().dir + "/work/sparse"))
	defer moved.Close()
	assert.Equal(t, "end", string(Must(io.ReadAll(io.NewSectionReader(moved, far, 10)))))
}

func TestWriteThroughAnotherNameIsSeen(t *testing.T) {
	c := track(t, portable.Source{Folder: folder(t, "work/a/one", "before")})
	require.NoError(t, os.Link(c.dir+"/work/a/one", c.dir+"/work/two"))
	c.store()
	Write(c.dir, "work/two", "after")
	c.store()
	assert.Equal(t, "after", Read(c.unpack().dir, "work/a/one"))
}

func TestFolderMayComeLater(t *testing.T) {
	c := track(t, portable.Source{Folder: folder(t) + "/later"})
	c.store()
	require.NoError(t, c.Save("tag"))
	Write(c.dir, "work/a", "a")
	c.store()
	assert.Equal(t, describe(c.dir), describe(c.unpack().dir))
}

func TestSavedTrackerNeedsItsTagAndItsChecksum(t *testing.T) {
	source := portable.Source{Folder: folder(t, "work/a", noise(10_000))}
	c := track(t, source)
	c.store()
	require.NoError(t, c.Save("tag"))
	c.Close()
	assert.Nil(t, portable.LoadTracker(source, "other"))
	c.Tracker = portable.LoadTracker(source, "tag")
	assert.Less(t, c.store(), 100)
	saved := source.Folder + "/layers.index"
	require.NoError(t, writeAt(saved, Must(os.Stat(saved)).Size()-8, []byte("oops")))
	assert.Nil(t, portable.LoadTracker(source, "tag"))
}

type counter int

func (c *counter) Write(data []byte) (int, error) { *c += counter(len(data)); return len(data), nil }

func heapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // for what pools hold
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// BenchmarkPack has folders of 100 files of 1 KB, of which one changes.
func BenchmarkPack(b *testing.B) {
	for _, files := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(files, " files"), func(b *testing.B) {
			c := track(b, portable.Source{Folder: folder(b)})
			for i := range files {
				Write(c.dir, fmt.Sprintf("work/%02d/%d/file-%02d.txt", i/10_000, i/100%100, i%100), noise(1000))
			}
			pack := func(options portable.Options) (size counter) {
				w := archive.NewWriter(b.Context(), &size)
				Must(c.Pack(b.Context(), w, options))
				require.NoError(b, w.Close())
				c.Commit()
				return size
			}
			before := heapBytes()
			pack(portable.Options{})
			index := heapBytes() - before
			for _, run := range []struct {
				name    string
				options portable.Options
			}{{"change", portable.Options{}}, {"thorough", portable.Options{Thorough: true}}, {"whole", portable.Options{Whole: true}}} {
				b.Run(run.name, func(b *testing.B) {
					var size counter
					for b.Loop() {
						Write(c.dir, "work/00/5/file-50.txt", noise(1000))
						size = pack(run.options)
					}
					b.ReportMetric(float64(size), "layer-B")
					b.ReportMetric(float64(index), "index-B")
				})
			}
			b.Run("unpack", func(b *testing.B) {
				c.t = b
				c.store(portable.Options{Whole: true})
				for b.Loop() {
					c.unpack()
				}
			})
		})
	}
}
