package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

// newTracing exports spans if OpenTelemetry's own variables name a collector.
func newTracing(ctx context.Context, log *slog.Logger) (provider trace.TracerProvider, flush func(), err error) {
	if cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")) == "" {
		return noop.NewTracerProvider(), func() {}, nil
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("spans were not exported", "error", err) }))
	about, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "drover")), resource.WithFromEnv())
	if err != nil {
		return nil, nil, fmt.Errorf("read the OTEL variables: %w", err)
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("set up the export of spans: %w", err)
	}
	batching := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(about))
	return batching, func() {
		ctx, cancel := context.WithTimeout(context.Background(), drainTime)
		defer cancel()
		if err := batching.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}, nil
}
