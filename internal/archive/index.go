package archive

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cespare/xxhash/v2"
)

// Index is what the layers so far hold of a folder, sorted by name. It is never
// changed: the next one shares all but the folders on the way to a change.
type Index []Entry

// Entry is a file, folder or link. Its fields are exported to be stored.
type Entry struct {
	Name string
	// Stamp vouches for the content, unless it is zero.
	Stamp uint64
	// Sum is of a link's target, or of a file's first block.
	Sum  uint64
	Size int64
	Time uint32
	Mode fs.FileMode
	More *More
}

// More is what a folder or a large file needs besides.
type More struct {
	Entries Index
	// Blocks are those after the first that are not all zero, in order.
	Blocks []Block
}

// Block is the sum of blockBytes of a file.
type Block struct {
	At  int64
	Sum uint64
}

const blockBytes = 64 << 10

func (e Entry) more() More {
	if e.More == nil {
		return More{}
	}
	return *e.More
}

func (e Entry) is(kind fs.FileMode) bool { return e.Name != "" && e.Mode.Type() == kind }

func (x Index) find(name string) (int, bool) {
	return slices.BinarySearchFunc(x, name, func(e Entry, name string) int { return strings.Compare(e.Name, name) })
}

// edit replaces the entry of a name. An empty entry removes it.
type edit struct {
	name  string
	entry Entry
}

// with applies edits that are sorted by name.
func (x Index) with(edits []edit) Index {
	if len(edits) == 0 {
		return x
	}
	size := len(x)
	for _, e := range edits {
		if _, had := x.find(e.name); had {
			size--
		}
		if e.entry.Name != "" {
			size++
		}
	}
	next := make(Index, 0, size)
	for _, e := range edits {
		i, had := x.find(e.name)
		if next, x = append(next, x[:i]...), x[i:]; had {
			x = x[1:]
		}
		if e.entry.Name != "" {
			next = append(next, e.entry)
		}
	}
	return append(next, x...)
}

// sum is zero for zeros of any length, which is what a hole reads as.
func sum(data []byte) uint64 {
	if blank(data) {
		return 0
	}
	return max(xxhash.Sum64(data), 1)
}

func blank(data []byte) bool {
	return len(data) == 0 || data[0] == 0 && bytes.Equal(data[1:], data[:len(data)-1])
}

// Stamp sums up what changes when a file does. It is zero if the file changed so
// recently that a further change could be given the same time.
func Stamp(info fs.FileInfo) uint64 {
	stat := info.Sys().(*syscall.Stat_t)
	changed, tick := changeTime(stat), 50*time.Millisecond
	if changed.Nanosecond() == 0 {
		tick = 2 * time.Second
	}
	if time.Since(changed) < tick {
		return 0
	}
	facts := make([]byte, 0, 40)
	for _, fact := range []int64{info.Size(), info.ModTime().UnixNano(), changed.UnixNano(), int64(stat.Ino), int64(info.Mode())} {
		facts = binary.LittleEndian.AppendUint64(facts, uint64(fact))
	}
	return max(xxhash.Sum64(facts), 1)
}

// Places are where in a folder to look for changes. Nil is everywhere.
type Places map[string]Places

// Add takes in a path with all below it, and returns how many names that took.
func (p Places) Add(path string) (added int) {
	for p != nil {
		name, rest, deeper := strings.Cut(path, "/")
		inner, has := p[name]
		if !has {
			added++
		}
		if !deeper {
			p[name] = nil
			break
		}
		if !has {
			inner = Places{}
			p[name] = inner
		}
		p, path = inner, rest
	}
	return added
}

// Join returns the places in either, and uses both up.
func (p Places) Join(other Places) Places {
	if p == nil || other == nil {
		return nil
	}
	for name, inner := range other {
		if mine, has := p[name]; has {
			inner = mine.Join(inner)
		}
		p[name] = inner
	}
	return p
}
