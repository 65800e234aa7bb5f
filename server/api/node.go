package api

// NodeState is how a node of a cluster stands.
type NodeState string

// The states of a node.
const (
	NodeReady    NodeState = "ready"
	NodeDraining NodeState = "draining" // it answers, but takes no new sessions
	NodeMissing  NodeState = "missing"  // it has sessions that nobody can reach yet
)

// Node is one host of a cluster.
type Node struct {
	// ID belongs to its data directory. Name is for people, and may be used again.
	ID    string    `json:"id"`
	Name  string    `json:"name"`
	State NodeState `json:"state"`
}
