package portable

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"encoding/gob"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/drover-runtime/drover/internal/archive"
)

// savedFile is not Lasting, so no archive can bring one.
const savedFile = "layers.index"

// savedHead comes before the indexes, so that a stale file is soon told.
type savedHead struct{ Tag, InPlace string }

// Save writes what is committed into the session's folder, if there is one. It does
// not wait for the disk: a file that is lost or cut short only costs a whole layer.
func (t *Tracker) Save(tag string) error {
	path := filepath.Join(t.source.Folder, savedFile)
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	zip, _ := gzip.NewWriterLevel(buffered, gzip.NoCompression) // for its checksum
	var indexes []archive.Index
	for _, tree := range t.trees {
		indexes = append(indexes, tree.known)
	}
	to := gob.NewEncoder(zip)
	if err := cmp.Or(to.Encode(savedHead{tag, t.source.InPlace}), to.Encode(indexes), zip.Close(), buffered.Flush(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), path)
}

// LoadTracker returns the one that was saved with this tag, or else nil.
func LoadTracker(source Source, tag string) *Tracker {
	file, err := os.Open(filepath.Join(source.Folder, savedFile))
	if err != nil {
		return nil
	}
	defer file.Close()
	zip, err := gzip.NewReader(file)
	if err != nil {
		return nil
	}
	var head savedHead
	var indexes []archive.Index
	t, from := NewTracker(source), gob.NewDecoder(zip)
	if from.Decode(&head) != nil || head != (savedHead{tag, source.InPlace}) || from.Decode(&indexes) != nil || len(indexes) != len(t.trees) {
		return nil
	}
	if _, err := io.Copy(io.Discard, zip); err != nil {
		return nil
	}
	for i, tree := range t.trees {
		tree.known = indexes[i]
	}
	return t
}
