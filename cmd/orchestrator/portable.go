package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/termtext"
)

// exported is what export prints with --json.
type exported struct {
	Session string   `json:"session"`
	File    string   `json:"file"`
	Notes   []string `json:"notes"`
}

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export [flags] SESSION FILE",
		Short: "Write a session to an archive that another server can import",
		Long: `Write a session's records, conversations and workspace to a new gzipped tar file,
or with "-" to stdout. Known secrets are masked. The session goes on meanwhile.`,
		Args: cobra.ExactArgs(2),
	}
	return asClient(cmd, func(r remote) error {
		result := exported{Session: r.args[0], File: r.args[1]}
		// A signal must not leave half a file behind.
		err := untilSignal(r.ctx, func(ctx context.Context) error {
			return writeNew(cmd, result.File, func(to io.Writer) (err error) {
				result.Notes, err = r.Session(result.Session).Export(ctx, to)
				return err
			})
		})
		for _, note := range result.Notes {
			cmd.PrintErrln("Note:", termtext.Line(note))
		}
		if err != nil || result.File == "-" {
			return err
		}
		return r.one(result, termtext.Line("Exported "+result.Session+" to "+result.File)+"\n")
	})
}

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import [flags] FILE",
		Short: "Import an exported session, and print its ID",
		Long: `Import a session from an archive, or with "-" from stdin. It keeps its ID, gets a
workspace of its own, and takes up its unfinished turns.`,
		Args: cobra.ExactArgs(1),
	}
	return asClient(cmd, func(r remote) error {
		from, err := openArchive(cmd, r.args[0])
		if err != nil {
			return err
		}
		defer from.Close()
		info, err := r.Import(r.ctx, from)
		if err != nil {
			return err
		}
		return r.one(info, termtext.Line(info.ID)+"\n")
	})
}

// openArchive opens a file, or with "-" stdin.
func openArchive(cmd *cobra.Command, name string) (io.ReadCloser, error) {
	if name == "-" {
		return io.NopCloser(cmd.InOrStdin()), nil
	}
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		return nil, agent.Errorf(agent.ErrInvalid, "%s is a folder; name an archive", name)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", agent.ErrInvalid, err)
	}
	return file, nil
}
