package yamlfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
)

// Problem is a mistake in a file. It is agent.ErrInvalid, as well as whatever
// Err is. Several are returned together with errors.Join.
type Problem struct {
	// File and Line are zero for a value that was made in Go.
	File string
	Line int
	// Key is such as "policy.deny". It is empty if the YAML itself is wrong.
	Key string
	Err error
}

func (p *Problem) Error() string {
	place := p.File
	if p.Line > 0 {
		place += fmt.Sprint(":", p.Line)
	}
	parts := []string{place, p.Key, strings.TrimPrefix(p.Err.Error(), p.Key[strings.LastIndexByte(p.Key, '.')+1:]+": ")}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

func (p *Problem) Unwrap() []error { return []error{agent.ErrInvalid, p.Err} }

// Problems keeps the first few, once each: a mistake in the defaults shows in
// every task.
type Problems []error

const maxProblems = 10

func (ps *Problems) Add(p *Problem) {
	if !ps.Full() && !slices.ContainsFunc(*ps, func(seen error) bool { return seen.Error() == p.Error() }) {
		*ps = append(*ps, p)
	}
}

func (ps *Problems) Full() bool { return len(*ps) >= maxProblems }

func (ps *Problems) Err() error { return errors.Join(*ps...) }
