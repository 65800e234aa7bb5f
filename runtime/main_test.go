package runtime_test

import (
	"testing"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var (
	allow        = agent.Decision{Action: agent.Allow}
	deny         = agent.Decision{Action: agent.Deny}
	unrestricted = agent.Spec{Policy: testkit.Unrestricted}
)
