package store

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/cursor"
	"github.com/drover-runtime/drover/internal/redact"
)

// A batch is a run of one session's events in one value: a checksum, a header,
// then for each event its turn, time, kind and data. All numbers are varints,
// and an empty kind repeats the one before.

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

var knownKinds = func() map[string]agent.Kind {
	kinds := map[string]agent.Kind{}
	for _, kind := range agent.Kinds() {
		kinds[string(kind)] = kind
	}
	return kinds
}()

type batch struct {
	session   string
	epoch     uint32
	first     uint64
	count     uint64
	offset    int64 // in the process's output, after these events
	committed time.Time
	events    []byte
}

func (b batch) last() uint64 { return b.first + b.count - 1 }

func appendBytes[T ~string | ~[]byte](dst []byte, field T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}

func encodeBatch(head batch, events []agent.Event, secrets *redact.Redactor) []byte {
	size := 64 + len(head.session)
	for i := range events {
		size += len(events[i].Data) + 20
	}
	value := appendBytes(make([]byte, 4, size), head.session)
	for _, n := range []uint64{uint64(head.epoch), events[0].Seq, uint64(len(events)), uint64(head.offset), uint64(head.committed.UnixNano())} {
		value = binary.AppendUvarint(value, n)
	}
	header := len(value)
	appendEvents := func(secrets *redact.Redactor) []byte {
		value, kind, at := value[:header], agent.Kind(""), head.committed.UnixNano()
		for i := range events {
			e := &events[i]
			value = binary.AppendUvarint(value, uint64(e.Turn))
			value, at = binary.AppendVarint(value, e.Time.UnixNano()-at), e.Time.UnixNano()
			if e.Kind == kind {
				value = append(value, 0)
			} else {
				value, kind = appendBytes(value, e.Kind), e.Kind
			}
			value = appendBytes(value, secrets.JSON(e.Data))
		}
		return value
	}
	// One search of the whole batch is much cheaper than one for each event.
	if value = appendEvents(nil); secrets.Found(value) {
		value = appendEvents(secrets)
	}
	binary.BigEndian.PutUint32(value, crc32.Checksum(value[4:], castagnoli))
	return value
}

// fields reads a value from its front. Once one is cut short, the rest are zero.
type fields struct {
	rest []byte
	cut  bool
}

func (f *fields) skip(size int) {
	if size <= 0 {
		f.rest, f.cut = nil, true
		return
	}
	f.rest = f.rest[size:]
}

func (f *fields) number() uint64 {
	n, size := binary.Uvarint(f.rest)
	f.skip(size)
	return n
}

func (f *fields) signed() int64 {
	n, size := binary.Varint(f.rest)
	f.skip(size)
	return n
}

func (f *fields) bytes() []byte {
	size := f.number()
	if size > uint64(len(f.rest)) {
		f.skip(0)
		return nil
	}
	field := f.rest[:size:size]
	f.rest = f.rest[size:]
	return field
}

func damagedBatch(how string) error {
	return agent.Errorf(agent.ErrDamaged, "the store is damaged: a batch of events %s", how)
}

// decodeBatch reads the header. The events still refer to value.
func decodeBatch(value []byte) (batch, error) {
	if len(value) < 4 || binary.BigEndian.Uint32(value) != crc32.Checksum(value[4:], castagnoli) {
		return batch{}, damagedBatch("fails its checksum")
	}
	f := fields{rest: value[4:]}
	b := batch{session: string(f.bytes()), epoch: uint32(f.number()), first: f.number(), count: f.number(), offset: int64(f.number())}
	b.committed = time.Unix(0, int64(f.number()))
	if b.events = f.rest; f.cut || b.first == 0 || b.first+b.count <= b.first {
		return batch{}, damagedBatch("has a malformed header")
	}
	return b, nil
}

// appendAfter appends copies of the batch's events whose Seq is above after.
func (b batch) appendAfter(events []agent.Event, number, after uint64) ([]agent.Event, error) {
	if after >= b.last() {
		return events, nil
	}
	f, kind, at := fields{rest: bytes.Clone(b.events)}, agent.Kind(""), b.committed.UnixNano()
	for seq := b.first; seq <= b.last(); seq++ {
		turn := agent.TurnID(f.number())
		at += f.signed()
		if name := f.bytes(); len(name) > 0 {
			if kind = knownKinds[string(name)]; kind == "" {
				kind = agent.Kind(name)
			}
		}
		data := f.bytes()
		if f.cut {
			return events, damagedBatch("is cut short")
		}
		if seq > after {
			events = append(events, agent.Event{
				Session: b.session, Seq: seq, Turn: turn, Time: time.Unix(0, at).UTC(), Kind: kind, Data: data,
				Cursor: cursor.At(cursor.Position{Epoch: b.epoch, Seq: seq, Batch: number}),
			})
		}
	}
	return events, nil
}
