package archive

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/drover-runtime/drover/agent"
)

// EntryBytes is what each entry counts for besides its content, so that a bound
// on the size also bounds their number.
const EntryBytes = 4096

// Extract unpacks an archive into an empty folder, and syncs it. It gives
// ErrInvalid for one that is damaged, cut short or larger than maxBytes, or that
// has a path which leaves the folder, passes a link or comes twice. After an
// error, the caller removes the folder.
//
// Links are made as they are, wherever they point, so read the result through an
// os.Root.
func Extract(ctx context.Context, from io.Reader, dir string, maxBytes int64) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		return cmp.Or[error](err, agent.Errorf(agent.ErrConflict, "%s is not empty", dir))
	}
	x := extraction{ctx: ctx, root: root, limit: maxBytes, folders: map[string]bool{".": true}}
	err = x.run(interruptible{ctx, from})
	_, isTyped := errors.AsType[agent.Code](err)
	_, isSystem := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, fs.ErrExist), errors.Is(err, syscall.ENOTDIR):
		return agent.Errorf(agent.ErrInvalid, "the archive uses a path twice: %v", err)
	case isTyped || isSystem:
		return err
	}
	return agent.Errorf(agent.ErrInvalid, "the archive is damaged, cut short or not a gzipped tar file: %v", err)
}

type extraction struct {
	ctx         context.Context
	root        *os.Root
	used, limit int64
	folders     map[string]bool
	// links are made last, so that nothing is written through one.
	links []*tar.Header
}

func (x *extraction) run(from io.Reader) error {
	zip, err := gzip.NewReader(from)
	if err != nil {
		return err
	}
	for entries := tar.NewReader(zip); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = x.entry(header, interruptible{x.ctx, entries})
		}
		if err != nil {
			return err
		}
	}
	// The checksum comes after tar's padding.
	if _, err := io.CopyN(io.Discard, zip, 1<<20); !errors.Is(err, io.EOF) {
		return cmp.Or(err, errors.New("there is more after its end"))
	}
	for _, link := range x.links {
		if err := x.root.Symlink(link.Linkname, link.Name); err != nil {
			return err
		}
	}
	for name := range x.folders {
		folder, err := x.root.Open(name)
		if err != nil {
			return err
		}
		_ = folder.Sync() // not every file system can
		folder.Close()
	}
	return nil
}

func (x *extraction) entry(header *tar.Header, content io.Reader) error {
	if !filepath.IsLocal(header.Name) {
		return agent.Errorf(agent.ErrInvalid, "the archive's path %.200q leaves the folder", header.Name)
	}
	name, mode := path.Clean(header.Name), fs.FileMode(header.Mode).Perm()
	if header.Size > x.limit {
		return x.tooLarge()
	}
	x.used += max(header.Size, 0) + int64(len(header.Linkname))
	if err := x.folder(path.Dir(name), 0o700); err != nil {
		return err
	}
	if header.Typeflag == tar.TypeDir {
		return x.folder(name, mode|0o700)
	}
	if err := x.count(); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeSymlink:
		x.links = append(x.links, &tar.Header{Name: name, Linkname: header.Linkname})
		return nil
	case tar.TypeReg:
		file, err := x.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		// Build tools go by the times.
		return cmp.Or(err, x.root.Chtimes(name, header.ModTime, header.ModTime), file.Sync(), file.Close())
	}
	return agent.Errorf(agent.ErrInvalid, "the archive's %.200q is not a file, a folder or a symbolic link", name)
}

// folder makes a folder and those above it, unless it has done so before.
func (x *extraction) folder(name string, mode fs.FileMode) error {
	if x.folders[name] {
		return nil
	}
	if err := x.count(); err != nil {
		return err
	}
	if err := x.folder(path.Dir(name), 0o700); err != nil {
		return err
	}
	x.folders[name] = true
	return x.root.Mkdir(name, mode)
}

func (x *extraction) count() error {
	if x.used += EntryBytes; x.used > x.limit || x.used < 0 {
		return x.tooLarge()
	}
	return nil
}

func (x *extraction) tooLarge() error {
	return agent.Errorf(agent.ErrInvalid, "the archive unpacks to more than the limit of %d bytes", x.limit)
}
