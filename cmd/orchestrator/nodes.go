package main

import (
	"github.com/spf13/cobra"

	"github.com/drover-runtime/drover/server/api"
)

func nodesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "nodes", Short: "List the nodes of a server's cluster", Args: cobra.NoArgs}
	return asClient(cmd, func(r remote) error {
		return printTable(r.printer, each(r.Nodes(r.ctx)), "NAME STATE ID", func(n api.Node) []string { return []string{n.Name, string(n.State), n.ID} })
	})
}
