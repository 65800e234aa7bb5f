// Package observe derives metrics and spans from tenants' event streams, so that
// the runtime has no instruments of its own and is not slowed by these.
package observe

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/trace"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
)

// Observer follows the tenants of one runtime.
type Observer struct {
	runtime *runtime.Runtime
	tracer  trace.Tracer
	log     *slog.Logger
	host    *prometheus.Registry
	refused *prometheus.CounterVec
	work    sync.WaitGroup

	mu sync.Mutex
	// By handle, not by name: a tenant that is deleted and made again starts afresh.
	followers map[*runtime.Tenant]*follower
	closed    bool
}

// New follows the tenants that are loaded. Close it when done.
func New(rt *runtime.Runtime, tracing trace.TracerProvider, log *slog.Logger) *Observer {
	o := &Observer{
		runtime: rt, tracer: tracing.Tracer("github.com/drover-runtime/drover"), log: log,
		host: prometheus.NewRegistry(), followers: map[*runtime.Tenant]*follower{},
	}
	o.host.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	o.refused = promauto.With(o.host).NewCounterVec(prometheus.CounterOpts{
		Name: "drover_http_unidentified_total", Help: "Requests refused before a tenant was known.",
	}, []string{"status"})
	o.Refresh()
	return o
}

// Follow observes a tenant from now on, if it is not observed yet.
func (o *Observer) Follow(tenant *runtime.Tenant) { o.follower(tenant) }

func (o *Observer) follower(tenant *runtime.Tenant) *follower {
	o.mu.Lock()
	defer o.mu.Unlock()
	if f := o.followers[tenant]; f != nil {
		return f
	}
	ctx, stop := context.WithCancel(context.Background())
	f := &follower{tenant: tenant, tracer: o.tracer, metrics: newMetrics(tenant), turns: map[string]*turn{}, stop: stop}
	o.followers[tenant] = f
	if after, err := tenant.Latest(ctx); err == nil && !o.closed {
		o.work.Go(func() {
			if err := f.run(ctx, after); ctx.Err() == nil && !errors.Is(err, agent.ErrClosed) && !errors.Is(err, agent.ErrNotFound) {
				o.log.Error("metrics and spans have stopped", "tenant", tenant.Name(), "error", err)
			}
		})
	}
	return f
}

// Refresh follows the tenants that the host has loaded by itself, and forgets
// those that it has deleted.
func (o *Observer) Refresh() {
	loaded := map[*runtime.Tenant]bool{}
	o.mu.Lock()
	for _, tenant := range o.runtime.Tenants() {
		loaded[tenant] = true
	}
	for tenant, f := range o.followers {
		if !loaded[tenant] {
			f.stop()
			delete(o.followers, tenant)
		}
	}
	o.mu.Unlock()
	for tenant := range loaded {
		o.Follow(tenant)
	}
}

// Close ends the open spans, and stops following.
func (o *Observer) Close() {
	o.mu.Lock()
	o.closed = true
	for _, f := range o.followers {
		f.stop()
	}
	o.mu.Unlock()
	o.work.Wait()
}

// Request counts an answer. The tenant is nil if the caller was not identified.
func (o *Observer) Request(tenant *runtime.Tenant, operation string, status int) {
	if code := strconv.Itoa(status); tenant == nil {
		o.refused.WithLabelValues(code).Inc()
	} else if f := o.known(tenant); f != nil {
		f.requests.WithLabelValues(operation, code).Inc()
	}
}

func (o *Observer) known(tenant *runtime.Tenant) *follower {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.followers[tenant]
}

// Stream counts an open stream, until done.
func (o *Observer) Stream(tenant *runtime.Tenant) (done func()) {
	streams := o.follower(tenant).streams
	streams.Inc()
	return streams.Dec
}

// Metrics serves one tenant's metrics, or those of all and of the process. Each
// tenant has a registry of its own, so there is no filter to get wrong.
func (o *Observer) Metrics(tenant *runtime.Tenant, all bool) http.Handler {
	if !all {
		return promhttp.HandlerFor(o.follower(tenant).registry, promhttp.HandlerOpts{})
	}
	o.Refresh()
	o.mu.Lock()
	defer o.mu.Unlock()
	sources := prometheus.Gatherers{o.host}
	for _, f := range o.followers {
		sources = append(sources, f.registry)
	}
	return promhttp.HandlerFor(sources, promhttp.HandlerOpts{})
}
