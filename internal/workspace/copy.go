package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// copyTree copies files, folders and links as they are, and follows no link. It
// leaves out a .git file, through which the copy would share another's index.
// os.CopyFS would stop at a socket, and would make every file writable by all.
func copyTree(ctx context.Context, from, to string) error {
	source, err := os.OpenRoot(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenRoot(to)
	if err != nil {
		return err
	}
	defer target.Close()
	return fs.WalkDir(folders{source}, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || ctx.Err() != nil:
			return errors.Join(err, ctx.Err())
		case name == ".git/worktrees" && entry.IsDir():
			return fs.SkipDir // they belong to the original
		case entry.IsDir():
			return target.MkdirAll(name, 0o755)
		case name == ".git":
		case entry.Type() == fs.ModeSymlink:
			link, err := source.Readlink(name)
			return errors.Join(err, target.Symlink(link, name))
		case entry.Type().IsRegular():
			return copyFile(source, target, name)
		}
		return nil
	})
}

func copyFile(source, target *os.Root, name string) error {
	in, err := source.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil {
		return err
	}
	out, err := target.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	// Build tools go by the times.
	return errors.Join(err, out.Close(), target.Chtimes(name, info.ModTime(), info.ModTime()))
}
