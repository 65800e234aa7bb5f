package cursor

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"
)

// maxText is room for about 2,000 nodes.
const maxText = 64 << 10

// Node stands for a node's ID, which is too long to repeat in every event.
type Node uint64

// NodeOf shortens an ID.
func NodeOf(id string) Node {
	sum := sha256.Sum256([]byte(id))
	return Node(binary.BigEndian.Uint64(sum[:]))
}

// Spread is a place in the stream of a tenant whose sessions are on several nodes.
// A node that it does not know is read from the start.
type Spread struct {
	// Era is the tenant's. The positions hold only for as long as it lasts.
	Era    int64
	places []place // sorted by node
}

type place struct {
	node Node
	at   Position
}

func (s Spread) search(node Node) (i int, found bool) {
	return slices.BinarySearchFunc(s.places, node, func(p place, node Node) int { return cmp.Compare(p.node, node) })
}

// Of returns the position in one node's log.
func (s Spread) Of(node Node) Position {
	if i, found := s.search(node); found {
		return s.places[i].at
	}
	return Position{}
}

// Set changes the position in one node's log.
func (s *Spread) Set(node Node, at Position) {
	if i, found := s.search(node); found {
		s.places[i].at = at
	} else if at != (Position{}) {
		s.places = slices.Insert(s.places, i, place{node, at})
	}
}

// At returns the cursor of the event that led here, which also locates that event
// in its session's journal.
func (s Spread) At(event Position) Cursor {
	raw := binary.AppendVarint(make([]byte, 0, binary.MaxVarintLen64+len(s.places)*(8+maxPositionBytes)), s.Era)
	for _, p := range s.places {
		raw = appendPosition(binary.BigEndian.AppendUint64(raw, uint64(p.node)), p.at)
	}
	return Cursor{event, spelling.EncodeToString(raw)}
}

// SpreadOf reverses At, if the cursor came from there.
func SpreadOf(c Cursor) (s Spread, ok bool) { return parseSpread(c.spread), c.spread != "" }

// parseSpread reads what it can. Text is sound only if the result spells it again.
func parseSpread(text string) (s Spread) {
	raw, _ := spelling.DecodeString(text)
	era, n := binary.Varint(raw)
	if n <= 0 {
		return s
	}
	for s.Era, raw = era, raw[n:]; len(raw) > 8; {
		var at Position
		node := Node(binary.BigEndian.Uint64(raw))
		if n := len(s.places); n > 0 && node <= s.places[n-1].node {
			break
		}
		at, raw = cutPosition(raw[8:])
		s.places = append(s.places, place{node, at})
	}
	return s
}

// Since stands in for the position of a node that could not be asked for its latest.
// No event is in batch 0.
func Since(t time.Time) Position { return Position{Seq: uint64(t.UnixNano())} }

// Time reverses Since, if the position came from there.
func (p Position) Time() (t time.Time, ok bool) {
	return time.Unix(0, int64(p.Seq)), p.Batch == 0 && p.Seq != 0
}
