package supervisor

import (
	"cmp"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/drover-runtime/drover/internal/reexec"
)

const (
	keeperHelper = "keeper"
	markVariable = "DROVER_TREE"
)

// unrunnable are the errors that blame the program's file.
var unrunnable = []error{syscall.ENOENT, syscall.EACCES, syscall.EPERM, syscall.ENOEXEC, syscall.ENOTDIR, syscall.ELOOP}

func init() { reexec.Handle(keeperHelper, keep) }

// keep is the keeper's main. Descriptors 3, 4 and 5 are its control socket and
// the program's stdin and stdout.
func keep([]string) int {
	runtime.LockOSThread() // the program's death signal is tied to this thread
	withholdDescriptors()
	control, stdin, stdout := connection(os.NewFile(3, "control")), os.NewFile(4, "stdin"), os.NewFile(5, "stdout")
	reports := json.NewEncoder(control)
	var command Command
	if gob.NewDecoder(control).Decode(&command) != nil {
		return 1
	}
	dismissed, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	var kept *relay
	var first visitor
	var err error
	if command.Keep != nil {
		first = visitor{control: control, in: connection(stdin), out: connection(stdout)}
		kept, stdin, stdout, err = newRelay(*command.Keep)
	}
	if err == nil {
		// A host that died before the folder was locked has a successor that may have
		// looked for it already. White space fails to reach it, and is no report.
		_, err = io.WriteString(control, "\n")
	}
	var t *tree
	if err == nil {
		t, err = plant(command, stdin, stdout)
	}
	if err != nil {
		failure := report{Error: err.Error()}
		if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == command.Path && slices.Contains(unrunnable, failed.Err) {
			failure.PID = -1
		}
		_ = reports.Encode(failure)
		return 1
	}
	_ = reports.Encode(report{PID: t.program.Pid})

	hostless, giveUp := context.WithCancel(dismissed)
	defer giveUp()
	if kept != nil {
		go func() { defer giveUp(); kept.serve(first, t) }()
		<-hostless.Done()
		t.kill()
		<-t.ended
		return 0
	}
	go func() { defer giveUp(); t.obey(control, func(int64) {}) }()
	context.AfterFunc(hostless, t.kill)
	<-t.ended
	_ = reports.Encode(report{Exit: &t.exit})
	return 0
}

// connection puts an inherited socket in the network poller, where it holds no thread.
func connection(file *os.File) net.Conn {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		panic(err)
	}
	return conn
}

// tree is the program and its descendants, as their keeper sees them.
type tree struct {
	program *os.Process
	// ended is closed once they are all gone, and exit is set.
	ended chan struct{}
	exit  Exit
}

func plant(command Command, stdin, stdout *os.File) (*tree, error) {
	if command.Fence != "" && FenceLeft(command.Fence) <= 0 {
		return nil, errors.New("the host's lease has run out")
	}
	program, output, err := spawn(command, stdin, stdout)
	if err != nil {
		return nil, err
	}
	t := &tree{program: program, ended: make(chan struct{})}
	tail := make(chan string, 1)
	go func() { tail <- readTail(output, cmp.Or(command.TailBytes, 8<<10)) }()
	var overMemory, fenced atomic.Bool
	if command.MemoryLimit > 0 {
		go func() {
			for treeMemory("self") <= command.MemoryLimit {
				time.Sleep(250 * time.Millisecond)
			}
			overMemory.Store(true)
			t.kill()
		}()
	}
	if command.Fence != "" {
		go func() {
			awaitFence(command.Fence)
			fenced.Store(true)
			t.kill()
		}()
	}
	go func() {
		status := awaitProgram(program.Pid)
		endTree(program.Pid)
		// Where orphans cannot be adopted, one may still hold the pipe.
		_ = output.SetReadDeadline(time.Now().Add(time.Second))
		t.exit = Exit{Code: status.ExitStatus(), Status: describe(status), Tail: <-tail, OverMemory: overMemory.Load(), Fenced: fenced.Load()}
		close(t.ended)
	}()
	return t, nil
}

func (t *tree) kill() { _ = t.program.Kill() }

// obey carries out a host's orders until it hangs up, or dies.
func (t *tree) obey(control io.Reader, commit func(offset int64)) {
	for orders := json.NewDecoder(control); ; {
		var next order
		if orders.Decode(&next) != nil {
			return
		}
		if commit(next.Committed); next.Kill {
			t.kill()
		}
	}
}

// withholdDescriptors keeps the keeper's own from the program, and any that the
// host was started with, such as a service manager's sockets.
func withholdDescriptors() {
	for fd := 3; fd <= 5; fd++ {
		syscall.CloseOnExec(fd)
	}
	open, _ := os.ReadDir("/dev/fd")
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > 5 {
			syscall.CloseOnExec(fd)
		}
	}
}

func spawn(command Command, stdin, stdout *os.File) (*os.Process, *os.File, error) {
	defer stdin.Close()
	defer stdout.Close()
	if err := adoptOrphans(); err != nil {
		return nil, nil, err
	}
	// StartProcess would blame the program for a missing folder.
	if _, err := os.Stat(cmp.Or(command.Dir, "/") + "/."); err != nil {
		return nil, nil, err
	}
	output, stderr, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer stderr.Close()
	files := []*os.File{stdin, stdout, stderr}
	if command.Capture {
		files = []*os.File{os.Stdin, stderr, stderr} // the keeper's stdin is /dev/null
	}
	env := slices.DeleteFunc(command.Env, func(entry string) bool { return strings.HasPrefix(entry, markVariable+"=") })
	argv := append([]string{command.Path}, command.Args...)
	attributes := &os.ProcAttr{Dir: cmp.Or(command.Dir, "/"), Env: append(env, markVariable+"="+command.Mark), Files: files, Sys: programAttributes()}
	if command.Confinement != nil {
		program, err := startConfined(*command.Confinement, argv, attributes)
		return program, output, err
	}
	program, err := os.StartProcess(command.Path, argv, attributes)
	return program, output, err
}

// awaitProgram reaps adopted orphans until the program itself exits.
func awaitProgram(pid int) syscall.WaitStatus {
	for {
		var status syscall.WaitStatus
		if reaped, err := syscall.Wait4(-1, &status, 0, nil); reaped == pid || errors.Is(err, syscall.ECHILD) {
			return status
		}
	}
}

// endTree kills every descendant. Each death hands that process's children to
// the keeper, so it is done when the keeper has none.
func endTree(group int) {
	_ = syscall.Kill(-group, syscall.SIGKILL)
	for {
		reaped, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.ECHILD) {
			return
		}
		if reaped == 0 {
			killChildren()
			time.Sleep(time.Millisecond)
		}
	}
}

func readTail(r io.Reader, limit int) string {
	var tail []byte
	chunk := make([]byte, 16<<10)
	for {
		n, err := r.Read(chunk)
		tail = append(tail, chunk[:n]...)
		if len(tail) > 2*limit || err != nil {
			tail = append(tail[:0], tail[max(0, len(tail)-limit):]...)
		}
		if err != nil {
			return strings.ToValidUTF8(string(tail), "\uFFFD")
		}
	}
}

func describe(status syscall.WaitStatus) string {
	if status.Signaled() {
		return "signal: " + status.Signal().String()
	}
	return "exit status " + strconv.Itoa(status.ExitStatus())
}
