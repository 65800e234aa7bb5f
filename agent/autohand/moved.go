package autohand

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
)

// Lasting reports whether a path in a Home belongs in a copy of it. What holds
// credentials, or is only good for a running process, does not. Ask about a folder
// before what it holds.
func Lasting(name string) bool {
	switch dir, base := path.Split(name); dir {
	case "":
		return base == userDir
	case stateDir + "/":
		return !strings.Contains(base, "config.") && base != ".env" && name != activeDir
	}
	return name != indexLock
}

// Folders returns the paths in a Home that the host and the CLI write through,
// each after the one that holds it.
func Folders() []string { return []string{userDir, stateDir, sessionsDir} }

// Relocate has the saved sessions, which nothing is writing, name the workspace
// where it now is. It passes over those that cannot be read, as an attach reports them.
func (h Home) Relocate(workspace string) error {
	err := h.with(func(root *os.Root) (err error) {
		for _, id := range entries(root.OpenFile, sessionsDir) {
			if CheckSavedID(id) != nil {
				continue
			}
			if meta, unreadable := movedMetadata(root, metadataFile(id), id, workspace); unreadable == nil {
				err = errors.Join(err, writeWhole(root, metadataFile(id), content(meta.encode())))
			}
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// rawMetadata keeps the members that Drover does not know.
type rawMetadata map[string]json.RawMessage

func (m rawMetadata) encode() []byte {
	text, _ := json.Marshal(m)
	return text
}

// movedMetadata reads a saved session's metadata, as it should be in another workspace.
func movedMetadata(root *os.Root, name, id, workspace string) (meta rawMetadata, err error) {
	if err := readJSON(root, name, &meta); err != nil || meta == nil {
		return nil, cmp.Or(err, errors.New("its metadata is empty"))
	}
	meta["sessionId"], _ = json.Marshal(id)
	meta["projectPath"], _ = json.Marshal(workspace)
	delete(meta, "readFileState") // it vouches for files in the old workspace
	return meta, nil
}
