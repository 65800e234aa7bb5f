package observe

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
)

// metrics are one tenant's. No label takes text from an agent or a caller.
type metrics struct {
	registry *prometheus.Registry

	events, asked                                     prometheus.Counter
	finished, tokens, tools, decided, exits, requests *prometheus.CounterVec
	queueTime, turnTime, toolTime                     prometheus.Histogram
	streams                                           prometheus.Gauge
}

func newMetrics(tenant *runtime.Tenant) metrics {
	registry := prometheus.NewRegistry()
	labelled := prometheus.WrapRegistererWith(prometheus.Labels{"tenant": tenant.Name()}, prometheus.WrapRegistererWithPrefix("drover_", registry))
	labelled.MustRegister(sessionCounts{tenant})
	add := promauto.With(labelled)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return add.NewCounterVec(prometheus.CounterOpts{Name: name + "_total", Help: help}, labels)
	}
	seconds := func(name, help string) prometheus.Histogram {
		return add.NewHistogram(prometheus.HistogramOpts{Name: name + "_seconds", Help: help, Buckets: []float64{.01, .1, .5, 1, 5, 15, 60, 300, 900, 3600}})
	}
	return metrics{
		registry:  registry,
		events:    counter("events", "Events committed.").WithLabelValues(),
		asked:     counter("approvals", "Approvals requested.").WithLabelValues(),
		finished:  counter("turns", "Turns that ended.", "status"),
		tokens:    counter("tokens", "Model tokens of the turns that ended.", "direction"),
		tools:     counter("tool_calls", "Tool calls that ended.", "outcome"),
		decided:   counter("decisions", "Decisions on tool calls, by policy or by an approval.", "action", "by"),
		exits:     counter("process_exits", "CLI processes that ended.", "cause"),
		requests:  counter("http_requests", "HTTP requests answered.", "operation", "status"),
		queueTime: seconds("turn_queue", "Time from a prompt to the start of its turn."),
		turnTime:  seconds("turn_duration", "Time from a turn's start to its end."),
		toolTime:  seconds("tool_duration", "Time from a tool's start to its end."),
		streams:   add.NewGauge(prometheus.GaugeOpts{Name: "http_streams", Help: "Open event streams and waits."}),
	}
}

// sessionCounts reads the store at each scrape.
type sessionCounts struct{ tenant *runtime.Tenant }

var sessions = prometheus.NewDesc("sessions", "Sessions in each state.", []string{"state"}, nil)

func (sessionCounts) Describe(out chan<- *prometheus.Desc) { out <- sessions }

func (c sessionCounts) Collect(out chan<- prometheus.Metric) {
	counts, err := c.tenant.Counts(context.Background())
	if err != nil {
		return // a gap, where a zero would be a lie
	}
	for _, state := range agent.States() {
		out <- prometheus.MustNewConstMetric(sessions, prometheus.GaugeValue, float64(counts[state]), string(state))
	}
}
