package portable

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/internal/archive"
)

// watching returns a watch on folders in dir, which it makes.
func watching(t *testing.T, dir string, names ...string) *watch {
	w := newWatch()
	t.Cleanup(w.close)
	require.Nil(t, w.take().places, "nothing is known at first")
	for _, name := range names {
		require.NoError(t, os.MkdirAll(dir+"/"+name, 0o700))
		folder, err := os.Open(dir + "/" + name)
		require.NoError(t, err)
		w.add(name, folder)
		folder.Close()
	}
	return w
}

func TestWatchesShareAFolder(t *testing.T) {
	dir := t.TempDir()
	one := watching(t, dir, "a", "b")
	t.Run("with another", func(t *testing.T) {
		other := watching(t, dir, "a")
		require.NoError(t, os.WriteFile(dir+"/a/x", nil, 0o600))
		assert.Equal(t, archive.Places{"a": {"x": nil}}, other.take().places)
	})
	require.NoError(t, os.WriteFile(dir+"/a/y", nil, 0o600))
	assert.Equal(t, archive.Places{"a": {"x": nil, "y": nil}}, one.take().places)
	assert.Equal(t, archive.Places{}, one.take().places)
}

func TestHugeTreeLeavesWatchesForOthers(t *testing.T) {
	hub := watching(t, "").hub
	hubs.Lock()
	hub.limit = 8
	hubs.Unlock()
	assert.Equal(t, archive.Places{"c": nil, "d": nil}, watching(t, t.TempDir(), "a", "b", "c", "d").take().places)
	assert.Equal(t, archive.Places{}, watching(t, t.TempDir(), "a").take().places)
}

func TestOverflowMeansThatAnythingMayHaveChanged(t *testing.T) {
	text, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	queue, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || queue > 100_000 {
		t.Skip("the kernel's queue is too long to fill")
	}
	dir := t.TempDir()
	busy, quiet := watching(t, dir, "."), watching(t, t.TempDir(), ".")
	var files []*os.File
	for i := range 2 { // in turn, or the kernel would merge their events
		file, err := os.Create(fmt.Sprint(dir, "/", i))
		require.NoError(t, err)
		defer file.Close()
		files = append(files, file)
	}
	hubs.Lock()
	for i := range queue + 1 {
		_, _ = files[i%2].WriteString("x")
	}
	hubs.Unlock()
	assert.Nil(t, busy.take().places)
	assert.Nil(t, quiet.take().places)
}
