package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/drover-runtime/drover/cluster"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/tokens"
)

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Create, list and revoke the API's tokens",
		Long:  "Create, list and revoke the API's tokens, with or without a running server.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(tokenCreateCommand(), tokenListCommand(), tokenRevokeCommand())
	return cmd
}

// onKeyring gives a command the flags and the set-up that all three share.
func onKeyring(cmd *cobra.Command, run func(keyring *tokens.Keyring, dir string, out *printer, args []string) error) *cobra.Command {
	var data string
	dataFlag(cmd, &data)
	out := newPrinter(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		dir, err := serviceDir(data, false)
		if err != nil {
			return err
		}
		note, _ := readOwnerNote(dir) // without one, no server has run
		if !note.Flags.Cluster {
			return run(tokens.InDir(dir), dir, out, args)
		}
		file, err := loadServeFile(note.Flags)
		if err != nil {
			return fmt.Errorf("read the node's config, for the way to its cluster's tokens: %w", err)
		}
		keyring, release, err := cluster.OpenTokens(file.Cluster.etcd)
		if err != nil {
			return err
		}
		defer release()
		return run(keyring, dir, out, args)
	}
	return cmd
}

func tokenCreateCommand() *cobra.Command {
	var tenant string
	var wanted api.NewToken
	cmd := &cobra.Command{Use: "create", Short: "Print a new token, which is shown this once", Args: cobra.NoArgs}
	cmd.Flags().StringVar(&tenant, "tenant", runtime.DefaultTenant, "the tenant's `NAME`")
	cmd.Flags().StringVar((*string)(&wanted.Role), "role", string(api.Operator), "viewer, operator or admin")
	cmd.Flags().StringVar(&wanted.Name, "name", "", "a `LABEL`, which the audit log shows")
	cmd.Flags().DurationVar(&wanted.ExpiresIn, "expires-in", 0, "end it after this `TIME`, such as 720h (default: never)")
	return onKeyring(cmd, func(keyring *tokens.Keyring, _ string, out *printer, _ []string) error {
		issued, err := keyring.Create(cmd.Context(), tenant, wanted)
		if err != nil {
			return err
		}
		return out.one(issued, issued.Secret+"\n")
	})
}

func tokenListCommand() *cobra.Command {
	var tenant string
	cmd := &cobra.Command{Use: "list", Short: "List tokens, without their secrets", Args: cobra.NoArgs}
	cmd.Flags().StringVar(&tenant, "tenant", "", "only those of the tenant with this `NAME`")
	return onKeyring(cmd, func(keyring *tokens.Keyring, _ string, out *printer, _ []string) error {
		all, err := keyring.List(cmd.Context(), tenant)
		return printTable(out, each(all, err), "ID TENANT ROLE CREATED EXPIRES NAME", func(t api.Token) []string {
			return []string{t.ID, t.Tenant, string(t.Role), clockTime(t.CreatedAt), clockTime(t.ExpiresAt), t.Name}
		})
	})
}

func tokenRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revoke ID", Short: "End a token, and its open streams", Args: cobra.ExactArgs(1)}
	return onKeyring(cmd, func(keyring *tokens.Keyring, dir string, out *printer, args []string) error {
		if err := keyring.Revoke(cmd.Context(), "", args[0]); err != nil {
			return err
		}
		// Only for speed: a server also finds out by itself, within seconds.
		_ = callOwner(cmd.Context(), dir, "/owner/recheck")
		return out.one(struct {
			ID string `json:"id"`
		}{args[0]}, fmt.Sprintf("Revoked %s.\n", args[0]))
	})
}
