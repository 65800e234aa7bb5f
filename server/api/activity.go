package api

import "time"

// Activity is what a tenant's sessions did in one step of time.
type Activity struct {
	Start time.Time `json:"start"`
	// Turns are those that ended, and Tokens are theirs.
	Turns  int   `json:"turns"`
	Tokens int64 `json:"tokens"`
	// Restarts are those that followed a crash.
	Restarts int `json:"restarts"`
}
