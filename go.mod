module github.com/drover-runtime/drover

go 1.26.8

require (
	github.com/agnivade/levenshtein v1.2.2
	github.com/go-json-experiment/json v1.27.2
	github.com/goccy/go-yaml v1.19.2
	github.com/pelletier/go-toml/v2 v2.4.3
	github.com/sourcegraph/jsonrpc2 v0.2.5
	go.etcd.io/bbolt v1.5.0
	golang.org/x/sys v0.51.0
	golang.org/x/text v0.45.0
)
