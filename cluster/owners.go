package cluster

import (
	"context"
	"time"

	"github.com/drover-runtime/drover/internal/mesh"
	"github.com/drover-runtime/drover/server/api"
)

// sighting is where a session was, and when.
type sighting struct {
	node string
	era  int64
	at   time.Time
}

// freshFor is how long a sighting passes for fresh if no session has moved since.
// Otherwise all who wait for a dead node would keep asking etcd.
const freshFor = 2 * time.Second

func (n *node) Owner(ctx context.Context, tenant, session string, fresh bool) (mesh.Member, error) {
	if err := n.Err(); err != nil {
		return mesh.Member{}, err
	}
	name := sessionName{tenant, session}
	era, _ := n.shared.get(eraKeys, tenant)
	if last, seen := n.owners.Get(name); seen && (!fresh || last.era == era.revision && time.Since(last.at) < freshFor) {
		if s := n.members.Load().find(last.node); s != nil && s.State != api.NodeMissing {
			return s.Member, nil
		}
	}
	return n.lookUp(ctx, name)
}

func (n *node) lookUp(ctx context.Context, name sessionName) (mesh.Member, error) {
	n.owners.Remove(name)
	era, _ := n.shared.get(eraKeys, name.tenant)
	o, err := n.ownership(ctx, name)
	if err != nil {
		return mesh.Member{}, err
	}
	members := n.members.Load()
	switch s := members.find(o.Node); {
	case o.revision == 0:
		return mesh.Member{}, errNoSession(name.id)
	case s == nil:
		return mesh.Member{}, unavailable("the session's node has only just joined")
	case o.Released || !s.alive:
		if heir := members.heir(name); heir != nil {
			return heir.Member, nil
		}
		return mesh.Member{}, errNoHeir
	case s.State == api.NodeMissing:
		return mesh.Member{}, s.missing()
	default:
		n.owners.Add(name, sighting{s.ID, era.revision, time.Now()})
		return s.Member, nil
	}
}
