package cluster

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// era is a time in which none of a tenant's sessions moves.
type era struct {
	revision int64
	ctx      context.Context
	end      context.CancelFunc
}

func (n *node) newEra(tenant string) clientv3.Op {
	return clientv3.OpPut(n.etcd.key(eraKeys, tenant), "")
}

func (n *node) Era(tenant string) (int64, context.Context) {
	n.mu.Lock()
	defer n.mu.Unlock()
	latest, _ := n.shared.get(eraKeys, tenant)
	e, begun := n.eras[tenant]
	if !begun || e.revision != latest.revision {
		if begun {
			e.end()
		}
		e.revision = latest.revision
		e.ctx, e.end = context.WithCancel(context.Background())
		n.eras[tenant] = e
	}
	return e.revision, e.ctx
}

func (n *node) endEras() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for tenant, e := range n.eras {
		if latest, _ := n.shared.get(eraKeys, tenant); latest.revision != e.revision {
			e.end()
			delete(n.eras, tenant)
		}
	}
}
