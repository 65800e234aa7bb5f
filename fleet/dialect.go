package fleet

import (
	"reflect"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/yamlfile"
)

// dialect is how fleet files differ from other YAML.
var dialect = yamlfile.Dialect{
	// These are Run's to set, or only Go can give them.
	Managed: map[reflect.Type][]string{
		reflect.TypeFor[agent.Spec]():     {"name", "profile", "queue_limit", "editor_tools", "idempotency_key"},
		reflect.TypeFor[agent.Automode](): {"prompt"},
	},
	Homes: []yamlfile.Home{
		{Where: "in a task, or under defaults", Value: &Task{}},
		{Where: "in an entry of tasks that has from", Value: &Dataset{}},
		{Where: "at the top of a fleet file", Value: &Fleet{}},
		{Where: "under policy", Value: &agent.Policy{}},
		{Where: "under recovery", Value: &agent.Recovery{}},
		{Where: "under automode", Value: &agent.Automode{}},
	},
	Never:      []string{"recovery.max_restarts", "automode.checkpoint_interval", "retries"},
	ZeroAdvice: map[string]string{"recovery.max_continues": "to never continue a turn, set fail_interrupted: true"},
}
