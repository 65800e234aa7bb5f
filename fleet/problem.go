package fleet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/internal/yamlfile"
)

// Problem is a mistake in a fleet, with its File, Line and Key. It is
// agent.ErrInvalid, as well as whatever its Err is. Several are returned together
// with errors.Join.
type Problem = yamlfile.Problem

// origin is where a value was written: in the first of the mappings that has it.
type origin struct {
	file     string
	mappings []*yamlfile.Node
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
			n = n.Member(name)
		}
		if n == nil {
			continue
		}
		if item == "" {
			return n.Line
		}
		if i := slices.IndexFunc(n.Children, func(c *yamlfile.Node) bool { return c.Text == item || c.Key == item }); i >= 0 {
			return n.Children[i].Line
		}
	}
	switch {
	case item != "":
		return o.line(key, "")
	case len(o.mappings) > 0:
		return o.mappings[0].Line
	}
	return 0
}
