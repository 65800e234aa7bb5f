// Package failpoint marks the moments at which a host's death is hardest to
// recover from. In a normal build a mark compiles to nothing. In one with the tag
// "failpoints", DROVER_FAILPOINT=POINT:N has the host die by SIGKILL as it
// reaches the point for the Nth time.
package failpoint

// Point is one such moment.
type Point string

// The points.
const (
	BeforeCommit  Point = "before-commit"
	AfterCommit   Point = "after-commit" // before any effect or acknowledgement
	BeforeSpawn   Point = "before-spawn"
	DuringSpawn   Point = "during-spawn" // the keeper has its orders, and has not answered
	AfterSpawn    Point = "after-spawn"
	BeforeCommand Point = "before-command"
	DuringCommand Point = "during-command" // the keeper has its number, and not its text
	AfterCommand  Point = "after-command"
	DuringAdopt   Point = "during-adopt" // the keeper has been greeted, and has not answered
)

// Points lists every Point.
func Points() []Point {
	return []Point{BeforeCommit, AfterCommit, BeforeSpawn, DuringSpawn, AfterSpawn, BeforeCommand, DuringCommand, AfterCommand, DuringAdopt}
}
