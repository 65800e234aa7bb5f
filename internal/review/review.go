// Package review turns staged edits into diffs, and writes the accepted ones.
package review

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/aymanbagabas/go-udiff"

	"github.com/drover-runtime/drover/agent"
)

// File is the sum of a batch's edits to one path.
type File struct {
	ID, Path      string
	Before, After string
	Existed, Gone bool
}

// Files sums up staged edits by path. The agent cannot see its staged edits, so
// each is against the file on disk, and two edits to one file must be merged.
func Files(staged []agent.StagedChange, workspace string) []File {
	var files []File
	byPath := map[string]int{}
	for _, change := range staged {
		path := filepath.Clean(change.FilePath)
		if relative, err := filepath.Rel(workspace, path); err == nil && filepath.IsLocal(relative) {
			path = relative
		}
		next := File{
			Path: path, Before: change.OriginalContent, After: change.ProposedContent,
			Existed: change.ChangeType != "create", Gone: change.ChangeType == "delete",
		}
		i, seen := byPath[path]
		if !seen {
			next.ID, byPath[path] = fmt.Sprint("c", len(files)+1), len(files)
			files = append(files, next)
			continue
		}
		next.ID = files[i].ID
		switch {
		case change.ToolName == "write_file" || next.Gone || files[i].Gone:
			files[i] = next
		case change.ToolName == "append_file":
			files[i].After += strings.TrimPrefix(next.After, next.Before)
		case !files[i].merge(next):
			// They overlap, so both are shown, and the reviewer can choose one.
			next.ID, byPath[path] = fmt.Sprint("c", len(files)+1), len(files)
			files = append(files, next)
		}
	}
	return files
}

func (f *File) merge(next File) bool {
	edits, ok := udiff.Merge(udiff.Lines(f.Before, f.After), udiff.Lines(f.Before, next.After))
	if !ok || f.Before != next.Before {
		return false
	}
	merged, err := udiff.Apply(f.Before, edits)
	if err == nil {
		f.After = merged
	}
	return err == nil
}

// Change describes the file to a reviewer.
func (f File) Change() agent.Change {
	change, from, to := agent.Change{ID: f.ID, Path: f.Path, Type: "modify"}, "a/"+f.Path, "b/"+f.Path
	switch {
	case f.Gone:
		change.Type, to = "delete", "/dev/null"
	case !f.Existed:
		change.Type, from = "create", "/dev/null"
	}
	change.Diff = udiff.Unified(from, to, f.Before, f.After)
	return change
}

// Apply writes the selected files, or all if selected is nil, and only inside
// the workspace. It returns "" or a conflict for each, and is safe to repeat.
func Apply(files []File, selected []string, workspace string) map[string]string {
	conflicts := map[string]string{}
	for _, file := range files {
		if selected != nil && !slices.Contains(selected, file.ID) {
			continue
		}
		conflicts[file.ID] = ""
		if err := file.apply(workspace); err != nil {
			conflicts[file.ID] = err.Error()
		}
	}
	return conflicts
}

func (f File) apply(workspace string) error {
	if !filepath.IsLocal(f.Path) || f.Path == "." {
		return errors.New("the path is outside the workspace")
	}
	root, err := os.OpenRoot(workspace)
	if err != nil {
		return err
	}
	defer root.Close()
	current, mode, err := read(root, f.Path)
	exists := !errors.Is(err, fs.ErrNotExist)
	switch {
	case exists && err != nil:
		return err
	case f.Gone && !exists, !f.Gone && exists && mode.IsRegular() && current == f.After:
		return nil
	case exists != f.Existed || current != f.Before:
		return errors.New("the file has changed since the edit was made")
	case f.Gone:
		return root.RemoveAll(f.Path)
	case exists && !mode.IsRegular():
		return errors.New("it is not a regular file")
	}
	dir, _ := filepath.Split(f.Path)
	// Renaming would put a copy in a link's place, and leave the file as it was.
	if link, err := root.Readlink(f.Path); err == nil {
		f.Path = dir + link // not cleaned: dir may be a link too
		return f.apply(workspace)
	}
	if err := root.MkdirAll(dir+".", 0o755); err != nil {
		return err
	}
	// Renamed into place, so that a crash leaves the old content or the new.
	temporary := fmt.Sprintf("%s.drover-%08x", dir, crc32.ChecksumIEEE([]byte(f.Path)))
	_ = root.Remove(temporary)
	file, err := root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, cmp.Or(mode.Perm(), 0o666))
	if err != nil {
		return err
	}
	_, err = file.WriteString(f.After)
	if exists {
		err = cmp.Or(err, file.Chmod(mode.Perm())) // whatever the umask
	}
	if err = cmp.Or(err, file.Sync(), file.Close()); err == nil {
		err = root.Rename(temporary, f.Path)
	}
	if err != nil {
		return errors.Join(err, root.Remove(temporary))
	}
	return nil
}

// read returns a file as the CLI saw it: a folder is empty, and a byte that is
// not UTF-8 is U+FFFD.
func read(root *os.Root, path string) (string, fs.FileMode, error) {
	file, err := root.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", 0, err
	}
	if !info.Mode().IsRegular() {
		return "", info.Mode(), nil
	}
	content, err := io.ReadAll(file)
	return string([]rune(string(content))), info.Mode(), err
}
