package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
)

// result is one measure. What it lacks is null.
type result struct {
	Name     string   `json:"name"`
	Value    float64  `json:"value"`
	Unit     string   `json:"unit"`
	Baseline *float64 `json:"baseline"`
	Against  string   `json:"against,omitempty"`
	Ratio    *float64 `json:"ratio"`
	Target   *string  `json:"target"`
	Met      *bool    `json:"met"`
}

func measure(name string, value float64, unit string) result {
	return result{Name: name, Value: value, Unit: unit}
}

// beside adds a baseline. A target that is set after it is for the ratio.
func (r result) beside(name string, baseline float64) result {
	r.Against, r.Baseline, r.Ratio = name, &baseline, new(r.Value/baseline)
	return r
}

func (r result) atMost(limit float64) result {
	return r.aim("at most", limit, func(value float64) bool { return value <= limit })
}

func (r result) atLeast(limit float64) result {
	return r.aim("at least", limit, func(value float64) bool { return value >= limit })
}

func (r result) aim(bound string, limit float64, meets func(float64) bool) result {
	value, unit := r.Value, r.Unit
	if r.Ratio != nil {
		value, unit = *r.Ratio, "times"
	}
	r.Target, r.Met = new(fmt.Sprintf("%s %s %s", bound, figure(limit), unit)), new(meets(value))
	return r
}

func (r result) report() { check(json.NewEncoder(os.Stdout).Encode(r)) }

func figure(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

func (r result) String() string {
	line := fmt.Sprintf("%-62s %9s %-9s", r.Name, figure(r.Value), r.Unit)
	if r.Ratio != nil {
		line += fmt.Sprintf("  %s times %s (%s)", figure(*r.Ratio), r.Against, figure(*r.Baseline))
	}
	if r.Met != nil {
		line += map[bool]string{true: "  met: ", false: "  MISSED: "}[*r.Met] + *r.Target
	}
	return strings.TrimSpace(line)
}
