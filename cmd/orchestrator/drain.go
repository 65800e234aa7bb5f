package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-runtime/drover/agent"
)

const drainPath = "/owner/drain"

type drained struct {
	Moved int `json:"moved"`
}

func drainCommand() *cobra.Command {
	var data string
	var grace time.Duration
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Move this node's sessions to the rest of its cluster",
		Long: `Move this node's sessions to the rest of its cluster, with nothing lost. The node
goes on answering requests, and takes no more sessions until it is restarted.`,
		Args: cobra.NoArgs,
	}
	dataFlag(cmd, &data)
	cmd.Flags().DurationVar(&grace, "grace", time.Minute, "give turns this `TIME` to end, before they are interrupted and go on elsewhere")
	out := newPrinter(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := serviceDir(data, false)
		if err != nil {
			return err
		}
		if grace < 0 {
			return agent.Errorf(agent.ErrInvalid, "--grace cannot be negative")
		}
		result, err := askServer[drained](cmd.Context(), dir, drainPath+"?grace="+url.QueryEscape(grace.String()), io.Discard, fmt.Errorf("%w on %s", errNoServer, dir))
		if err != nil {
			return err
		}
		return out.one(result, fmt.Sprintf("Moved %d session(s). This node can be stopped.\n", result.Moved))
	}
	return cmd
}

func (s *service) drainRoute(w http.ResponseWriter, r *http.Request) {
	streaming(func(ctx context.Context, _ io.Writer) (result drained, err error) {
		if s.node == nil {
			return result, agent.Errorf(agent.ErrInvalid, "the server is not a node of a cluster, so its sessions have nowhere to go")
		}
		grace, err := time.ParseDuration(r.FormValue("grace"))
		if err == nil {
			result.Moved, err = s.node.Drain(ctx, grace)
		}
		return result, err
	})(w, r)
}
