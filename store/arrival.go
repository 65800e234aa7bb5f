package store

import (
	"bufio"
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/cursor"
	"github.com/drover-runtime/drover/internal/lazy"
)

const (
	maxLineBytes = 512 << 20
	// maxKeyBytes keeps a key from failing the commit that all sessions share.
	maxKeyBytes = 4096
)

var validID = lazy.Regexp(`^[a-z]{3}_[0-9a-z]{26}$`)

// Arrival is an exported session that has been read and checked, but not stored.
type Arrival struct {
	// Record and Staged may be changed before it is.
	Record Record
	Staged []agent.StagedChange

	// room is what the records but events, which wait in memory, may still take.
	room    int64
	changes []Change
	ids     map[string]bool
	turns   map[agent.TurnID]agent.TurnInfo
	prompts map[agent.TurnID]QueuedPrompt
	grants  map[string]agent.Grant

	// The journal waits in a file, as batches.
	spool   *os.File
	spooler *gob.Encoder
	events  []agent.Event
	size    int
}

type spooled struct {
	Last  uint64
	Batch []byte
}

// NewArrival makes one, with its file in dir. Close it.
func NewArrival(dir string, maxRecordBytes int64) (*Arrival, error) {
	spool, err := ScratchFile(dir)
	if err != nil {
		return nil, err
	}
	a := &Arrival{room: maxRecordBytes, spool: spool, spooler: gob.NewEncoder(spool), ids: map[string]bool{}}
	a.turns, a.prompts, a.grants = map[agent.TurnID]agent.TurnInfo{}, map[agent.TurnID]QueuedPrompt{}, map[string]agent.Grant{}
	return a, nil
}

// ScratchFile returns one beside the store that has no name, and so outlives nothing.
func ScratchFile(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, scratchPrefix)
	if err != nil {
		return nil, agent.Errorf(agent.ErrStorage, "cannot make a file beside the store: %v", err)
	}
	_ = os.Remove(file.Name()) // or else the next Open does
	return file, nil
}

// Close drops what was read.
func (a *Arrival) Close() { a.spool.Close() }

func malformed(format string, args ...any) error {
	return agent.Errorf(agent.ErrInvalid, "the session's records are not sound: "+format, args...)
}

// Read takes the next lines of an export, or of a later one that builds on it.
func (a *Arrival) Read(from io.Reader) error {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		var l line
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		err := codec.Unmarshal(lines.Bytes(), &l)
		switch {
		case err != nil && lines.Err() != nil:
			return lines.Err() // which is why the line is cut short
		case err != nil:
			return malformed("%.200v", err)
		case l.Session != nil && int64(len(lines.Bytes())) > a.room/16: // it is written again at each step
			err = agent.Errorf(agent.ErrInvalid, "the session's state is past the limit on its size")
		case l.Session != nil:
			err = a.begin(l)
		case a.Record.Info.ID == "":
			err = malformed("they do not begin with the session")
		case l.Event != nil:
			err = a.event(*l.Event)
		case int64(len(lines.Bytes())) > a.room:
			err = agent.Errorf(agent.ErrInvalid, "the session's turns, approvals and audit are past the limit on their size")
		default:
			a.room -= int64(len(lines.Bytes()))
			err = a.change(l)
		}
		if err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return malformed("a line is longer than %d MiB", maxLineBytes>>20)
	}
	return lines.Err()
}

func (a *Arrival) begin(l line) error {
	switch info, before := l.Session, a.Record.Info.ID; {
	case l.Format > Format:
		return agent.Errorf(agent.ErrNewerFormat, "the session's records have format %d, and this release reads up to %d; upgrade Drover", l.Format, Format)
	case !validID().MatchString(info.ID) || before != "" && before != info.ID:
		return malformed("%.80q is not the session's ID", info.ID)
	case !slices.Contains(agent.States(), info.State) || len(info.Spec.Key) > maxKeyBytes:
		return malformed("its state or its key is not valid")
	}
	a.Record.Info, a.Record.Private = *l.Session, l.State
	return nil
}

func (a *Arrival) event(e agent.Event) error {
	if e.Seq == 0 || e.Seq >= 1<<62 || a.Record.Seq != 0 && e.Seq != a.Record.Seq+1 {
		return malformed("the events go from %d to %d", a.Record.Seq, e.Seq)
	}
	if e.Kind == "" {
		return malformed("event %d has no kind", e.Seq)
	}
	var err error
	if len(a.events) > 0 && (a.size >= readBytes || epochOf(e) != epochOf(a.events[0])) {
		err = a.flush()
	}
	a.events, a.size, a.Record.Seq = append(a.events, e), a.size+len(e.Data)+32, e.Seq
	return err
}

func epochOf(e agent.Event) uint32 { return cursor.Locate(e.Cursor).Epoch }

// flush keeps each event's epoch, so that its cursor stays good.
func (a *Arrival) flush() error {
	if len(a.events) == 0 {
		return nil
	}
	head := batch{session: a.Record.Info.ID, epoch: epochOf(a.events[0]), offset: arrivedOffset, committed: time.Now()}
	next := spooled{a.Record.Seq, encodeBatch(head, a.events, nil)}
	a.events, a.size = a.events[:0], 0
	return a.spooler.Encode(next)
}

func (a *Arrival) change(l line) error {
	id, problem := a.Record.Info.ID, error(nil)
	expect := func(holds bool, what, name string) {
		if !holds {
			problem = malformed("%s %.80q is not valid, or is another session's", what, name)
		}
	}
	for _, queued := range l.Prompts {
		expect(len(queued.Prompt.Key) <= maxKeyBytes, "the key", queued.Prompt.Key)
		a.prompts[queued.Turn] = queued
	}
	for _, turn := range l.Turns {
		a.turns[turn.ID] = turn
		if queued, has := a.prompts[turn.ID]; has && turn.Status.Done() {
			queued.Prompt = agent.Prompt{Key: queued.Prompt.Key}
			a.prompts[turn.ID] = queued
		}
	}
	for _, approval := range l.Approvals {
		expect(validID().MatchString(approval.ID) && strings.HasPrefix(approval.ID, "apr_") && approval.Session == id, "approval", approval.ID)
		a.ids[approval.ID] = true
	}
	for _, record := range l.Audit {
		expect(record.Session == id, "the audit record of", record.Session)
	}
	for _, run := range l.Runs {
		expect(validID().MatchString(run.ID) && strings.HasPrefix(run.ID, "run_"), "run", run.ID)
		a.ids[run.ID] = true
	}
	for _, iteration := range l.Iterations {
		expect(validID().MatchString(iteration.Run), "run", iteration.Run)
	}
	expect(len(l.Saved) <= maxKeyBytes && !strings.Contains(l.Saved, "\x00"), "saved session", l.Saved)
	// Those of a wider scope are the tenant's, not the session's to bring along.
	for _, g := range l.Grants {
		if g.Scope == agent.ScopeSession && g.Owner == id && len(g.ID) <= maxKeyBytes && strings.HasPrefix(g.ID, grantPrefix(g.Scope, id)) {
			a.grants[g.ID] = g
		}
	}
	delete(a.grants, l.Revoked)
	if l.Unstage {
		a.Staged = nil
	}
	a.Staged = append(a.Staged, l.Staged...)
	a.changes = append(a.changes, Change{
		Session: id, Approvals: l.Approvals, Audit: l.Audit, Runs: l.Runs, Iterations: l.Iterations, Created: l.Created, Saved: l.Saved,
	})
	return problem
}

// Brings reports whether an approval or a run is among the records.
func (a *Arrival) Brings(id string) bool { return a.ids[id] }

// Finish checks that the records are whole.
func (a *Arrival) Finish() error {
	if a.Record.Seq == 0 {
		return agent.Errorf(agent.ErrInvalid, "the archive is not an exported session: it has no record and journal")
	}
	return a.flush()
}

// batches calls each with about so many bytes of the journal at a time.
func (a *Arrival) batches(size int, each func([]spooled) error) error {
	spool := gob.NewDecoder(bufio.NewReader(io.NewSectionReader(a.spool, 0, 1<<62)))
	var group []spooled
	for held := 0; ; {
		var next spooled
		if err := spool.Decode(&next); errors.Is(err, io.EOF) {
			return each(group)
		} else if err != nil {
			return fmt.Errorf("read the journal back: %w", err)
		}
		if group, held = append(group, next), held+len(next.Batch); held >= size {
			if err := each(group); err != nil {
				return err
			}
			group, held = nil, 0
		}
	}
}
