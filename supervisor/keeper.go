package supervisor

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/drover-runtime/drover/internal/reexec"
)

const (
	keeperHelper = "keeper"
	markVariable = "DROVER_TREE"
)

func init() { reexec.Handle(keeperHelper, keep) }

// keep is the keeper's main. Descriptors 3, 4 and 5 are its control socket and
// the program's stdin and stdout.
func keep([]string) int {
	runtime.LockOSThread() // the program's death signal is tied to this thread
	for fd := 3; fd <= 5; fd++ {
		syscall.CloseOnExec(fd)
	}
	control := os.NewFile(3, "control")
	reports := json.NewEncoder(control)
	var command Command
	if json.NewDecoder(control).Decode(&command) != nil {
		return 1
	}
	end := make(chan os.Signal, 1)
	signal.Notify(end, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)

	program, output, err := spawn(command, os.NewFile(4, "stdin"), os.NewFile(5, "stdout"))
	if err != nil {
		failure := report{Error: err.Error()}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOEXEC) {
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

	status := awaitProgram(program.Pid)
	endTree(program.Pid)
	// Where orphans cannot be adopted, one may still hold the pipe.
	_ = output.SetReadDeadline(time.Now().Add(time.Second))
	_ = reports.Encode(report{Exit: &Exit{Code: status.ExitStatus(), Status: describe(status), Tail: <-tail}})
	return 0
}

func spawn(command Command, stdin, stdout *os.File) (*os.Process, *os.File, error) {
	defer stdin.Close()
	defer stdout.Close()
	if err := adoptOrphans(); err != nil {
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
	program, err := os.StartProcess(command.Path, append([]string{command.Path}, command.Args...), &os.ProcAttr{
		Dir:   command.Dir,
		Env:   append(command.Env, markVariable+"="+command.Mark),
		Files: files,
		Sys:   programAttributes(),
	})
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
