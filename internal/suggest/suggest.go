// Package suggest proposes what a mistyped name was meant to be.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Hint returns `; did you mean "x"?` for the closest known name, or "" if none
// is close.
func Hint(typed string, known []string) string {
	const longest = 100
	if len(typed) > longest {
		return ""
	}
	best, bestDistance := "", max(2, len(typed)/3)+1
	for _, name := range known {
		if d := levenshtein.ComputeDistance(strings.ToLower(typed), strings.ToLower(name)); d < bestDistance {
			best, bestDistance = name, d
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}
