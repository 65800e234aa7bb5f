package fleet

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover-runtime/drover/internal/codec"
)

// draft is a folder in which a trial's files gather. One rename publishes it, so
// a result is on record with all its artifacts or not at all.
type draft string

// add appends to a file, and returns once that is on disk. If write fails, it adds nothing.
func (d draft) add(name string, write func(io.Writer) error) error {
	file, err := os.OpenFile(filepath.Join(string(d), name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	if err := write(buffered); err != nil {
		return errors.Join(err, file.Truncate(size), file.Close())
	}
	return cmp.Or(buffered.Flush(), file.Sync(), file.Close())
}

func (d draft) addText(name, text string) error {
	if text == "" {
		return nil
	}
	return d.add(name, func(w io.Writer) error {
		_, err := io.Copy(w, strings.NewReader(text))
		return err
	})
}

func (d draft) publish(result Result, folder string) error {
	if err := d.addText(resultFile, string(codec.MustMarshal(result))+"\n"); err != nil {
		return err
	}
	task := filepath.Dir(folder)
	if err := cmp.Or(syncFolders(string(d)), os.MkdirAll(task, 0o700)); err != nil {
		return err
	}
	// What is there is an error or a cancelled trial, which this one replaces.
	replaced := string(d) + ".replaced"
	_ = os.Rename(folder, replaced)
	return cmp.Or(os.Rename(string(d), folder), syncFolders(task, filepath.Dir(task)), os.RemoveAll(replaced))
}

// publishManifest replaces the one in a data directory.
func (d draft) publishManifest(manifest []byte, dir string) error {
	if err := d.addText(manifestFile, string(manifest)+"\n"); err != nil {
		return err
	}
	return cmp.Or(os.MkdirAll(filepath.Join(dir, trialsDir), 0o700),
		os.Rename(filepath.Join(string(d), manifestFile), filepath.Join(dir, manifestFile)), syncFolders(dir))
}

func syncFolders(dirs ...string) error {
	for _, dir := range dirs {
		folder, err := os.Open(dir)
		if err == nil {
			err = errors.Join(folder.Sync(), folder.Close())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
