package supervisor

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/drover-runtime/drover/internal/failpoint"
)

// Keep lets a program outlive its host. Its keeper spools the output meanwhile.
type Keep struct {
	// Dir is a new folder for the keeper, which only its owner may reach.
	Dir string
	// Grace is how long the keeper waits for a host before it ends the tree.
	Grace time.Duration
	// Note is handed to the host that adopts it.
	Note []byte
}

// keeperOf returns the live keeper of a folder. A lock dies with its holder, so
// a reused pid is never taken for it.
func keeperOf(dir string) *os.Process {
	file, err := os.Open(filepath.Join(dir, lockFile))
	if err != nil {
		return nil
	}
	defer file.Close()
	holder := func() int {
		lock := syscall.Flock_t{Type: syscall.F_WRLCK}
		if syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &lock) != nil || lock.Type == syscall.F_UNLCK {
			return 0
		}
		return int(lock.Pid)
	}
	pid := holder()
	if pid <= 0 {
		return nil
	}
	// The handle pins the process, so look again while holding it.
	keeper, _ := os.FindProcess(pid)
	if holder() != pid {
		_ = keeper.Release()
		return nil
	}
	return keeper
}

// Kept reports whether a folder has a live keeper.
func Kept(dir string) bool {
	keeper := keeperOf(dir)
	return keeper != nil && keeper.Release() == nil
}

// Dismiss has a folder's keeper, if it has one, end its tree and exit. Then it
// removes the folder.
func Dismiss(dir string) {
	if keeper := keeperOf(dir); keeper != nil {
		_ = keeper.Signal(syscall.SIGTERM)
		for deadline := time.Now().Add(keeperPatience); Kept(dir) && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
		reap(keeper)
	}
	_ = os.RemoveAll(dir) // what is left is tried again at the next start
}

// Adopt takes over the program that is kept in a folder, with its output from
// the given offset. Mark is the one that it was started with.
func Adopt(dir, mark string, offset int64) (_ *Process, err error) {
	p := &Process{mark: mark, keeper: keeperOf(dir), keptIn: dir}
	if p.keeper == nil {
		return nil, errors.New("its keeper is gone")
	}
	defer func() {
		if err != nil {
			p.hangUp()
			_ = p.keeper.Release()
			err = fmt.Errorf("adopt: %w", err)
		}
	}()
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	control, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), socketFile)})
	if err != nil {
		return nil, err
	}
	p.control, p.reports = control, json.NewDecoder(control)
	theirs, err := pairs(&p.in, &p.Stdout)
	if err != nil {
		return nil, err
	}
	token, err := os.ReadFile(filepath.Join(dir, tokenFile))
	_ = control.SetDeadline(time.Now().Add(2 * keeperPatience))
	hello := append(binary.BigEndian.AppendUint64(nil, uint64(offset)), token...)
	_, _, sendErr := control.WriteMsgUnix(hello, syscall.UnixRights(int(theirs[0].Fd()), int(theirs[1].Fd())), nil)
	closeAll(theirs)
	failpoint.Reach(failpoint.DuringAdopt)
	var first report
	if err := cmp.Or(err, sendErr, p.reports.Decode(&first)); err != nil {
		return nil, err
	}
	_ = control.SetDeadline(time.Time{})
	p.PID, p.Received, p.Note, p.Stdin = first.PID, first.Received, first.Note, framed{p.in}
	return p, nil
}

// framed is a kept program's input.
type framed struct{ net.Conn }

// WriteNumbered writes a command that the keeper remembers by its number.
func (f framed) WriteNumbered(number uint64, line []byte) error {
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(make([]byte, 0, frameHeader), number), uint32(len(line)))
	if failpoint.Enabled && number != 0 {
		failpoint.Reach(failpoint.BeforeCommand)
		defer failpoint.Reach(failpoint.AfterCommand)
		n, _ := f.Conn.Write(header) // the next write fails too
		header = header[n:]
		failpoint.Reach(failpoint.DuringCommand)
	}
	_, err := (&net.Buffers{header, line}).WriteTo(f.Conn)
	return err
}

func (f framed) Write(line []byte) (int, error) { return len(line), f.WriteNumbered(0, line) }

// Close ends the program's input, which hanging up alone does not.
func (f framed) Close() error {
	_ = f.SetWriteDeadline(time.Now().Add(time.Second))
	return errors.Join(f.WriteNumbered(0, nil), f.Conn.Close())
}

// Kept reports whether the program can outlive its host.
func (p *Process) Kept() bool { return p.keptIn != "" }

// Committed lets the keeper drop the output before an offset.
func (p *Process) Committed(offset int64) {
	if p.Kept() {
		p.order(order{Committed: offset})
	}
}

// Leave lets go of a kept program, which runs on. Wait then returns at once.
func (p *Process) Leave() {
	p.kill.Do(func() {
		p.left.Store(true)
		p.hangUp()
	})
}

// Release ends a kept program's keeper, once its exit and output are on record.
func (p *Process) Release() {
	if p.Kept() && !p.left.Load() {
		p.hangUp()
		reap(p.keeper)
		_ = os.RemoveAll(p.keptIn) // what is left is tried again at the next start
	}
}
