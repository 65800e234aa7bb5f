package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/termtext"
	"github.com/drover-runtime/drover/runtime"
)

const defaultRestoreBytes = 100 << 30

func upkeepCommands() []*cobra.Command {
	return []*cobra.Command{backupCommand(), restoreCommand(), compactCommand()}
}

// onDataDir has a command work on the data directory that serve would.
func onDataDir(cmd *cobra.Command, work func(ctx context.Context, dir string, args []string) error) *cobra.Command {
	var data string
	dataFlag(cmd, &data)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir, err := serviceDir(data, false)
		if err == nil {
			err = untilSignal(cmd.Context(), func(ctx context.Context) error { return work(ctx, dir, args) })
		}
		if errors.Is(err, agent.ErrNotFound) {
			return agent.Errorf(agent.ErrInvalid, "%v; name the data directory with --data", err)
		}
		return err
	}
	return cmd
}

// printSummary writes to stderr, since stdout may be the archive.
func printSummary(cmd *cobra.Command, summary runtime.Summary, format, place string) {
	for _, note := range summary.Notes {
		cmd.PrintErrln("Note:", termtext.Line(note))
	}
	cmd.PrintErrf(format+" Sessions: %d.\n", termtext.Line(place), summary.Sessions)
}

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup [flags] FILE",
		Short: "Back up a data directory, also while it is served",
		Long: `Write all records, saved conversations and the workspaces that Drover made to a
new gzipped tar file, or with "-" to stdout. Agents go on working meanwhile.`,
		Args: cobra.ExactArgs(1),
	}
	return onDataDir(cmd, func(ctx context.Context, dir string, args []string) error {
		var summary runtime.Summary
		err := writeNew(cmd, args[0], func(to io.Writer) (err error) {
			if summary, err = runtime.Backup(ctx, dir, to); errors.Is(err, agent.ErrLocked) {
				summary, err = askServer[runtime.Summary](ctx, dir, backupPath, to, err)
			}
			return err
		})
		if err == nil {
			printSummary(cmd, summary, "Backed up %s.", dir)
		}
		return err
	})
}

// writeNew gives a file its name only once it is whole, and replaces none.
func writeNew(cmd *cobra.Command, name string, fill func(io.Writer) error) error {
	if name == "-" {
		if out, ok := cmd.OutOrStdout().(*os.File); ok && term.IsTerminal(int(out.Fd())) {
			return agent.Errorf(agent.ErrInvalid, "stdout is a terminal; name a file, or redirect it")
		}
		return fill(cmd.OutOrStdout())
	}
	absent := func() error {
		if _, err := os.Lstat(name); err == nil {
			return agent.Errorf(agent.ErrConflict, "%s exists; name a new file", name)
		}
		return nil
	}
	if err := absent(); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(name, renameio.WithTempDir(filepath.Dir(name)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return agent.Errorf(agent.ErrInvalid, "cannot write %s: %v", name, err)
	}
	defer file.Cleanup() //nolint:errcheck // the error that led here says more
	if err := cmp.Or(fill(file), absent()); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore [flags] FILE",
		Short: "Restore a backup into an empty data directory",
		Long: `Restore a backup, or with "-" stdin, into a new or empty data directory, at any
path. It starts no agent: the next server takes up the turns that were under way.`,
		Args: cobra.ExactArgs(1),
	}
	limit := cmd.Flags().Int64("max-bytes", defaultRestoreBytes, "refuse an archive that unpacks to more than `N` bytes")
	return onDataDir(cmd, func(ctx context.Context, dir string, args []string) error {
		from, err := openArchive(cmd, args[0])
		if err != nil {
			return err
		}
		defer from.Close()
		summary, err := runtime.Restore(ctx, from, dir, *limit)
		if err == nil {
			printSummary(cmd, summary, "Restored into %s.", dir)
		}
		return err
	})
}

func compactCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compact",
		Short: "Give back the store's free space",
		Long: `Rewrite the store without its free space. End the server first, with SIGTERM: its
agents go on, and the next server adopts them.`,
		Args: cobra.NoArgs,
	}
	return onDataDir(cmd, func(ctx context.Context, dir string, _ []string) error {
		before, after, err := runtime.Compact(ctx, dir)
		if err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "The store went from %s to %s.\n", megabytes(before), megabytes(after))
		}
		return err
	})
}

func megabytes(n int64) string { return fmt.Sprintf("%.1f MB", float64(n)/1e6) }
