// Package portable packs a session's files into layers of an archive, and unpacks
// them in another session folder.
package portable

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/archive"
	"github.com/drover-runtime/drover/internal/workspace"
)

const (
	// RecordsDir starts the names of the entries in a layer that are not files.
	RecordsDir = "records/"

	cliDir  = "cli"
	execDir = "exec"
)

// Lasting reports whether a path in a session's folder belongs in a copy of the
// session. What holds credentials, or is only good for a running process, does
// not. Ask about a folder before what it holds.
func Lasting(name string) bool {
	switch top, rest, _ := strings.Cut(name, "/"); top {
	case cliDir:
		return rest == "" || autohand.Lasting(rest)
	case execDir:
		return rest != "tmp"
	}
	return workspace.Lasting(name)
}

// Unpack applies layers, which follow one another in one stream, to an empty
// session folder, which it makes if need be. It gives the entries under RecordsDir
// to records, in order. The Tracker that it returns has these layers committed, and
// is for the folder at this path. After an error, use workspace.RemoveAll.
//
// A stream that ends between two layers looks whole, so the caller checks that its
// records are.
func Unpack(ctx context.Context, layers io.Reader, folder string, maxBytes int64, records func(io.Reader) error) (*Tracker, error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	if err := archive.ExtractLayers(ctx, layers, folder, maxBytes, archive.Layers{Allow: Lasting, Aside: RecordsDir, Read: records}); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	t := NewTracker(Source{Folder: folder})
	if t.trees[0].known, err = archive.Discard(ctx).Changes(root, archive.Scan{Name: "."}, nil, nil); err != nil {
		return nil, err
	}
	return t, nil
}

// Settle makes an unpacked folder safe and fit to work in, wherever it came from.
// It returns the path of its workspace. The workspace no longer belongs to another
// repository, so the session has no Branch.
func Settle(ctx context.Context, folder string) (dir string, err error) {
	home := autohand.Home{Dir: filepath.Join(folder, cliDir)}
	folders := []string{filepath.Join(folder, execDir), home.Dir}
	for _, name := range autohand.Folders() {
		folders = append(folders, filepath.Join(home.Dir, name))
	}
	for _, path := range folders {
		if err := workspace.RealFolder(path); err != nil {
			return "", err
		}
	}
	if dir, err = (workspace.Made{Folder: folder}).Settle(ctx); err != nil {
		return "", err
	}
	return dir, home.Relocate(dir)
}
