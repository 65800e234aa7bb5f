// Package lazy puts work off until it is needed. Each keeper is a start of the
// host binary, which pays for every package's initialisation.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp compiles a pattern on its first use.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
