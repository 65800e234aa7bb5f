package actors

import (
	"context"
	"log/slog"

	"github.com/drover-runtime/drover/agent"
)

// report logs the events that an operator would want to know of. Prompts,
// output and arguments are never logged.
func (a *sessionActor) report(events []agent.Event) {
	for i := range events {
		switch events[i].Kind {
		case agent.ProcessReady{}.Kind(), agent.ProcessExited{}.Kind(), agent.StateChanged{}.Kind(),
			agent.TurnFinished{}.Kind(), agent.ConversationRepaired{}.Kind():
			if a.tenant.system.config.Log.Enabled(context.Background(), slog.LevelWarn) {
				a.logEvent(events[i].Payload())
			}
		}
	}
}

func (a *sessionActor) logEvent(payload agent.Payload) {
	why := func(fault *agent.Fault) slog.Attr {
		return slog.String("error", a.tenant.Secrets().Text(fault.Message))
	}
	switch p := payload.(type) {
	case agent.ProcessReady:
		a.log().Info("CLI ready", "pid", p.PID, "saved_session", p.SavedSession, "attached", p.Attached)
	case agent.ProcessExited:
		if p.Fault != nil {
			a.log().Warn("CLI failed", "status", p.Status, why(p.Fault))
		}
	case agent.ConversationRepaired:
		a.log().Warn("dropped a cut-off line from the saved conversation", "backup", p.Backup)
	case agent.StateChanged:
		if p.State == agent.StateParked {
			a.log().Error("session parked", why(p.Fault))
		}
	case agent.TurnFinished:
		if p.Fault != nil {
			a.log().Warn("turn failed", "turn", p.ID, why(p.Fault))
		} else {
			a.log().Info("turn finished", "turn", p.ID, "status", p.Status)
		}
	}
}
