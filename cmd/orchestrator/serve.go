package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/oklog/run"
	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/cluster"
	"github.com/drover-runtime/drover/internal/termtext"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/tokens"
)

// drainTime is how long requests under way may hold up a shutdown.
const drainTime = 10 * time.Second

// serveFlags are kept in the data directory, for commands that open it later.
type serveFlags struct {
	Config   string `json:"config,omitzero"`
	Root     string `json:"root,omitzero"`
	Simulate bool   `json:"simulate,omitzero"`

	Cluster bool `json:"cluster,omitzero"`

	nodeName, peerListen, advertise string
	data, listen                    string
	plaintext                       bool
}

func serveCommand() *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve [--simulate] [--data DIR] [--listen ADDR] [--config FILE] [--cluster]",
		Short: "Serve the HTTP API and the web console",
		Long: `Serve the HTTP API and the web console, and supervise the sessions made through them.

SIGTERM and Ctrl-C end the server and leave the agents running for the next one;
"orchestrator shutdown" stops everything. SIGHUP reads the tenants and the TLS
certificate again.`,
		DisableFlagsInUseLine: true,
		Args:                  cobra.NoArgs,
		RunE:                  func(cmd *cobra.Command, _ []string) error { return flags.serve(cmd) },
	}
	set := cmd.Flags()
	set.BoolVar(&flags.Simulate, "simulate", false, "use the simulator, which needs no CLI, account or model")
	dataFlag(cmd, &flags.data)
	set.StringVar(&flags.listen, "listen", "", "listen on `ADDR` (default: the config's, or "+defaultListen+")")
	set.StringVar(&flags.Config, "config", "", "read tenants, profiles and settings from this YAML `FILE`")
	set.StringVar(&flags.Root, "root", "", "let the default tenant work in folders under `DIR`")
	set.BoolVar(&flags.plaintext, "allow-plaintext", false, "listen beyond loopback without TLS, as behind a proxy")
	set.BoolVar(&flags.Cluster, "cluster", false, "be a node of the cluster that the config describes")
	set.StringVar(&flags.nodeName, "node-name", "", "the node's `NAME` (default: the machine's)")
	set.StringVar(&flags.peerListen, "peer-listen", "", "listen for the other nodes on `ADDR` (default: "+defaultPeerListen+")")
	set.StringVar(&flags.advertise, "advertise", "", "the `HOST:PORT` at which they reach it (default: that address, or the machine's name)")
	return cmd
}

// service is a data directory that is open, with the config of the moment.
type service struct {
	flags serveFlags
	file  atomic.Pointer[serveFile]
	log   *slog.Logger
	rt    *runtime.Runtime
	api   *server.Server
	// node is nil outside a cluster. The closer is it, or else the runtime.
	node   *cluster.Node
	closer interface {
		Close() error
		Detach() error
	}
}

func newService(cmd *cobra.Command, flags serveFlags) (*service, error) {
	file, err := loadServeFile(flags)
	s := &service{flags: flags, log: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))}
	if s.file.Store(file); err == nil {
		err = flags.checkCluster(file)
	}
	return s, err
}

func (s *service) runtimeConfig() runtime.Config {
	config := s.file.Load().runtime()
	config.Dir, config.Logger = s.flags.data, s.log
	config.Tenants = func(_ context.Context, name string) (runtime.TenantConfig, error) { return s.file.Load().tenant(name) }
	return config
}

// open sets the closer if there is something to close, even after an error.
func (s *service) open(ctx context.Context, config server.Config) (err error) {
	if s.flags.Cluster {
		return s.join(ctx, config)
	}
	if s.rt, err = runtime.Open(ctx, s.runtimeConfig()); err != nil {
		return err
	}
	s.closer, config.Runtime, config.Tokens = s.rt, s.rt, s.keyring()
	s.api, err = server.New(config)
	return err
}

func (s *service) keyring() *tokens.Keyring {
	if s.node != nil {
		return s.node.Tokens()
	}
	return tokens.InDir(s.flags.data)
}

// loadTenants has the runtime check every tenant now, not at its first request.
func (s *service) loadTenants(ctx context.Context) (err error) {
	names := map[string]bool{}
	for name := range s.file.Load().Tenants {
		names[name] = true
	}
	for _, tenant := range s.rt.Tenants() {
		names[tenant.Name()] = true
	}
	for name := range names {
		if failed := s.rt.Reload(ctx, name); !errors.Is(failed, agent.ErrNotFound) {
			err = errors.Join(err, failed)
		}
	}
	return err
}

func (s *service) reload(ctx context.Context) error {
	file, err := loadServeFile(s.flags)
	if err != nil {
		return err
	}
	if was := s.file.Load(); file.certificate == nil && was.certificate != nil {
		return agent.Errorf(agent.ErrInvalid, "turning TLS off takes a restart")
	}
	s.file.Store(file)
	return s.loadTenants(ctx)
}

func (flags serveFlags) serve(cmd *cobra.Command) (err error) {
	if flags.data, err = serviceDir(flags.data, flags.Simulate); err != nil {
		return err
	}
	// Taken now, so that a signal during the start still ends in an orderly way.
	ctx, restoreSignals := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer restoreSignals()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	ctx, quit := context.WithCancel(ctx)
	defer quit()

	s, err := newService(cmd, flags)
	if err != nil {
		return err
	}
	public, address, err := s.listen()
	if err != nil {
		return err
	}
	defer public.Close()
	tracing, flushSpans, err := newTracing(ctx, s.log)
	if err != nil {
		return err
	}
	defer flushSpans()
	err = s.open(ctx, server.Config{
		Simulated: flags.Simulate, Tracing: tracing, Logger: s.log, Authenticate: s.authenticate, MaxImportBytes: s.file.Load().MaxImportBytes,
	})
	if s.closer != nil {
		defer func() { err = cmp.Or(err, s.closer.Detach()) }()
	}
	if err != nil {
		return err
	}
	handler := s.api
	defer handler.Close()
	if err := s.loadTenants(ctx); err != nil {
		return fmt.Errorf("%w: %w", agent.ErrInvalid, err)
	}
	owner, err := listenForOwner(flags)
	if err != nil {
		return err
	}
	defer owner.Close()
	var group run.Group
	group.Add(func() error {
		s.reloadOn(ctx, hangups, handler)
		return nil
	}, func(error) {
		restoreSignals() // a second one ends the program at once
		quit()
		_, _ = daemon.SdNotify(false, daemon.SdNotifyStopping)
		handler.Close()
	})
	web := s.console(ctx, handler, s.keyring())
	group.Add(s.serveOn(public, web))
	group.Add(s.serveOn(owner, owner.guard(s.ownerRoutes(handler, quit))))
	fmt.Fprint(cmd.OutOrStdout(), flags.welcome(address)+flags.invitation(web, address))
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReady)
	return group.Run()
}

func (s *service) reloadOn(ctx context.Context, hangups <-chan os.Signal, handler *server.Server) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
		}
		err := s.reload(ctx)
		if handler.Recheck(); err != nil {
			s.log.Error("the config is not, or not wholly, in force", "error", err)
		} else {
			s.log.Info("the config was read again")
		}
	}
}

func (s *service) authenticate(r *http.Request) (who api.Identity, err error) {
	who, isOwner := ownerOf(r)
	if !isOwner {
		if who, err = s.keyring().Authenticate(r); err != nil {
			return who, err
		}
	}
	// The runtime still has a tenant that a reload took out of the file.
	file := s.file.Load()
	if _, err := file.tenant(who.Tenant); err != nil {
		return who, agent.Errorf(agent.ErrDenied, "tenant %.80q is not in the server's config", who.Tenant)
	}
	who.Monitor = isOwner || file.Tenants[who.Tenant].Monitor
	return who, nil
}

func (s *service) serveOn(listener net.Listener, handler http.Handler) (serve func() error, interrupt func(error)) {
	web := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	return func() error { return web.Serve(listener) }, func(error) {
		ctx, cancel := context.WithTimeout(context.Background(), drainTime)
		defer cancel()
		if web.Shutdown(ctx) != nil {
			web.Close()
		}
	}
}

func (flags serveFlags) welcome(address string) string {
	data, err := syntax.Quote(flags.data, syntax.LangBash)
	if err != nil {
		data = "DIR"
	}
	text := fmt.Sprintf(`Listening on %[1]s
Data directory: %[2]s

From this account:
  orchestrator start --data %[3]s
  orchestrator ps --data %[3]s
Over HTTP:
  export DROVER_TOKEN=$(orchestrator token create --data %[3]s --tenant default)
  curl -H "Authorization: Bearer $DROVER_TOKEN" %[1]s/v1/sessions
`, address, termtext.Line(flags.data), data)
	if flags.Simulate {
		text = "Simulated: a simulator stands in for the CLI and the model.\n" + text
	}
	return text
}
