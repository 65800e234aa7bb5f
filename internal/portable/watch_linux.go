package portable

import (
	"bytes"
	"encoding/binary"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover-runtime/drover/internal/archive"
)

const (
	watchMask = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE | unix.IN_CREATE | unix.IN_DELETE |
		unix.IN_MOVE | unix.IN_EXCL_UNLINK | unix.IN_ONLYDIR
	// Past maxPlaces changed names, a watch only remembers that anything may have changed.
	maxPlaces = 10_000
	// drainPause lets events gather, far fewer than the kernel's queue holds.
	drainPause = 5 * time.Millisecond
)

// watch gathers where a tree has changed. A folder that it cannot watch counts as
// changed every time, so a lack of watches costs time and nothing else.
type watch struct {
	// hub is nil if the kernel had no instance to give.
	hub *hub
	// The rest is guarded by hubs. dirs has the path of each watched folder.
	dirs map[int32]string
	changes
	noted int
	// leaving is the path that the rename with this cookie has taken away.
	leaving string
	cookie  uint32
}

// hub is the process's inotify instance, which lasts while it has watches.
type hub struct {
	file   *os.File
	fd     int
	users  map[*watch]bool
	byDir  map[int32][]*watch
	buffer []byte
	// limit leaves half of the user's watches to the agents' own tools.
	limit int
	ended chan struct{}
}

var hubs struct {
	sync.Mutex
	current *hub
}

func newWatch() *watch {
	w := &watch{dirs: map[int32]string{}}
	hubs.Lock()
	defer hubs.Unlock()
	if hubs.current == nil {
		hubs.current = newHub()
	}
	if w.hub = hubs.current; w.hub != nil {
		w.hub.users[w] = true
	}
	return w
}

func newHub() *hub {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil
	}
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
	most, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	h := &hub{
		file: os.NewFile(uintptr(fd), "inotify"), fd: fd, users: map[*watch]bool{}, byDir: map[int32][]*watch{},
		buffer: make([]byte, 64<<10), limit: max(most, 8192) / 2, ended: make(chan struct{}),
	}
	go h.follow()
	return h
}

// follow keeps the kernel's queue short, until the file is closed.
func (h *hub) follow() {
	defer close(h.ended)
	conn, err := h.file.SyscallConn()
	for err == nil {
		time.Sleep(drainPause)
		err = conn.Read(func(uintptr) bool {
			hubs.Lock()
			defer hubs.Unlock()
			return h.drain()
		})
	}
}

// drain takes in the events that are queued now, and reports whether there were any.
func (h *hub) drain() bool {
	queued, err := unix.IoctlGetInt(h.fd, unix.TIOCINQ)
	for left := queued; left > 0 && err == nil; {
		var n int
		if n, err = unix.Read(h.fd, h.buffer); err != nil {
			break
		}
		for events := h.buffer[:n]; len(events) > 0; {
			field := func(i int) uint32 { return binary.NativeEndian.Uint32(events[4*i:]) }
			event, end := unix.InotifyEvent{Wd: int32(field(0)), Mask: field(1), Cookie: field(2)}, unix.SizeofInotifyEvent+field(3)
			h.event(event, bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00"))
			events = events[end:]
		}
		left -= n
	}
	if err != nil {
		h.event(unix.InotifyEvent{Mask: unix.IN_Q_OVERFLOW}, nil)
	}
	return queued > 0
}

func (h *hub) event(event unix.InotifyEvent, name []byte) {
	dir, mask := event.Wd, event.Mask
	if mask&unix.IN_Q_OVERFLOW != 0 {
		for w := range h.users {
			w.places = nil
		}
	}
	for _, w := range h.byDir[dir] {
		if mask&unix.IN_IGNORED != 0 {
			w.note(w.dirs[dir])
			delete(w.dirs, dir)
		} else if len(name) > 0 {
			w.touched(path.Join(w.dirs[dir], string(name)), event)
		}
	}
	if mask&unix.IN_IGNORED != 0 {
		delete(h.byDir, dir)
	}
}

func (w *watch) touched(path string, event unix.InotifyEvent) {
	if w.note(path); event.Mask&unix.IN_MOVED_FROM != 0 {
		w.leaving, w.cookie = path, event.Cookie
	} else if event.Mask&unix.IN_MOVED_TO != 0 && event.Cookie == w.cookie && len(w.moves) < maxMoves {
		w.moves = append(w.moves, archive.Move{From: w.leaving, To: path})
	}
}

func (w *watch) note(path string) {
	if w.noted += w.places.Add(path); path == "." || w.noted > maxPlaces {
		w.places = nil
	}
}

// take returns where there were changes since it was last called. Every write that
// has returned by now is among them.
func (w *watch) take() (taken changes) {
	if w.hub == nil {
		return taken
	}
	hubs.Lock()
	defer hubs.Unlock()
	w.hub.drain()
	// The first half of a rename is forgotten, since a move needs both its ends among the places.
	taken, w.changes, w.noted, w.cookie = w.changes, changes{places: archive.Places{}}, 0, 0
	return taken
}

// mark has the next take return a path.
func (w *watch) mark(path string) {
	hubs.Lock()
	defer hubs.Unlock()
	w.note(path)
}

// add watches an open folder, or learns its new path. One tree gets at most a
// quarter of the watches, so that a huge one leaves some for the others.
func (w *watch) add(path string, dir *os.File) {
	h := w.hub
	if h == nil {
		return
	}
	hubs.Lock()
	defer hubs.Unlock()
	added, err := unix.InotifyAddWatch(h.fd, "/proc/self/fd/"+strconv.Itoa(int(dir.Fd())), watchMask)
	if err != nil {
		w.note(path)
		return
	}
	id := int32(added)
	if _, has := w.dirs[id]; !has {
		if h.byDir[id] = append(h.byDir[id], w); len(w.dirs) >= h.limit/4 || len(h.byDir) > h.limit {
			w.release(id)
			w.note(path)
			return
		}
	}
	w.dirs[id] = path
}

// release gives up a folder, which other trees may share.
func (w *watch) release(id int32) {
	h := w.hub
	delete(w.dirs, id)
	if h.byDir[id] = slices.DeleteFunc(h.byDir[id], func(other *watch) bool { return other == w }); len(h.byDir[id]) == 0 {
		delete(h.byDir, id)
		_, _ = unix.InotifyRmWatch(h.fd, uint32(id)) // the folder may be gone
		h.drain()                                    // each removal is an event
	}
}

func (w *watch) close() {
	h := w.hub
	if h == nil {
		return
	}
	hubs.Lock()
	delete(h.users, w)
	last := len(h.users) == 0
	if last {
		hubs.current = nil
	} else {
		for id := range w.dirs {
			w.release(id)
		}
	}
	hubs.Unlock()
	if last {
		h.file.Close()
		<-h.ended
	}
}
