package report

import (
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/internal/termtext"
)

type junitCounts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Skipped  int    `xml:"skipped,attr"`
}

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string       `xml:"name,attr"`
	Class   string       `xml:"classname,attr"`
	Seconds string       `xml:"time,attr"`
	Failure *junitReason `xml:"failure"`
	Error   *junitReason `xml:"error"`
	Skipped *junitReason `xml:"skipped"`
	Output  string       `xml:"system-out,omitempty"`
}

type junitReason struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",chardata"`
}

const maxJUnitText = 16 << 10

func (c *junitCounts) add(test junitCase) {
	switch c.Tests++; {
	case test.Failure != nil:
		c.Failures++
	case test.Error != nil:
		c.Errors++
	case test.Skipped != nil:
		c.Skipped++
	}
}

func newJUnitCase(result fleet.Result) junitCase {
	test := junitCase{
		Name: fleet.Trial{ID: result.ID, Variant: fleet.DefaultVariant, Repeat: result.Repeat}.Label(), Class: result.Variant,
		Seconds: fmt.Sprintf("%.3f", result.Duration.Seconds()), Output: clip(result.Output, maxJUnitText),
	}
	first, _, _ := strings.Cut(errorText(result), "\n")
	reason := &junitReason{termtext.Short(first, 300), string(result.Outcome), clip(errorText(result), maxJUnitText)}
	switch result.Outcome {
	case fleet.OutcomeFailed, fleet.OutcomeTimeout:
		test.Failure = reason
	case fleet.OutcomeError:
		test.Error = reason
	case fleet.OutcomeCancelled, "":
		test.Skipped = &junitReason{Message: "still to run"}
	}
	return test
}

// WriteJUnit writes a suite for each variant, and a case for each trial.
func (r *Report) WriteJUnit(w io.Writer) error {
	all := junitSuites{junitCounts: junitCounts{Name: "orchestrator"}}
	if r.Simulated {
		all.Name += " (simulated)"
	}
	for _, v := range r.Variants {
		all.Suites = append(all.Suites, junitSuite{junitCounts: junitCounts{Name: v.Info.Name}})
	}
	for result, err := range r.results.All() {
		if err != nil {
			return err
		}
		test, suite := newJUnitCase(result), &all.Suites[slices.IndexFunc(all.Suites, func(s junitSuite) bool { return s.Name == result.Variant })]
		all.add(test)
		suite.add(test)
		suite.Cases = append(suite.Cases, test)
	}
	text, err := xml.MarshalIndent(all, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}
