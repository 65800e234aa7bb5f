package cluster

import (
	"io"
	"slices"
)

// maxLayers keeps a session's record small, and its restore to a few reads.
const maxLayers = 24

// tidy removes the layers that a checkpoint has replaced, and merges them if they
// are many. Both are off the path of whoever waits for it.
func (n *node) tidy(t *term, r *replica, before ownership) {
	record := r.record
	if len(before.Layers) > 0 && before.Layers[0] != record.Layers[0] {
		n.background(func() { n.bucket.remove(n.ctx, before.names(before.Layers)...) })
	}
	n.mu.Lock()
	due := len(record.Layers) >= maxLayers && !r.merging && !record.Released
	r.merging = r.merging || due
	n.mu.Unlock()
	if !due {
		return
	}
	n.background(func() {
		if err := n.merge(t, r.sessionKey, record); err != nil && t.ctx.Err() == nil {
			n.log.Warn("a session's layers were not merged", "tenant", r.tenant.Store.Name, "session", r.id, "error", err)
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		r.merging = false
	})
}

// mergeFrom returns the first layer to merge. It leaves alone those that are larger
// than all after them, so that each byte is copied a logarithmic number of times.
func mergeFrom(layers []layer) int {
	first := 1
	for first < len(layers)/2 && layers[first].Size > sizeOf(layers[first+1:]) {
		first++
	}
	return first
}

// merge replaces the last layers by one, which is the same bytes end to end.
func (n *node) merge(t *term, key sessionKey, record ownership) (err error) {
	first, merged := mergeFrom(record.Layers), layer{Name: newName(8)}
	garbage := record.names([]layer{merged})
	merged.Size, err = n.bucket.put(t.ctx, garbage[0], func(w io.Writer) error {
		parts := n.bucket.read(t.ctx, record.names(record.Layers[first:]))
		defer parts.close()
		_, err := io.Copy(w, parts)
		return err
	})
	if err != nil {
		return err
	}
	err = n.locked(t.ctx, key, func(r *replica) error {
		c, count := change{session: key.name(), from: r.record, to: r.record}, len(record.Layers)
		if !r.known || r.record.Released || len(c.from.Layers) < count || !slices.Equal(c.from.Layers[:count], record.Layers) {
			return nil
		}
		c.to.Layers = slices.Concat(c.from.Layers[:first], []layer{merged}, c.from.Layers[count:])
		now, made, err := n.commit(t, c)
		if r.record, r.known = now, made; made {
			garbage = record.names(record.Layers[first:])
		}
		return err
	})
	if err == nil {
		n.bucket.remove(t.ctx, garbage...)
	}
	return err
}
