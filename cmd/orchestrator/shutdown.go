package main

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/internal/termtext"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/supervisor"
)

func shutdownCommand() *cobra.Command {
	var data string
	cmd := &cobra.Command{
		Use:   "shutdown",
		Short: "Stop the server and every agent",
		Long: `Stop the server, if it is running, and every agent of its data directory, also
those that an earlier server left running. Nothing is lost: the next server takes
up the unfinished turns.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := serviceDir(data, false)
			if err != nil {
				return err
			}
			if err = callOwner(cmd.Context(), dir, "/owner/shutdown"); errors.Is(err, errNoServer) {
				err = stopLeftovers(cmd, dir)
			}
			if err == nil {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "Nothing is running on %s.\n", termtext.Line(dir))
			}
			return err
		},
	}
	dataFlag(cmd, &data)
	return cmd
}

// stopLeftovers adopts the agents under the last server's config, and ends them.
func stopLeftovers(cmd *cobra.Command, dir string) error {
	note, err := readOwnerNote(dir)
	if err != nil {
		return err
	}
	if note.Flags.Cluster { // its sessions may be another node's by now, so it is not opened
		realDir, err := filepath.EvalSymlinks(dir)
		if err == nil {
			supervisor.Sweep(actors.OwnedBy(realDir))
		}
		return err
	}
	s, err := newService(cmd, note.Flags)
	if err != nil {
		return fmt.Errorf("read the last server's config: %w", err)
	}
	rt, err := runtime.Open(cmd.Context(), s.runtimeConfig())
	if err != nil {
		return err
	}
	return rt.Close()
}
