package server

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
)

// finder picks the node that is to answer a request.
type finder func(*trip) (target, error)

// maxID is past any ID or idempotency key, and keeps what is neither from the Mesh.
const maxID = agent.MaxKeyBytes

func (t *trip) find() (target, error) {
	switch {
	case t.route.find != nil:
		return t.route.find(t)
	case strings.HasPrefix(t.op.Path, sessionPath):
		return t.owner(t.request.PathValue("id"))
	case t.huge() || t.op.Method == http.MethodPost && t.op.Path == "/v1/sessions":
		return t.place()
	}
	return target{Member: thisNode}, nil
}

var errNoWord = agent.Errorf(agent.ErrUnavailable, "the cluster does not say which node is to answer")

func (t *trip) owner(session string) (target, error) {
	_, err := t.tenant.Get(t, session)
	if err == nil && !t.again || len(session) > maxID {
		return target{thisNode, session}, err
	}
	ctx, cancel := context.WithTimeoutCause(t, t.server.config.Reroute, errNoWord)
	defer cancel()
	node, err := t.server.config.Mesh.Owner(ctx, t.Tenant, session, t.again)
	return target{node, session}, orCause(ctx, err)
}

func (t *trip) place() (target, error) {
	if err := t.load(); err != nil {
		return target{}, err
	}
	key := t.key()
	if len(key) > maxID {
		return target{Member: thisNode}, nil // to be refused
	}
	ctx, cancel := context.WithTimeoutCause(t, t.server.config.Reroute, errNoWord)
	defer cancel()
	node, err := t.server.config.Mesh.Place(ctx, t.Tenant, key)
	return target{Member: node}, orCause(ctx, err)
}

func orCause(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// filtersNode is for a list that may be of one session. That of a deleted session
// covers all nodes, since its audit records outlive it.
func filtersNode(t *trip) (target, error) {
	if session := t.request.URL.Query().Get("session"); session != "" {
		if to, err := t.owner(session); !errors.Is(err, agent.ErrNotFound) {
			return to, err
		}
	}
	return target{Member: thisNode}, nil
}

func approvalsNode(t *trip) (target, error) {
	id := t.request.PathValue("id")
	if session, ok := t.server.askers.Get(approvalName{t.Tenant, id}); ok {
		return t.owner(session)
	}
	approval, err := t.tenant.Approvals().Get(t, id)
	if errors.Is(err, agent.ErrNotFound) && len(id) <= maxID {
		var found part[agent.Approval]
		found, err = search(t.server, t.call, "/v1/approvals/"+url.PathEscape(id), err, func(agent.Approval) bool { return true })
		approval = found.value
	}
	if err != nil {
		return target{}, err
	}
	t.server.noteAskers(t.Tenant, approval)
	return t.owner(approval.Session)
}

func grantsNode(t *trip) (target, error) {
	id := t.request.PathValue("id")
	index := func(page agent.Page[agent.Grant]) int {
		return slices.IndexFunc(page.Items, func(g agent.Grant) bool { return g.ID == id })
	}
	// Grants are listed by their IDs, so this page starts at it or just before.
	near := agent.Paging{After: pageToken.EncodeToString([]byte(id[:min(len(id)-1, maxID)]))}
	page, err := t.tenant.Approvals().Grants(t, near)
	found := part[agent.Page[agent.Grant]]{node: thisNode, value: page}
	if err == nil && index(page) < 0 {
		none := agent.Errorf(agent.ErrNotFound, "there is no grant %.100q", id)
		found, err = search(t.server, t.call, "/v1/grants?after="+near.After, none, func(page agent.Page[agent.Grant]) bool { return index(page) >= 0 })
	}
	if err != nil {
		return target{}, err
	}
	if grant := found.value.Items[index(found.value)]; grant.Scope == agent.ScopeSession {
		return t.owner(grant.Owner)
	}
	return target{Member: found.node}, nil
}

// rememberedAskers bounds the cache that spares a search of all nodes for an approval's session.
const rememberedAskers = 1 << 14

type approvalName struct{ tenant, id string }

func (s *Server) noteAskers(tenant string, approvals ...agent.Approval) {
	for _, approval := range approvals {
		s.askers.Add(approvalName{tenant, approval.ID}, approval.Session)
	}
}
