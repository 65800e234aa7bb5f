package archive

import (
	"archive/tar"
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/drover-runtime/drover/agent"
)

// EntryBytes is what each entry counts for besides its content, so that a bound
// on the size also bounds their number.
const EntryBytes = 4096

// maxPadding is what may follow tar's end.
const maxPadding = 1 << 20

// Extract unpacks an archive into an empty folder, and syncs it. It gives
// ErrInvalid for one that is damaged, cut short or larger than maxBytes, or that
// has a path which leaves the folder, passes a link or comes twice. After an
// error, the caller removes the folder.
//
// Links are made as they are, wherever they point, so read the result through an
// os.Root.
func Extract(ctx context.Context, from io.Reader, dir string, maxBytes int64) error {
	return (&extraction{ctx: ctx, limit: maxBytes}).into(dir, from)
}

// Layers says what to do with the entries of archives that follow one another.
type Layers struct {
	// Allow is asked about each path that is to be made, a folder before what it holds.
	Allow func(path string) bool
	// Read is given the files whose names start with Aside, which are not made.
	Aside string
	Read  func(io.Reader) error
}

// ExtractLayers is Extract for archives that follow one another in a stream, each
// of which may replace, patch, move or remove what came before.
func ExtractLayers(ctx context.Context, from io.Reader, dir string, maxBytes int64, layers Layers) error {
	return (&extraction{ctx: ctx, limit: maxBytes, layers: &layers}).into(dir, from)
}

type extraction struct {
	ctx         context.Context
	used, limit int64
	// layers is nil for a single archive.
	layers *Layers
	made
}

func (x *extraction) into(dir string, from io.Reader) (err error) {
	if x.root, err = os.OpenRoot(dir); err != nil {
		return err
	}
	defer x.close()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		return cmp.Or[error](err, agent.Errorf(agent.ErrConflict, "%s is not empty", dir))
	}
	x.top = &node{mode: fs.ModeDir | 0o700}
	if err = x.run(bufio.NewReaderSize(interruptible{x.ctx, from}, blockBytes)); err == nil {
		err = x.finish()
	}
	_, isTyped := errors.AsType[agent.Code](err)
	errno, isSystem := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
		return nil
	case x.ctx.Err() != nil:
		return context.Cause(x.ctx)
	case isTyped:
		return err
	case errors.Is(err, fs.ErrExist), errno == syscall.ENOTDIR:
		return agent.Errorf(agent.ErrInvalid, "the archive uses a path twice: %.300v", err)
	case errno == syscall.ENAMETOOLONG, errno == syscall.EFBIG, errno == syscall.EILSEQ:
		return agent.Errorf(agent.ErrInvalid, "the archive has a file that this file system cannot hold: %.300v", err)
	case isSystem:
		return err
	}
	return agent.Errorf(agent.ErrInvalid, "the archive is damaged, cut short or not a gzipped tar file: %.300v", err)
}

func (x *extraction) run(from *bufio.Reader) error {
	var zip gzip.Reader
	// Headers and padding are in no entry's size, so the stream has a bound of its own.
	stream := &io.LimitedReader{R: interruptible{x.ctx, &zip}, N: min(x.limit, math.MaxInt64-maxPadding) + maxPadding}
	for {
		if err := zip.Reset(from); err != nil {
			return err
		}
		zip.Multistream(x.layers == nil)
		if err := x.archive(stream); stream.N <= 0 {
			return x.tooLarge()
		} else if err != nil {
			return err
		}
		if _, err := from.Peek(1); errors.Is(err, io.EOF) {
			return nil
		} else if err := cmp.Or(err, x.count(0)); err != nil {
			return err
		}
	}
}

func (x *extraction) archive(stream io.Reader) error {
	for entries := tar.NewReader(stream); ; {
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
	if _, err := io.CopyN(io.Discard, stream, maxPadding); !errors.Is(err, io.EOF) {
		return cmp.Or(err, errors.New("there is more after its end"))
	}
	return nil
}

func refusal(name, why string) error {
	return agent.Errorf(agent.ErrInvalid, "the archive's path %.200q %s", name, why)
}

func shallow(name string) error {
	if strings.Count(name, "/") > maxDepth {
		return refusal(name, "is nested too deeply")
	}
	return nil
}

func (x *extraction) entry(header *tar.Header, content io.Reader) error {
	if !filepath.IsLocal(header.Name) {
		return refusal(header.Name, "leaves the folder")
	}
	name, mode := path.Clean(header.Name), fs.FileMode(header.Mode).Perm()
	if err := cmp.Or(shallow(name), x.count(max(header.Size, int64(len(header.Linkname)))), context.Cause(x.ctx)); err != nil {
		return err
	}
	switch aside := x.layers != nil && strings.HasPrefix(name+"/", x.layers.Aside); {
	case header.Typeflag == tar.TypeDir && (aside || name == "."):
		return nil
	case header.Typeflag == tar.TypeReg && aside:
		return x.layers.Read(content)
	}
	at, err := x.locate(name)
	if err != nil {
		return err
	}
	remove, move, patch := header.PAXRecords[removeRecord], header.PAXRecords[moveRecord], header.PAXRecords[patchRecord]
	switch {
	case remove+move+patch != "" && (x.layers == nil || header.Typeflag != tar.TypeReg):
		return refusal(name, "changes an earlier archive")
	case remove != "":
		return at.remove()
	case move != "":
		return x.move(Move{move, name})
	case patch != "":
		return x.patch(at, header, patch, content)
	case header.Typeflag == tar.TypeDir:
		return at.folder(mode)
	case header.Typeflag == tar.TypeSymlink && header.Linkname != "":
		return at.put(&node{mode: fs.ModeSymlink, target: header.Linkname}, x.layers != nil)
	case header.Typeflag == tar.TypeReg:
		return x.create(at, header, content)
	}
	return refusal(name, "is not a file, a folder or a symbolic link")
}

// count adds an entry with so much content.
func (x *extraction) count(size int64) error { return cmp.Or(x.spend(size), x.spend(EntryBytes)) }

func (x *extraction) spend(bytes int64) error {
	if bytes > x.limit-x.used {
		return x.tooLarge()
	}
	x.used += bytes
	return nil
}

func (x *extraction) tooLarge() error {
	return agent.Errorf(agent.ErrInvalid, "the archive unpacks to more than the limit of %d bytes", x.limit)
}
