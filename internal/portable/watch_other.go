//go:build !linux

package portable

import "os"

// watch has no word from the kernel here, so every file is looked at.
type watch struct{}

func newWatch() *watch              { return &watch{} }
func (*watch) take() changes        { return changes{} }
func (*watch) add(string, *os.File) {}
func (*watch) mark(string)          {}
func (*watch) close()               {}
