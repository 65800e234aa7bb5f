package fleet

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
)

// Problem is a mistake in a fleet. It is agent.ErrInvalid, as well as whatever
// Err is. Several are returned together with errors.Join.
type Problem struct {
	// File and Line are zero for a fleet that was made in Go.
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

// problems keeps the first few, once each: a mistake in the defaults shows in
// every task.
type problems []error

const maxProblems = 10

func (ps *problems) add(p *Problem) {
	if !ps.full() && !slices.ContainsFunc(*ps, func(seen error) bool { return seen.Error() == p.Error() }) {
		*ps = append(*ps, p)
	}
}

func (ps *problems) full() bool { return len(*ps) >= maxProblems }

func (ps *problems) err() error { return errors.Join(*ps...) }

// origin is where a value was written: in the first of the mappings that has it.
type origin struct {
	file     string
	mappings []*node
	// row is where the data of a Dataset's task came from.
	row place
}

type place struct {
	file string
	line int
}

func (p place) String() string { return fmt.Sprintf("%s:%d", p.file, p.line) }

// line finds a dotted key and, if item is not empty, that entry under it. If
// neither was written, it is the line where the value starts.
func (o origin) line(key, item string) int {
	for _, n := range o.mappings {
		for name := range strings.SplitSeq(key, ".") {
			n = n.member(name)
		}
		if n == nil {
			continue
		}
		if item == "" {
			return n.line
		}
		if i := slices.IndexFunc(n.children, func(c *node) bool { return c.text == item || c.key == item }); i >= 0 {
			return n.children[i].line
		}
	}
	switch {
	case item != "":
		return o.line(key, "")
	case len(o.mappings) > 0:
		return o.mappings[0].line
	}
	return 0
}
