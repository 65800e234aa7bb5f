package fleet

import (
	"math"
	"strconv"

	"github.com/drover-runtime/drover/agent"
)

// Price is what a million tokens cost, in any one currency.
type Price struct {
	Input  float64 `json:"input"`
	Output float64 `json:"output"`
}

// Of returns the cost of some tokens.
func (p Price) Of(tokens agent.Tokens) float64 {
	return (p.Input*float64(tokens.Input) + p.Output*float64(tokens.Output)) / 1e6
}

// LoadPrices reads a YAML file that maps each model to its Price. Its errors are Problems.
func LoadPrices(path string) (map[string]Price, error) {
	root, err := readYAML(path)
	if err != nil {
		return nil, err
	}
	d, prices := decoder{file: path}, map[string]Price{}
	if !d.is(root, "", mapping) {
		return nil, d.problems.err()
	}
	for _, model := range root.children {
		var price Price
		d.decode(model, model.key, &price)
		if prices[model.key] = price; model.member("input") == nil || model.member("output") == nil {
			d.failf(model, model.key, "a price needs input and output, each for a million tokens")
		}
	}
	return prices, d.problems.err()
}

func (d *decoder) decodeAmount(n *node, key string, target *float64) {
	var err error
	if *target, err = strconv.ParseFloat(n.text, 64); err != nil || *target < 0 || math.IsNaN(*target) || math.IsInf(*target, 0) {
		d.failf(n, key, "expected an amount such as 2.50, found %s", n)
	}
}
