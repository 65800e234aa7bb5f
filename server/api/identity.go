// Package api holds the types that the HTTP API adds to those of package agent.
// The server and the client share them. docs/http.md lists the routes.
package api

import (
	"slices"
	"time"

	"github.com/drover-runtime/drover/agent"
)

// Role is what a caller may do within its tenant.
type Role string

// The roles. Each includes those before it.
const (
	Viewer   Role = "viewer"   // reads
	Operator Role = "operator" // also starts, prompts, decides and stops
	Admin    Role = "admin"    // also manages tokens, policy, grants, skills and deletion
)

var roles = []Role{Viewer, Operator, Admin}

// Validate refuses what is not a role.
func (r Role) Validate() error {
	if !slices.Contains(roles, r) {
		return agent.Errorf(agent.ErrInvalid, "role is %.40q; use viewer, operator or admin", r)
	}
	return nil
}

// Includes reports whether r may do all that the other may. What is not a role
// includes nothing, and is included in nothing.
func (r Role) Includes(other Role) bool {
	return other.Validate() == nil && slices.Index(roles, r) >= slices.Index(roles, other)
}

// Identity is who is calling.
type Identity struct {
	Tenant string `json:"tenant"`
	Role   Role   `json:"role"`
	// Name goes into the audit log.
	Name string `json:"name"`
	// Monitor widens /metrics to every tenant and the host process.
	Monitor bool `json:"monitor,omitzero"`
}

// Token describes a bearer token, without its secret.
type Token struct {
	ID        string    `json:"id"`
	Tenant    string    `json:"tenant"`
	Role      Role      `json:"role"`
	Name      string    `json:"name,omitzero"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// NewToken asks for a token.
type NewToken struct {
	Role Role `json:"role"`
	// Name is a label for people.
	Name string `json:"name,omitzero"`
	// ExpiresIn defaults to never.
	ExpiresIn time.Duration `json:"expires_in,omitzero"`
}

// IssuedToken is a new token. Its secret is shown this once.
type IssuedToken struct {
	Token
	Secret string `json:"token"`
}

// Tenant sums up the caller's tenant.
type Tenant struct {
	Name     string              `json:"name"`
	Profiles []string            `json:"profiles"`
	Quota    agent.Quota         `json:"quota"`
	Sessions map[agent.State]int `json:"sessions"`
	// Cursor is from before the counts were taken, so the events after it
	// include every later change.
	Cursor agent.Cursor `json:"cursor"`
	// Missing names the nodes of a cluster whose sessions are not counted.
	Missing []string `json:"missing_nodes,omitzero"`
	// Simulated means that a simulator stands in for the CLI and the model.
	Simulated bool `json:"simulated,omitzero"`
}
