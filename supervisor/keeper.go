package supervisor

import (
	"cmp"
	"encoding/gob"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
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
	control := os.NewFile(3, "control")
	reports := json.NewEncoder(control)
	var command Command
	if gob.NewDecoder(control).Decode(&command) != nil {
		return 1
	}
	end := make(chan os.Signal, 1)
	signal.Notify(end, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)

	program, output, err := spawn(command, os.NewFile(4, "stdin"), os.NewFile(5, "stdout"))
	if err != nil {
		failure := report{Error: err.Error()}
		if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == command.Path && slices.Contains(unrunnable, failed.Err) {
			failure.PID = -1
		}
		_ = reports.Encode(failure)
		return 1
	}
	_ = reports.Encode(report{PID: program.Pid})
	tail := make(chan string, 1)
	go func() { tail <- readTail(output, cmp.Or(command.TailBytes, 8<<10)) }()
	go func() {
		_, _ = io.Copy(io.Discard, control) // ends when the host asks, or dies
		end <- syscall.SIGHUP
	}()
	go func() {
		<-end
		_ = program.Kill()
	}()

	var overMemory atomic.Bool
	if command.MemoryLimit > 0 {
		go func() {
			for ticks := time.Tick(250 * time.Millisecond); treeMemory("self") <= command.MemoryLimit; <-ticks {
			}
			overMemory.Store(true)
			_ = program.Kill()
		}()
	}
	status := awaitProgram(program.Pid)
	endTree(program.Pid)
	// Where orphans cannot be adopted, one may still hold the pipe.
	_ = output.SetReadDeadline(time.Now().Add(time.Second))
	_ = reports.Encode(report{Exit: &Exit{Code: status.ExitStatus(), Status: describe(status), Tail: <-tail, OverMemory: overMemory.Load()}})
	return 0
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
	attributes := &os.ProcAttr{Dir: command.Dir, Env: append(env, markVariable+"="+command.Mark), Files: files, Sys: programAttributes()}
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
