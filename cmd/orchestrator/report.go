package main

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/fleet/report"
)

type reportFlags struct {
	data, format, output, prices, baseline, variant string
	repeat                                          int
	json                                            bool
}

var formatOfExtension = map[string]string{".json": "json", ".csv": "csv", ".xml": "junit", ".html": "html", ".jsonl": "swebench"}

func reportCommand() *cobra.Command {
	var flags reportFlags
	cmd := &cobra.Command{
		Use:   "report [--format FORMAT] [--output FILE] [--prices FILE] DIR",
		Short: "Sum up the results in a run's data directory",
		Long: `Sum up the results in a run's data directory: pass rates, comparisons of
variants, time, tokens and cost. The run may still be under way.`,
		Example:               "  orchestrator report data\n  orchestrator report --output report.html --prices prices.yaml data",
		DisableFlagsInUseLine: true,
		Args:                  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 == (flags.data != "") {
				return agent.Errorf(agent.ErrInvalid, "name one data directory, as in: orchestrator report data")
			}
			return flags.report(cmd.OutOrStdout(), cmp.Or(append(args, flags.data)...))
		},
	}
	set := cmd.Flags()
	set.StringVar(&flags.data, "data", "", "the data directory, `DIR`, in place of the argument")
	set.StringVar(&flags.format, "format", "", "write `FORMAT`: table, json, csv, junit, html or swebench (default: by --output's extension, or table)")
	set.BoolVar(&flags.json, "json", false, "the same as --format json")
	set.StringVarP(&flags.output, "output", "o", "", "write to `FILE`, not to stdout")
	set.StringVar(&flags.prices, "prices", "", "work out costs from the price table in `FILE`")
	set.StringVar(&flags.baseline, "baseline", "", "compare the variants with the one of this `NAME` (default: the first)")
	set.StringVar(&flags.variant, "variant", "", "with swebench, the `NAME` of the variant to write")
	set.IntVar(&flags.repeat, "repeat", 1, "with swebench, the `NUMBER` of the repeat to write")
	return cmd
}

func (flags reportFlags) writer() (func(*report.Report, io.Writer) error, error) {
	writers := map[string]func(*report.Report, io.Writer) error{
		"table": (*report.Report).WriteTable, "json": (*report.Report).WriteJSON, "csv": (*report.Report).WriteCSV,
		"junit": (*report.Report).WriteJUnit, "html": (*report.Report).WriteHTML,
		"swebench": func(r *report.Report, w io.Writer) error { return r.WritePredictions(w, flags.variant, flags.repeat) },
	}
	if flags.json {
		flags.format = cmp.Or(flags.format, "json")
	}
	switch format := cmp.Or(strings.ToLower(flags.format), formatOfExtension[strings.ToLower(filepath.Ext(flags.output))], "table"); {
	case writers[format] == nil:
		return nil, agent.Errorf(agent.ErrInvalid, "there is no format %.40q; use one of %s", format, strings.Join(slices.Sorted(maps.Keys(writers)), ", "))
	case flags.json && format != "json":
		return nil, agent.Errorf(agent.ErrInvalid, "give --json or --format, not both")
	case format != "swebench" && (flags.variant != "" || flags.repeat != 1):
		return nil, agent.Errorf(agent.ErrInvalid, "--variant and --repeat go with --format swebench")
	default:
		return writers[format], nil
	}
}

func (flags reportFlags) report(stdout io.Writer, dir string) error {
	write, err := flags.writer()
	options := report.Options{Baseline: flags.baseline}
	if err == nil && flags.prices != "" {
		options.Prices, err = fleet.LoadPrices(flags.prices)
	}
	if err != nil {
		return err
	}
	r, err := report.Open(dir, options)
	if err != nil {
		return err
	}
	// In memory first, so that a mistake leaves an earlier file as it was.
	var text bytes.Buffer
	warning := write(r, &text)
	if garbled := new(report.GarbledError); warning != nil && !errors.As(warning, &garbled) {
		return warning
	}
	if flags.output != "" {
		err = os.WriteFile(flags.output, text.Bytes(), 0o600)
	} else {
		_, err = text.WriteTo(stdout)
	}
	return cmp.Or(err, warning)
}
