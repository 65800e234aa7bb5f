package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/textfile"
	"github.com/drover-runtime/drover/server/client"
)

// serviceCommands are serve, its upkeep and its clients.
func serviceCommands() []*cobra.Command {
	return []*cobra.Command{
		serveCommand(), shutdownCommand(), drainCommand(), tokenCommand(), psCommand(), startCommand(), promptCommand(), eventsCommand(),
		approvalsCommand(), decideCommand(agent.Allow), decideCommand(agent.Deny), stopCommand(), auditCommand(),
		exportCommand(), importCommand(),
	}
}

// remoteFlags say how to reach a server. No flag takes the token itself, since
// any process can read another's arguments.
type remoteFlags struct{ data, tenant, server, tokenFile, ca string }

// remote is what a client command runs with.
type remote struct {
	*client.Client
	*printer
	ctx  context.Context
	args []string
}

// asClient gives a command the flags that reach a server, and --json.
func asClient(cmd *cobra.Command, run func(remote) error) *cobra.Command {
	var flags remoteFlags
	dataFlag(cmd, &flags.data)
	set, out := cmd.Flags(), newPrinter(cmd)
	set.StringVar(&flags.tenant, "tenant", "", "with a data directory, act for the tenant with this `NAME`")
	set.StringVar(&flags.server, "server", "", "call the server at `URL` with $DROVER_TOKEN (default: $DROVER_SERVER)")
	flags.addCredentials(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		c, err := flags.connect()
		if err == nil {
			err = run(remote{c, out, cmd.Context(), args})
		}
		if failed, ok := errors.AsType[*url.Error](err); ok && errors.Is(err, errNoServer) {
			return fmt.Errorf("%w; start one with orchestrator serve", failed.Err)
		}
		return err
	}
	return cmd
}

func (flags remoteFlags) connect() (*client.Client, error) {
	if flags.data == "" {
		flags.server = cmp.Or(flags.server, os.Getenv("DROVER_SERVER"))
	}
	switch {
	case flags.server != "" && flags.data+flags.tenant != "":
		return nil, agent.Errorf(agent.ErrInvalid, "--data and --tenant do not go with a server's URL, where the token names the tenant")
	case flags.server != "":
		return flags.overNetwork()
	case flags.tokenFile+flags.ca != "":
		return nil, agent.Errorf(agent.ErrInvalid, "--token-file and --ca go with --server")
	}
	dir, err := serviceDir(flags.data, false)
	if err != nil {
		return nil, err
	}
	return ownerClient(dir, flags.tenant)
}

func (flags *remoteFlags) addCredentials(cmd *cobra.Command) {
	cmd.Flags().StringVar(&flags.tokenFile, "token-file", "", "take the token from `FILE`")
	cmd.Flags().StringVar(&flags.ca, "ca", "", "trust the certificates in this PEM `FILE`")
}

func (flags remoteFlags) overNetwork() (*client.Client, error) {
	const limit = 1 << 20
	token, transport := os.Getenv("DROVER_TOKEN"), http.DefaultTransport.(*http.Transport).Clone()
	if flags.tokenFile != "" {
		text, err := textfile.Read(flags.tokenFile, limit)
		if token = string(text); err != nil {
			return nil, fmt.Errorf("%w --token-file: %w", agent.ErrInvalid, err)
		}
	}
	if token = strings.TrimSpace(token); token == "" {
		return nil, agent.Errorf(agent.ErrInvalid, "a server's URL needs a token, in DROVER_TOKEN or --token-file")
	}
	if flags.ca != "" {
		pem, err := textfile.Read(flags.ca, limit)
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if err != nil || !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%w --ca: %w", agent.ErrInvalid, cmp.Or(err, errors.New("it holds no certificate in PEM")))
		}
	}
	return client.New(client.Config{URL: flags.server, Token: token, HTTP: &http.Client{Transport: transport}})
}
