package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	goruntime "runtime"
	"slices"
	"time"
)

// Sample is what the host holds at one moment, after a garbage collection.
type Sample struct{ HeapKiB, MappedKiB, Goroutines, Descriptors int }

func (*Host) Sample(_ struct{}, sample *Sample) error {
	goruntime.GC()
	var memory goruntime.MemStats
	goruntime.ReadMemStats(&memory)
	open, err := os.ReadDir("/proc/self/fd")
	*sample = Sample{int(memory.HeapAlloc >> 10), int((memory.Sys - memory.HeapReleased) >> 10), goruntime.NumGoroutine(), len(open)}
	return err
}

const (
	quarters          = 4
	samplesPerQuarter = 60
)

func (d *driver) sample(ctx context.Context) (samples []Sample, err error) {
	for !d.enough() {
		sample, err := call[Sample](ctx, d.host, "Sample", struct{}{})
		if err := errors.Join(err, rest(ctx, d.soak/time.Duration(quarters*samplesPerQuarter))); err != nil {
			return nil, err
		}
		samples = append(samples, sample)
	}
	return samples, nil
}

// judgeGrowth prints the median of each quarter of a soak. The first is warming
// up; the last may exceed the second by a tenth.
func judgeGrowth(samples []Sample, out io.Writer) (err error) {
	if len(samples) < quarters {
		return errors.New("the soak was too short to measure")
	}
	for _, measure := range []struct {
		name string
		of   func(Sample) int
	}{
		{"live heap, KiB", func(s Sample) int { return s.HeapKiB }},
		{"Go's memory, KiB", func(s Sample) int { return s.MappedKiB }},
		{"goroutines", func(s Sample) int { return s.Goroutines }},
		{"descriptors", func(s Sample) int { return s.Descriptors }},
	} {
		var medians [quarters]int
		for q := range medians {
			var values []int
			for _, sample := range samples[q*len(samples)/quarters : (q+1)*len(samples)/quarters] {
				values = append(values, measure.of(sample))
			}
			slices.Sort(values)
			medians[q] = values[len(values)/2]
		}
		fmt.Fprintf(out, "%-17s by quarter: %v\n", measure.name, medians)
		if early, late := medians[1], medians[quarters-1]; late > early+early/10 {
			err = errors.Join(err, fmt.Errorf("%s grew from %d to %d", measure.name, early, late))
		}
	}
	return err
}
