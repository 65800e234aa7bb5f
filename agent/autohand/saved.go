package autohand

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/drover-runtime/drover/internal/lazy"

	"github.com/drover-runtime/drover/agent"
)

var savedIDPattern = lazy.Regexp(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}-[0-9]{13}$`)

// CheckSavedID refuses anything but a whole ID. The CLI would also take a
// prefix or a path, and pick a session by it.
func CheckSavedID(id string) error {
	if !savedIDPattern().MatchString(id) {
		return agent.Errorf(agent.ErrInvalid, "%.80q is not a whole saved session ID", id)
	}
	return nil
}

func conversationFile(id string) string { return sessionsDir + "/" + id + "/conversation.jsonl" }
func metadataFile(id string) string     { return sessionsDir + "/" + id + "/metadata.json" }

// FreshSavedID returns the saved session that a CLI made as it started. The ID
// on the wire is another one. Prepare empties the folder that names it.
func (h Home) FreshSavedID() (id string, err error) {
	err = h.with(func(root *os.Root) error {
		names := entries(root.OpenFile, activeDir)
		if len(names) != 1 {
			return agent.Errorf(agent.ErrAttach, "cannot learn the saved session's ID: the CLI registered %d sessions, not one", len(names))
		}
		id = strings.TrimSuffix(names[0], ".json")
		if err := CheckSavedID(id); err != nil {
			return agent.Errorf(agent.ErrAttach, "cannot learn the saved session's ID: %v", err)
		}
		return nil
	})
	return id, err
}

// DropEmpty removes the empty saved sessions, one of which each start leaves,
// apart from keep.
func (h Home) DropEmpty(keep string) error {
	return h.with(func(root *os.Root) error {
		var errs []error
		for _, id := range entries(root.OpenFile, sessionsDir) {
			if id == keep || CheckSavedID(id) != nil {
				continue
			}
			if _, err := root.Lstat(conversationFile(id)); errors.Is(err, fs.ErrNotExist) {
				errs = append(errs, root.RemoveAll(sessionsDir+"/"+id))
			}
		}
		return errors.Join(errs...)
	})
}

type metadata struct {
	Summary, Model          string
	CreatedAt, LastActiveAt time.Time
	MessageCount            int
	Usage                   struct{ PromptTokens, CompletionTokens, TotalTokens int64 }
}

func readJSON(root *os.Root, name string, v any) error {
	file, err := openFile(root, name, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	return json.NewDecoder(io.LimitReader(file, MaxLine)).Decode(v)
}

// syncing bounds the threads that wait for the disk when many turns end at once.
var syncing = make(chan struct{}, 8)

// Progress reads a saved session's message count and token totals, and syncs
// its conversation, which the CLI does not, so that the count survives a power
// cut. The totals on the wire count a turn twice.
func (h Home) Progress(id string) (agent.Progress, error) {
	syncing <- struct{}{}
	defer func() { <-syncing }()
	var saved metadata
	err := h.with(func(root *os.Root) error {
		if err := readJSON(root, metadataFile(id), &saved); err != nil || saved.MessageCount == 0 {
			return err
		}
		conversation, err := openFile(root, conversationFile(id), os.O_RDONLY)
		if err != nil {
			return err
		}
		defer conversation.Close()
		// The CLI also counts a message that it failed to write, as on a full disk.
		lines, written := scanLines(conversation), 0
		for lines.Scan() {
			written++
		}
		saved.MessageCount = min(saved.MessageCount, written)
		return cmp.Or(lines.Err(), conversation.Sync())
	})
	return agent.Progress{Messages: saved.MessageCount, Tokens: saved.tokens()}, err
}

func (m metadata) tokens() agent.Tokens {
	return agent.Tokens{Input: m.Usage.PromptTokens, Output: m.Usage.CompletionTokens, Total: m.Usage.TotalTokens}
}

// mend returns what is whole of a line. A message that a full disk cut short has
// the next one joined to it, and one that a kill cut short is the last.
func mend(line []byte, last bool) []byte {
	if len(bytes.TrimSpace(line)) == 0 || json.Valid(line) {
		return line
	}
	if i := bytes.LastIndex(line, []byte(`{"role":`)); i > 0 && json.Valid(line[i:]) {
		return line[i:]
	}
	if last {
		return nil
	}
	return line // no interrupted write explains it
}

// eachMended reads a conversation, and gives each line with its mended form.
func eachMended(file *os.File, each func(line, mended []byte)) error {
	lines := scanLines(io.NewSectionReader(file, 0, 1<<62))
	var previous []byte
	for lines.Scan() {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		if previous != nil {
			each(previous, mend(previous, false))
		}
		previous = append(previous[:0], lines.Bytes()...)
	}
	if previous != nil {
		each(previous, mend(previous, true))
	}
	return lines.Err()
}

// Repair drops cut-off messages from a saved conversation, which would fail
// every attach, after copying the file. It returns nil if all was well.
func (h Home) Repair(id string) (repaired *agent.ConversationRepaired, err error) {
	err = h.with(func(root *os.Root) error {
		file, err := openFile(root, conversationFile(id), os.O_RDONLY)
		if err != nil {
			return err
		}
		defer file.Close()
		var cut agent.ConversationRepaired
		unended := false // or the next message would join it
		err = eachMended(file, func(line, mended []byte) {
			if unended = !bytes.HasSuffix(line, []byte{'\n'}); len(mended) < len(line) {
				cut.DroppedMessages++
				cut.DroppedBytes += len(line) - len(mended)
			}
		})
		if err != nil || cut.DroppedMessages == 0 && !unended {
			return err
		}
		if cut.DroppedMessages > 0 {
			name := fmt.Sprintf("%s.cut-%d", conversationFile(id), time.Now().UnixMilli())
			if err := writeWhole(root, name, func(w io.Writer) error { _, err := io.Copy(w, file); return err }); err != nil {
				return err
			}
			cut.Backup, repaired = h.path(name), &cut
		}
		return writeWhole(root, conversationFile(id), func(w io.Writer) error {
			return eachMended(file, func(_, mended []byte) {
				if mended != nil {
					_, _ = fmt.Fprintf(w, "%s\n", bytes.TrimSuffix(mended, []byte{'\n'})) // the flush reports a failure
				}
			})
		})
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // the attach decides whether there should have been one
	}
	if err != nil {
		return nil, agent.Errorf(agent.ErrAttach, "cannot read saved session %s: %v", id, err)
	}
	return repaired, nil
}

// HoldsPromptAfter reports whether a saved conversation has a message from the
// user beyond its first so many.
func (h Home) HoldsPromptAfter(id string, messages int) (held bool, err error) {
	err = h.with(func(root *os.Root) error {
		file, err := openFile(root, conversationFile(id), os.O_RDONLY)
		if err != nil {
			return err
		}
		defer file.Close()
		lines := scanLines(file)
		for n := 0; !held && lines.Scan(); n++ {
			var message struct{ Role string }
			held = n >= messages && json.Unmarshal(lines.Bytes(), &message) == nil && message.Role == "user"
		}
		return lines.Err()
	})
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return held, err
}

// scanLines scans lines with their line ends.
func scanLines(r io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, 2*MaxLine)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if i := bytes.IndexByte(data, '\n'); i >= 0 {
			return i + 1, data[:i+1], nil
		}
		if atEOF && len(data) > 0 {
			return len(data), data, nil
		}
		return 0, nil, nil
	})
	return lines
}
