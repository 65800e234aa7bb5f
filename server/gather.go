package server

import (
	"context"
	"errors"
	"io"
	"iter"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/mesh"
)

// part is one node's answer.
type part[T any] struct {
	node  mesh.Member
	value T
	era   int64
	err   error
}

// get makes a request of another node, and returns its answer if that is a success.
func (s *Server) get(ctx context.Context, c call, node mesh.Member, path string) (response *http.Response, era int64, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, path, nil)
	if err != nil {
		return nil, 0, err
	}
	request.Host = ""
	if response, err = s.send(c, node, request); err != nil {
		return nil, 0, err
	}
	era, _ = strconv.ParseInt(response.Header.Get(eraHeader), 10, 64)
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		return nil, era, problemIn(node, response.Body)
	}
	return response, era, nil
}

func ask[T any](ctx context.Context, s *Server, c call, node mesh.Member, path string) (p part[T]) {
	if p.node = node; isGone(node) {
		p.err = errGone(node)
		return p
	}
	ctx, release := while(ctx, node)
	defer release()
	response, era, err := s.get(ctx, c, node, path)
	if p.era, p.err = era, err; err == nil {
		defer response.Body.Close()
		data, err := io.ReadAll(response.Body)
		p.err = errors.Join(err, codec.Unmarshal(data, &p.value))
	}
	return p
}

// askPeers asks all other nodes at once, and yields their answers as they come.
func askPeers[T any](s *Server, c call, path string) iter.Seq[part[T]] {
	return func(yield func(part[T]) bool) {
		var work sync.WaitGroup
		defer work.Wait()
		ctx, cancel := context.WithTimeout(c, s.config.PeerPatience)
		defer cancel()
		peers := slices.DeleteFunc(slices.Clone(s.config.Mesh.Members()), func(node mesh.Member) bool { return node.Local })
		parts := make(chan part[T], len(peers))
		for _, node := range peers {
			work.Go(func() { parts <- ask[T](ctx, s, c, node, path) })
		}
		for range peers {
			if !yield(<-parts) {
				return
			}
		}
	}
}

func errMissing(names []string) error {
	return agent.Errorf(agent.ErrUnavailable, "the answer would be incomplete without node %s", strings.Join(names, ", node "))
}

// search returns another node's answer that has what this node lacks. It fails
// with none only if every node was asked, and no session moved meanwhile.
func search[T any](s *Server, c call, path string, none error, has func(T) bool) (found part[T], err error) {
	era, moved := s.era(c), false
	var missing []string
	for p := range askPeers[T](s, c, path) {
		switch {
		case p.err == nil && has(p.value):
			return p, nil
		case p.err == nil || errors.Is(p.err, agent.ErrNotFound):
			moved = moved || p.era != era
		default:
			missing = append(missing, p.node.Name)
		}
	}
	switch slices.Sort(missing); {
	case missing != nil:
		return found, errMissing(missing)
	case moved || s.era(c) != era:
		return found, agent.Errorf(agent.ErrUnavailable, "sessions are changing nodes")
	}
	return found, none
}

// gather returns every node's answer, this one's first, and the names of those
// that gave none.
func gather[T any](s *Server, c call, path string, local func() (T, error)) (parts []part[T], missing []string, err error) {
	// A session that moves can slip between two answers. A drain moves many, so this gives up.
	for range 3 {
		own, moved := part[T]{node: thisNode, era: s.era(c)}, false
		if own.value, err = local(); err != nil {
			return nil, nil, err
		}
		parts = []part[T]{own}
		for p := range askPeers[T](s, c, path) {
			if p.err != nil {
				missing = append(missing, p.node.Name)
			} else {
				parts, moved = append(parts, p), moved || p.era != own.era
			}
		}
		if missing != nil || !moved && s.era(c) == own.era {
			break
		}
	}
	slices.Sort(missing)
	return parts, missing, context.Cause(c)
}
