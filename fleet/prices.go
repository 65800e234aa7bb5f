package fleet

import (
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/yamlfile"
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
	root, _, err := yamlfile.Read(path)
	if err != nil {
		return nil, err
	}
	d, prices := yamlfile.Decoder{File: path, Dialect: dialect}, map[string]Price{}
	if !d.Is(root, "", yamlfile.Mapping) {
		return nil, d.Problems.Err()
	}
	for _, model := range root.Children {
		var price Price
		d.Decode(model, model.Key, &price)
		if prices[model.Key] = price; model.Member("input") == nil || model.Member("output") == nil {
			d.Failf(model, model.Key, "a price needs input and output, each for a million tokens")
		}
	}
	return prices, d.Problems.Err()
}
