package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/drover-runtime/drover/internal/reexec"
)

// bbolt checks pages on goroutines of its own, where some damage ends the whole
// program. So it does so in another process.
const pagesHelper = "check-pages"

func init() { reexec.Handle(pagesHelper, printPageProblems) }

func printPageProblems(args []string) int {
	db, err := bolt.Open(args[0], 0, &bolt.Options{ReadOnly: true, Timeout: lockPatience})
	var tx *bolt.Tx
	if err == nil {
		tx, err = db.Begin(false) // left open, since the check may be left unfinished
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	problems := tx.Check()
	for range maxProblems {
		if problem, found := <-problems; found {
			fmt.Printf("%.300s\n", strings.Join(strings.Fields(problem.Error()), " "))
		}
	}
	return 0
}

// checkPages needs a file that does not change, so of an open store it takes a copy.
func (r *Reader) checkPages(ctx context.Context, dir string) (problems []string, err error) {
	if r.file != nil {
		return pageProblems(ctx, r.file.Name())
	}
	err = inScratch(dir, func(scratch string) (err error) {
		path := filepath.Join(scratch, FileName)
		if err := r.view(func(tx *bolt.Tx) error { return tx.CopyFile(path, 0o600) }); err != nil {
			return noRoom(err)
		}
		problems, err = pageProblems(ctx, path)
		return err
	})
	return problems, err
}

func pageProblems(ctx context.Context, path string) (problems []string, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	output, err := exec.CommandContext(ctx, self, reexec.Args(pagesHelper, path)...).Output()
	for line := range strings.Lines(string(output)) {
		problems = append(problems, strings.TrimSpace(line))
	}
	exit, exited := errors.AsType[*exec.ExitError](err)
	if !exited || ctx.Err() != nil {
		return problems, errors.Join(context.Cause(ctx), err)
	}
	const panicked = 2
	why, _, _ := strings.Cut(string(exit.Stderr), "\n")
	if exit.ExitCode() != panicked {
		return nil, fmt.Errorf("check the store's pages: %w: %s", err, why)
	}
	return append(problems, "its pages cannot be followed: "+why), nil
}
