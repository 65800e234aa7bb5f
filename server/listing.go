package server

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
)

// pageToken spells the key of a page's last item, as the store does.
var pageToken = base64.RawURLEncoding

// listing is a list of which each node has a part. An item has the same key on any
// node, so one page token serves them all, wherever sessions move.
type listing[T any] struct {
	// keys gives those of one node's page, which are in order.
	keys    func([]T) []string
	reverse bool
	// path asks another node for its page. The default is the caller's own.
	path string
}

func byID[T any](id func(T) string) func([]T) []string {
	return func(items []T) (keys []string) {
		for _, item := range items {
			keys = append(keys, id(item))
		}
		return keys
	}
}

func (l listing[T]) read(s *Server, c call, paging agent.Paging, local func() (agent.Page[T], error)) (agent.Page[T], error) {
	if !c.fleet {
		return local()
	}
	if l.path == "" {
		l.path = c.request.URL.RequestURI()
	}
	parts, missing, err := gather(s, c, l.path, local)
	page := l.merge(parts, paging.Size())
	page.Missing = missing
	return page, err
}

func (l listing[T]) compare(a, b string) int {
	if l.reverse {
		a, b = b, a
	}
	return strings.Compare(a, b)
}

func (l listing[T]) merge(parts []part[agent.Page[T]], size int) agent.Page[T] {
	items := map[string]T{}
	var order, ends []string
	for _, p := range parts {
		keys := l.keys(p.value.Items)
		for i, key := range keys {
			if _, twice := items[key]; !twice {
				items[key], order = p.value.Items[i], append(order, key)
			}
		}
		if p.value.Next != "" {
			ends = append(ends, keys[len(keys)-1])
		}
	}
	slices.SortFunc(order, l.compare)
	if ends != nil { // past the end of a node's page, its items would be left out
		size = min(size, slices.Index(order, slices.MinFunc(ends, l.compare))+1)
	}
	page := agent.Page[T]{Items: []T{}}
	for _, key := range order[:min(size, len(order))] {
		page.Items = append(page.Items, items[key])
	}
	if ends != nil || len(order) > size {
		page.Next = pageToken.EncodeToString([]byte(order[size-1]))
	}
	return page
}
