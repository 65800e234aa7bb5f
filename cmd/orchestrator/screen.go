package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

const (
	redrawEvery = 100 * time.Millisecond
	// With wrapping off, a line takes one row whatever the width of its characters.
	wrapOff, wrapOn = "\x1b[?7l", "\x1b[?7h"
	eraseRows       = "\r\x1b[%dA\x1b[J"
)

// screen is stderr. On a terminal it keeps a status below the lines that scroll.
type screen struct {
	out io.Writer
	// terminal is nil if out is not one.
	terminal *os.File
	// live is whether the terminal can move its cursor.
	live  bool
	close func()

	mu     sync.Mutex
	status func(rows int) []string
	drawn  int
	// held is what waits to be shown, while holding for a question.
	holding bool
	held    []heldText
}

type heldText struct {
	to   io.Writer
	text string
}

func newScreen(out io.Writer) *screen {
	s := &screen{out: out, terminal: terminalOf(out), close: func() {}}
	if s.live = s.terminal != nil && os.Getenv("TERM") != "dumb"; !s.live {
		return s
	}
	stop := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for ticks := time.Tick(redrawEvery); ; {
			select {
			case <-ticks:
				s.redraw()
			case <-stop:
				return
			}
		}
	})
	s.close = sync.OnceFunc(func() {
		close(stop)
		drawing.Wait()
		s.setStatus(nil)
	})
	return s
}

func terminalOf(stream any) *os.File {
	if file, ok := stream.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return file
	}
	return nil
}

// inBackground reports whether a shell has given the terminal to another job.
func inBackground(terminal *os.File) bool {
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group != unix.Getpgrp()
}

// setStatus takes a function that gives at most so many lines, safe to print.
func (s *screen) setStatus(status func(rows int) []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status = status
	s.draw("")
}

func (s *screen) redraw() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.status == nil || s.holding {
		return
	}
	if inBackground(s.terminal) {
		s.drawn = 0 // the rows are the shell's now
		return
	}
	_, rows, err := term.GetSize(int(s.terminal.Fd()))
	if err != nil || rows == 0 {
		rows = 24
	}
	if lines := s.status(max(rows-1, 1)); len(lines) > 0 {
		s.draw(wrapOff + strings.Join(lines, "\n") + "\n" + wrapOn)
	}
}

// draw replaces the status in one write, which keeps it from flickering.
func (s *screen) draw(status string) {
	erase := ""
	if s.drawn > 0 {
		erase = fmt.Sprintf(eraseRows, s.drawn)
	}
	if s.drawn = strings.Count(status, "\n"); erase+status != "" {
		fmt.Fprint(s.out, erase+status)
	}
}

func (s *screen) log(text string) { _ = s.write(s.out, text) }

// write puts whole lines on a stream, which may share the terminal.
func (s *screen) write(to io.Writer, text string) error {
	if text == "" {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if terminalOf(to) != nil {
		if s.holding {
			s.held = append(s.held, heldText{to, text})
			return nil
		}
		s.draw("")
	}
	_, err := io.WriteString(to, text)
	return err
}

// hold gives the caller the terminal, s.out, until release.
func (s *screen) hold() (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draw("")
	s.holding = true
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, held := range s.held {
			fmt.Fprint(held.to, held.text)
		}
		s.holding, s.held = false, nil
	}
}
