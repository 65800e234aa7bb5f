package simulator

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func die() {
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	sleepForEver()
}

// misbehave takes one of the script's steps that no real CLI offers.
func (t *turn) misbehave(fault, with string) {
	var count, size, rate int
	_, _ = fmt.Sscan(with, &count, &size, &rate)
	switch fault {
	case "crash":
		die()
	case "hang":
		t.ping(20 * time.Millisecond)
	case "freeze":
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	case "deaf":
		t.reading.Lock()
		sleepForEver()
	case "flood", "pace":
		t.flood(count, size, rate)
	case "huge":
		t.write(t.delta(nil, strings.Repeat("x", count)))
	case "stream":
		for word := range strings.SplitAfterSeq(with, " ") {
			t.notify("messageUpdate", object{"messageId": t.messageID, "delta": word})
			t.notify("toolUpdate", object{"toolId": "streamed", "output": word, "stream": "stdout"})
		}
	case "raw":
		text, _ := strconv.Unquote(with)
		t.write([]byte(text))
	case "stderr":
		_, _ = os.Stderr.Write(append(bytes.Repeat([]byte("noise\n"), count/6), "last words\n"...))
		os.Exit(1)
	case "orphan":
		child := exec.Command("sleep", "3600")
		child.Stdout, child.SysProcAttr = os.Stdout, &syscall.SysProcAttr{Setsid: true}
		_ = child.Start()
	case "ungoverned":
		t.notify("toolStart", object{"toolId": "unasked", "toolName": "run_command", "args": object{"command": "true"}})
		<-t.ctx.Done()
	}
}

func (t *turn) delta(line []byte, text string) []byte {
	line = append(line, `{"jsonrpc":"2.0","method":"autohand.messageUpdate","params":{"messageId":"`...)
	line = append(append(line, t.messageID...), `","delta":"`...)
	line = append(append(line, text...), `","timestamp":"`...)
	return append(append(line, now()...), "\"}}\n"...)
}

// flood sends numbered deltas of the given size. With a rate, it sends that many
// a second, and each number is followed by the time of sending in nanoseconds.
func (t *turn) flood(count, size, rate int) {
	const chunk = 64 << 10
	var lines []byte
	padding, began := strings.Repeat("x", size), time.Now()
	for i := 0; i < count && t.ctx.Err() == nil; i++ {
		text := strconv.Itoa(i) + " "
		if rate > 0 {
			time.Sleep(time.Until(began.Add(time.Duration(i+1) * time.Second / time.Duration(rate))))
			text += strconv.FormatInt(time.Now().UnixNano(), 10) + " "
		}
		if lines = t.delta(lines, text+padding[min(len(text), size):]); rate > 0 || len(lines) >= chunk {
			t.write(lines)
			lines = lines[:0]
		}
	}
	t.write(lines)
}
