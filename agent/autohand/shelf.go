package autohand

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/drover-runtime/drover/agent"
)

// Shelf is the saved sessions of an Autohand home. Drover reads them from disk,
// because the CLI switches to any session that it is asked about.
type Shelf struct {
	root  Home
	state string
}

// Shelf returns the home's saved sessions.
func (h Home) Shelf() Shelf { return Shelf{h, stateDir} }

// ShelfAt returns those of a person's Autohand home, such as UserHome.
func ShelfAt(dir string) Shelf { return Shelf{Home{dir}, "."} }

func (s Shelf) file(id, name string) string { return path.Join(s.state, "sessions", id, name) }

// withSaved is Home.with for one saved session, which must exist.
func (s Shelf) withSaved(id string, use func(*os.Root) error) error {
	if err := CheckSavedID(id); err != nil {
		return err
	}
	err := s.root.with(use)
	if errors.Is(err, fs.ErrNotExist) {
		return agent.Errorf(agent.ErrNotFound, "there is no saved session %s", id)
	} else if _, typed := errors.AsType[agent.Code](err); err != nil && !typed {
		return agent.Errorf(agent.ErrAttach, "cannot use saved session %s: %v", id, err)
	}
	return err
}

// Get describes a saved session.
func (s Shelf) Get(id string) (agent.SavedSession, error) {
	var m metadata
	err := s.withSaved(id, func(root *os.Root) error { return readJSON(root, s.file(id, "metadata.json"), &m) })
	return agent.SavedSession{
		ID: id, Summary: m.Summary, Model: m.Model, Messages: m.MessageCount, Tokens: m.tokens(), CreatedAt: m.CreatedAt, LastActiveAt: m.LastActiveAt,
	}, err
}

// age sorts IDs by the time that ends them.
func age(id string) string { return id[len(id)-13:] + id }

// List returns a page of the saved sessions that have messages, newest first.
func (s Shelf) List(paging agent.Paging) (agent.Page[agent.SavedSession], error) {
	page := agent.Page[agent.SavedSession]{Items: []agent.SavedSession{}}
	if paging.After != "" && CheckSavedID(paging.After) != nil {
		return page, agent.Errorf(agent.ErrInvalid, "%.40q is not a page token", paging.After)
	}
	var ids []string
	if err := s.root.with(func(root *os.Root) error { ids = entries(root.OpenFile, s.file("", "")); return nil }); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return page, err
	}
	ids = slices.DeleteFunc(ids, func(id string) bool {
		return CheckSavedID(id) != nil || paging.After != "" && age(id) >= age(paging.After)
	})
	slices.SortFunc(ids, func(a, b string) int { return cmp.Compare(age(b), age(a)) })
	for _, id := range ids {
		if saved, err := s.Get(id); err == nil && saved.Messages > 0 {
			if len(page.Items) == paging.Size() {
				page.Next = page.Items[len(page.Items)-1].ID
				break
			}
			page.Items = append(page.Items, saved)
		}
	}
	return page, nil
}

// maxPageBytes ends a page of long messages early.
const maxPageBytes = 16 << 20

// Messages returns a page of a saved conversation, oldest first.
func (s Shelf) Messages(id string, paging agent.Paging) (agent.Page[agent.Message], error) {
	page := agent.Page[agent.Message]{Items: []agent.Message{}}
	offset, err := strconv.ParseInt(cmp.Or(paging.After, "0"), 10, 64)
	if err != nil || offset < 0 {
		return page, agent.Errorf(agent.ErrInvalid, "%.40q is not a page token", paging.After)
	}
	if saved, err := s.Get(id); err != nil || saved.Messages == 0 {
		return page, err
	}
	return page, s.withSaved(id, func(root *os.Root) error {
		file, err := openFile(root, s.file(id, "conversation.jsonl"), os.O_RDONLY)
		if err != nil {
			return err
		}
		defer file.Close()
		lines, end := scanLines(io.NewSectionReader(file, offset, 1<<62)), offset
		for ; lines.Scan(); end += int64(len(lines.Bytes())) {
			var m struct {
				Role, Content string
				Timestamp     time.Time
				ToolCalls     []agent.StepCall
				ToolCallID    string `json:"tool_call_id"`
			}
			if json.Unmarshal(lines.Bytes(), &m) != nil {
				continue // it is blank, or still being written
			}
			if len(page.Items) == paging.Size() || end-offset > maxPageBytes {
				page.Next = strconv.FormatInt(end, 10)
				break
			}
			page.Items = append(page.Items, agent.Message{Role: m.Role, Content: m.Content, ToolCalls: m.ToolCalls, ToolCallID: m.ToolCallID, Time: m.Timestamp})
		}
		return lines.Err()
	})
}

func newUUID() string {
	b := make([]byte, 16)
	_, _ = rand.Read(b)
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// NewSavedID returns an ID like those that the CLI makes.
func NewSavedID() string { return fmt.Sprint(newUUID(), "-", time.Now().UnixMilli()) }

// Copy is where a saved session is copied to.
type Copy struct {
	Shelf     Shelf
	ID        string
	Workspace string
	// Mask rewrites each line of the conversation.
	Mask func(json []byte) []byte
}

// CopyTo copies a saved session that nothing is writing. The copy exists once
// its metadata does, which is written last.
func (s Shelf) CopyTo(id string, to Copy) error {
	return s.withSaved(id, func(source *os.Root) error {
		meta, err := movedMetadata(source, s.file(id, "metadata.json"), to.ID, to.Workspace)
		if err != nil {
			return err
		}
		var conversation io.Reader = bytes.NewReader(nil)
		if file, err := openFile(source, s.file(id, "conversation.jsonl"), os.O_RDONLY); err == nil {
			defer file.Close()
			conversation = file
		} else if string(meta["messageCount"]) != "0" {
			return agent.Errorf(agent.ErrAttach, "saved session %s has lost its messages: %v", id, err)
		}
		if err := os.MkdirAll(to.Shelf.root.Dir, 0o700); err != nil {
			return err
		}
		return to.Shelf.root.with(func(target *os.Root) error {
			err := writeWhole(target, to.Shelf.file(to.ID, "conversation.jsonl"), func(w io.Writer) error {
				lines := scanLines(conversation)
				for lines.Scan() {
					if _, err := w.Write(append(to.Mask(bytes.TrimSpace(lines.Bytes())), '\n')); err != nil {
						return err
					}
				}
				return lines.Err()
			})
			if err != nil {
				return err
			}
			text, _ := json.Marshal(meta)
			return writeWhole(target, to.Shelf.file(to.ID, "metadata.json"), content(to.Mask(text)))
		})
	})
}

// Remove deletes a saved session.
func (s Shelf) Remove(id string) error {
	return s.withSaved(id, func(root *os.Root) error { return root.RemoveAll(s.file(id, "")) })
}

// Writer returns the process of a CLI that has the saved session open, or zero.
func (s Shelf) Writer(id string) (pid int) {
	var registered struct{ PID int }
	err := s.withSaved(id, func(root *os.Root) error {
		return readJSON(root, path.Join(s.state, "active-agents", id+".json"), &registered)
	})
	if err != nil || registered.PID <= 0 || errors.Is(syscall.Kill(registered.PID, 0), syscall.ESRCH) {
		return 0
	}
	return registered.PID
}
