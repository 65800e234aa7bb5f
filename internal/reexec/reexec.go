// Package reexec lets the host binary double as Drover's helper programs, so
// that embedders ship one file and call nothing from main.
package reexec

import (
	"os"
	"syscall"
)

const marker = "__drover"

// Args returns the arguments that make the host binary run the named helper.
func Args(helper string, args ...string) []string {
	return append([]string{marker, helper}, args...)
}

// Handle runs main and exits if this process was started as the named helper.
// Call it from init.
func Handle(helper string, main func(args []string) int) {
	if len(os.Args) < 3 || os.Args[1] != marker || os.Args[2] != helper {
		return
	}
	// Init runs locked to one thread, which makes every goroutine switch slow.
	status := make(chan int)
	go func() { status <- main(os.Args[3:]) }()
	// os.Exit would run the race detector's one-second farewell.
	syscall.Exit(<-status)
}
