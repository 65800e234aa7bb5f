package cluster

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/mesh"
	"github.com/drover-runtime/drover/server/api"
)

// member is what a live node says of itself.
type member struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	// Key is the public key that its connections are authenticated by.
	Key      []byte `json:"key"`
	Capacity int    `json:"capacity"`
	// Ready means that it has checked which of its sessions are still its own.
	Ready    bool `json:"ready,omitzero"`
	Draining bool `json:"draining,omitzero"`
}

// seat is a node on the roster.
type seat struct {
	mesh.Member
	member member
	alive  bool
	leave  context.CancelCauseFunc
}

// roll is the nodes as of one moment, by name. It does not change.
type roll struct{ seats []*seat }

func (r *roll) find(id string) *seat {
	if i := slices.IndexFunc(r.seats, func(s *seat) bool { return s.ID == id }); i >= 0 {
		return r.seats[i]
	}
	return nil
}

func (n *node) callRoll() *roll {
	before, now := n.members.Load(), &roll{}
	for id, name := range n.shared.list(rosterKeys) {
		s := &seat{Member: mesh.Member{Node: api.Node{ID: id, Name: string(name.value), State: api.NodeMissing}, Local: id == n.self.id}}
		if live, ok := n.shared.get(nodeKeys, id); ok {
			s.alive = true
			_ = codec.Unmarshal(live.value, &s.member) // then it is not ready
		}
		if s.URL = "https://" + s.member.Address; s.member.Ready && s.member.Draining {
			s.State = api.NodeDraining
		} else if s.member.Ready {
			s.State = api.NodeReady
		}
		if old := before.find(id); old != nil && old.Gone.Err() == nil {
			s.Gone, s.leave = old.Gone, old.leave
		} else {
			s.Gone, s.leave = context.WithCancelCause(context.Background())
		}
		now.seats = append(now.seats, s)
	}
	for _, s := range slices.Concat(before.seats, now.seats) {
		if still := now.find(s.ID); still == nil || still.State == api.NodeMissing {
			s.leave(s.missing())
		}
	}
	slices.SortFunc(now.seats, func(a, b *seat) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return now
}

func (s *seat) missing() error { return unavailable("node %s is missing", s.Name) }

func (n *node) Members() (members []mesh.Member) {
	for _, s := range n.members.Load().seats {
		members = append(members, s.Member)
	}
	return members
}

// best returns the ready node with the highest score, or nil. A weight and a draw
// from (0, 1) give a score that wins in proportion to the weight.
func (r *roll) best(weigh func(*seat) (weight, draw float64)) (best *seat) {
	highest := 0.0
	for _, s := range r.seats {
		if s.State != api.NodeReady {
			continue
		}
		weight, draw := weigh(s)
		if score := weight / -math.Log(draw); best == nil || score > highest {
			best, highest = s, score
		}
	}
	return best
}

// heir is the node that is to take a session over, on which all agree without a word.
func (r *roll) heir(session sessionName) *seat {
	return r.best(func(s *seat) (weight, draw float64) {
		sum := sha256.Sum256([]byte(s.ID + session.tenant + session.id))
		return float64(s.member.Capacity), (float64(binary.BigEndian.Uint32(sum[:])) + 0.5) / (1 << 32)
	})
}

var errNoHeir = unavailable("no node takes sessions at the moment")

// Place draws in proportion to the free places. Always taking the emptiest node
// would send it everything, until its next report.
func (n *node) Place(ctx context.Context, tenant, key string) (mesh.Member, error) {
	if err := n.Err(); err != nil {
		return mesh.Member{}, err
	}
	if key != "" {
		response, err := n.etcd.do(ctx, clientv3.OpGet(n.createKey(tenant, key)))
		if err != nil {
			return mesh.Member{}, err
		}
		if used := found(response, 0); len(used) > 0 {
			return n.lookUp(ctx, sessionName{tenant, string(used[0].Value)})
		}
	}
	chosen := n.members.Load().best(func(s *seat) (weight, draw float64) {
		report, _ := n.shared.get(roomKeys, s.ID)
		free, _ := strconv.Atoi(string(report.value))
		if s.Local {
			_, free = n.system.Room()
		}
		// Among full nodes, the one with the shortest queue is likeliest.
		return max(float64(free), 1e-9/float64(1+max(-free, 0))), 1 - rand.Float64()
	})
	if chosen == nil {
		return mesh.Member{}, errNoHeir
	}
	return chosen.Member, nil
}

func (n *node) roomReport(t *term) clientv3.Op {
	_, free := n.system.Room()
	return clientv3.OpPut(n.etcd.key(roomKeys, n.self.id), strconv.Itoa(free), clientv3.WithLease(t.lease))
}

// reportRoom leaves out small changes, since every node is sent each report.
func (n *node) reportRoom(t *term) {
	capacity, free := n.system.Room()
	last, _ := n.shared.get(roomKeys, n.self.id)
	reported, _ := strconv.Atoi(string(last.value))
	if moved := max(free-reported, reported-free); moved > 0 && (moved*20 >= capacity || (free > 0) != (reported > 0)) {
		_, _ = n.write(t.ctx, t, n.roomReport(t)) // the next one makes up for it
	}
}
