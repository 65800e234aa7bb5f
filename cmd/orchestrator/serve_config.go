package main

import (
	"cmp"
	"crypto/tls"
	"errors"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/yamlfile"
	"github.com/drover-runtime/drover/policy"
	"github.com/drover-runtime/drover/runtime"
)

const defaultKeepFor = 10 * time.Minute

// serveFile is serve's config file. A new field with a JSON name is a new key.
type serveFile struct {
	CLI      agent.CLI            `json:",embed"`
	Profiles map[string]agent.CLI `json:"profiles"`
	// Tenants, if the key is there at all, are the only ones served besides the default.
	Tenants map[string]tenantEntry `json:"tenants"`

	Listen string   `json:"listen"`
	TLS    tlsFiles `json:"tls"`

	Confinement    runtime.Confinement `json:"confinement"`
	MaxLive        int                 `json:"max_live"`
	WarmPool       int                 `json:"warm_pool"`
	IdleTimeout    time.Duration       `json:"idle_timeout"`
	KeepFor        time.Duration       `json:"keep_for"`
	Retention      runtime.Retention   `json:"retention"`
	MaxImportBytes int64               `json:"max_import_bytes"`

	Cluster clusterEntry `json:"cluster"`

	// defaultRoot is the --root flag's.
	defaultRoot string
	certificate *tls.Certificate
}

type tlsFiles struct {
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

type tenantEntry struct {
	CLI      agent.CLI            `json:",embed"`
	Profiles map[string]agent.CLI `json:"profiles"`
	Root     string               `json:"root"`
	Ceiling  agent.Policy         `json:"ceiling"`
	Quota    agent.Quota          `json:"quota"`
	// RemoteExec lets its admins run commands in workspaces, as a fleet's setup and verify.
	RemoteExec bool `json:"remote_exec"`
	// Monitor lets its tokens read the metrics of every tenant.
	Monitor bool `json:"monitor"`
}

var serveDialect = yamlfile.Dialect{Homes: []yamlfile.Home{
	{Where: "at the top of the file", Value: &serveFile{}},
	{Where: "under retention", Value: &runtime.Retention{}},
	{Where: "under cluster", Value: &clusterEntry{}},
	{Where: "under the cluster's etcd", Value: &etcdEntry{}},
	{Where: "under a tenant", Value: &tenantEntry{}},
	{Where: "under a tenant's quota", Value: &agent.Quota{}},
	{Where: "under a tenant's ceiling", Value: &agent.Policy{}},
}}

// configReader completes and checks a file that has been decoded.
type configReader struct {
	yamlfile.Decoder
	root     *yamlfile.Node
	dir      yamlfile.Folder
	simulate bool
}

func loadServeFile(flags serveFlags) (_ *serveFile, err error) {
	file := &serveFile{KeepFor: defaultKeepFor, defaultRoot: flags.Root}
	r := configReader{Decoder: yamlfile.Decoder{File: flags.Config, Dialect: serveDialect}, simulate: flags.Simulate}
	if flags.Config != "" {
		if r.root, r.dir, err = yamlfile.Read(flags.Config); err != nil {
			return nil, err
		}
		if r.Decode(r.root, "", file); r.Problems != nil {
			return nil, r.Problems.Err()
		}
		file.Confinement.Hide = append(file.Confinement.Hide, filepath.Base(flags.Config)) // it may hold keys
	}
	r.complete(file)
	return file, r.Problems.Err()
}

func (r *configReader) complete(file *serveFile) {
	top := file.CLI
	file.CLI, file.Profiles = r.cli(top, top), r.profiles(file.Profiles, top, "profiles")
	for _, name := range slices.Sorted(maps.Keys(file.Tenants)) {
		t := file.Tenants[name]
		r.check(runtime.CheckTenantName(name), "tenants", name)
		t.Root, t.Profiles = r.dir.Path(t.Root), r.profiles(t.Profiles, overlay(t.CLI, top), "tenants", name, "profiles")
		if !reflect.ValueOf(t.CLI).IsZero() { // else it has the runtime's, with its profiles
			t.CLI = r.cli(t.CLI, top, "tenants", name)
		}
		_, err := policy.Compile(t.Ceiling, autohand.Catalog(), "/")
		r.check(err, "tenants", name, "ceiling")
		file.Tenants[name] = t
	}
	c := &file.Confinement
	if file.TLS != (tlsFiles{}) {
		certificate, err := tls.LoadX509KeyPair(r.dir.Path(file.TLS.Cert), r.dir.Path(file.TLS.Key))
		if file.TLS.Cert == "" || file.TLS.Key == "" {
			err = errors.New("it needs both cert and key, each a PEM file")
		}
		r.check(err, "tls")
		file.certificate, c.Hide = &certificate, append(c.Hide, file.TLS.Key)
	}
	if file.Cluster.given() {
		c.Hide = append(c.Hide, r.cluster(&file.Cluster)...)
	}
	c.Read, c.Write, c.Hide = r.dir.Paths(c.Read), r.dir.Paths(c.Write), r.dir.Paths(c.Hide)
}

func (r *configReader) check(err error, keys ...string) { r.Check(r.root, keys, err) }

// overlay fills in the keys that were not written from the level above.
func overlay(own, above agent.CLI) agent.CLI {
	for field, value := range reflect.ValueOf(&own).Elem().Fields() {
		if value.IsZero() {
			value.Set(reflect.ValueOf(above).FieldByIndex(field.Index))
		}
	}
	return own
}

func (r *configReader) cli(own, above agent.CLI, keys ...string) agent.CLI {
	r.check(autohand.Check(own), keys...)
	cli := r.dir.CLI(overlay(own, above))
	if r.simulate {
		simulator := agenttest.Simulator()
		cli.Path, cli.Args, cli.Config, cli.ConfigJSON = simulator.Path, simulator.Args, "", simulator.ConfigJSON
	}
	return cli
}

func (r *configReader) profiles(profiles map[string]agent.CLI, above agent.CLI, keys ...string) map[string]agent.CLI {
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		profiles[name] = r.cli(profiles[name], above, append(keys, name)...)
	}
	return profiles
}

func (f *serveFile) runtime() runtime.Config {
	return runtime.Config{
		CLI: f.CLI, Profiles: f.Profiles, Confinement: f.Confinement, MaxLive: f.MaxLive, WarmPool: f.WarmPool, IdleTimeout: f.IdleTimeout, KeepFor: f.KeepFor,
		Retention: f.Retention,
	}
}

func (f *serveFile) tenant(name string) (config runtime.TenantConfig, err error) {
	t, listed := f.Tenants[name]
	if name == runtime.DefaultTenant {
		t.Root = cmp.Or(f.defaultRoot, t.Root)
	} else if !listed && f.Tenants != nil {
		return config, agent.Errorf(agent.ErrNotFound, "the config has no tenant %s", name)
	}
	config = runtime.TenantConfig{CLI: t.CLI, Profiles: t.Profiles, Root: t.Root, Quota: t.Quota, RemoteExec: t.RemoteExec}
	if !reflect.ValueOf(t.Ceiling).IsZero() {
		config.Ceiling = &t.Ceiling
	}
	return config, nil
}
