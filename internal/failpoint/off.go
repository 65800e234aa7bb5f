//go:build !failpoints

package failpoint

// Enabled is whether this build has failpoints.
const Enabled = false

// Reach does nothing in this build.
func Reach(Point) {}
