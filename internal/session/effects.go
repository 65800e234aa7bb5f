package session

import "github.com/drover-runtime/drover/agent"

// Effect is something to do in the world. Those that concern a process concern
// the one of the latest Launch before them.
type Effect interface{ effect() }

// Launch starts a CLI. It is answered by Ready, if it gets that far, and then
// by Exited.
type Launch struct {
	Generation uint64
	// Spec has Workspace set to where the agent works.
	Spec agent.Spec
	// SavedID is the conversation to attach, if there is one yet.
	SavedID string
	// Committed is how many messages it is known to hold.
	Committed int
	// Interrupted asks whether it holds a prompt beyond Base, and Reached says
	// that it must.
	Interrupted, Reached bool
	Base                 int
}

// End asks the CLI to exit.
type End struct{}

// Kill ends the CLI's whole tree.
type Kill struct{}

// SendPrompt starts an attempt with Text, or if that is empty, with the turn's
// stored prompt. A failure is answered by PromptFailed.
type SendPrompt struct {
	Number   uint64       `json:"-"`
	Turn     agent.TurnID `json:"turn"`
	Text     string       `json:"text,omitzero"`
	Command  bool         `json:"command,omitzero"`
	StopWhen string       `json:"stop_when,omitzero"`
}

// SendAbort cuts the attempt short.
type SendAbort struct{}

// Acknowledge tells the CLI that its request is stored.
type Acknowledge struct {
	Kind      agent.ApprovalKind
	RequestID string
}

// Answer decides a request. If it has an Approval, it is answered by Delivered.
type Answer struct {
	Number    uint64             `json:"-"`
	Kind      agent.ApprovalKind `json:"kind"`
	RequestID string             `json:"request_id"`
	Decision  agent.Decision     `json:"decision"`
	Approval  string             `json:"approval,omitzero"`
	// Acts means that it lets the agent do more than read and think.
	Acts bool `json:"acts,omitzero"`
}

// Consult asks the session's external decider, which answers with Decide.
type Consult struct {
	Decider  string
	Approval agent.Approval
}

// WriteThrough sends the attempt's edits straight to disk.
type WriteThrough struct {
	Number  uint64 `json:"-"`
	BatchID string `json:"batch_id"`
}

// DiscardChanges makes the CLI forget edits that the store now holds.
type DiscardChanges struct{ BatchID string }

// PrepareReview makes diffs of the staged edits. It is answered by ReviewReady.
type PrepareReview struct{}

// ApplyChanges writes staged edits, all of them if Selected is nil. It is
// answered by ChangesApplied, and may be repeated.
type ApplyChanges struct{ Selected []string }

// Invoke answers a tool call that the CLI expects its host to run.
type Invoke struct {
	Request agent.MCPInvoked
	// InTurn is false if nothing may run now.
	InTurn bool
}

// JudgeStep asks a turn's stop condition, and tells the CLI its answer.
type JudgeStep struct {
	StopWhen string
	Step     agent.StepEnded
}

// Checkpoint stores the workspace's content. It is answered by Checkpointed.
type Checkpoint struct{}

func (JudgeStep) effect()      {}
func (Checkpoint) effect()     {}
func (Launch) effect()         {}
func (End) effect()            {}
func (Kill) effect()           {}
func (SendPrompt) effect()     {}
func (SendAbort) effect()      {}
func (Acknowledge) effect()    {}
func (Answer) effect()         {}
func (Consult) effect()        {}
func (WriteThrough) effect()   {}
func (DiscardChanges) effect() {}
func (PrepareReview) effect()  {}
func (ApplyChanges) effect()   {}
func (Invoke) effect()         {}
