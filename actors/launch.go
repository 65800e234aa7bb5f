package actors

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/session"
	"github.com/drover-runtime/drover/supervisor"
)

// run is the whole life of a process. It returns when the tree is gone and all
// of its output has been passed on.
func (p *process) run() session.Exited {
	system := p.tenant.system
	shaken := make(chan error, 1)
	if p.child != nil {
		close(shaken) // it was adopted
		return p.watch(shaken)
	}
	var release func()
	err := p.slot.await(p.ctx)
	if err == nil {
		release, err = system.starts.acquire(p.ctx, p.tenant.Store.Name)
	}
	if err == nil {
		defer release()
		err = p.spawn()
	}
	if err != nil {
		return session.Exited{Status: "not started", Fault: agent.FaultOf(errors.Join(err, p.home.ForgetConfig()))}
	}
	p.connect()
	system.work.run(func() {
		err := p.handshake()
		release()
		shaken <- err
		if errors.Is(err, agent.ErrCrashed) {
			// Its own exit status says more than ours would.
			select {
			case <-p.ctx.Done():
			case <-time.After(session.Grace):
			}
		}
		if err != nil {
			p.kill()
		}
	})

	return p.watch(shaken)
}

func (p *process) connect() {
	p.client = autohand.Connect(autohand.Link{In: p.child.Stdin, Out: p.child.Stdout, Offset: p.offset}, p.receive)
	close(p.connected)
}

// watch waits for the end of the tree, of its output and of its handshake.
func (p *process) watch(shaken <-chan error) session.Exited {
	defer context.AfterFunc(p.ctx, p.child.Kill)()
	exit := p.child.Wait()
	// Something that escaped the tree may be holding the link open.
	if !p.child.Kept() {
		defer time.AfterFunc(time.Second, func() { _ = p.child.Stdout.(*net.UnixConn).CloseRead() }).Stop()
	}
	<-p.client.Done()
	p.child.Stdout.Close()

	exited := session.Exited{Status: exit.Status, Stderr: exit.Tail, Fault: agent.FaultOf(<-shaken)}
	if exited.Fault != nil {
		_ = p.home.ForgetConfig() // the next start clears it too
		if exited.Fault.Code == agent.ErrCrashed {
			exited.Fault = p.client.StartFailure(exit.Status, exit.Tail)
		}
	}
	if exit.OverMemory {
		exited.Fault = agent.Errorf(agent.ErrMemory, "the CLI and its tools used more than %d MiB", p.tenant.Settings().Quota.MemoryBytes>>20)
	}
	return exited
}

func (p *process) spawn() error {
	if p.refusal != nil {
		return p.refusal
	}
	spec := p.launch.Spec
	cli, ok := p.tenant.Settings().Profiles[spec.Profile]
	if !ok {
		return agent.Errorf(agent.ErrBadConfig, "there is no profile %q any more", spec.Profile)
	}
	var note []byte
	if len(spec.Tools) > 0 {
		server, err := p.tenant.system.tools.Open(p.ctx, spec.Tools, p.runTool, agent.MCPServer{})
		if err != nil {
			return err
		}
		spec.MCPServers, note = append(slices.Clip(spec.MCPServers), server), codec.MustMarshal(server)
	}
	command, err := p.home.Prepare(autohand.Launch{CLI: cli, Spec: spec, Shims: p.tenant.system.shims()})
	if err != nil {
		return err
	}
	p.tenant.learnSecrets(command.Secrets)
	if err := p.home.CheckTrust(spec); err != nil {
		return err
	}
	tree := supervisor.Command{Path: command.Path, Args: command.Args, Env: command.Env, Dir: command.Dir, Mark: p.mark}
	if grace := p.tenant.system.config.KeepFor; grace > 0 {
		tree.Keep = &supervisor.Keep{Dir: p.tenant.keeperDir(p.session, p.launch.Generation), Grace: grace, Note: note}
	}
	if err := p.tenant.enclose(&tree, reach{cli, spec, p.folder, p.home.Dir, command.Needs}); err != nil {
		return err
	}
	p.child, err = supervisor.Start(tree)
	if errors.Is(err, supervisor.ErrExec) {
		return agent.Errorf(agent.ErrCLINotFound, "%v; install Autohand Code, or set cli to its path", err)
	}
	return err
}

// handshake waits for the CLI, and gives it the session's conversation.
func (p *process) handshake() error {
	timeout := p.tenant.system.config.StartTimeout
	ctx, cancel := context.WithTimeoutCause(p.ctx, timeout, agent.Errorf(agent.ErrStalled, "the CLI was not ready within %s", timeout))
	defer cancel()
	if err := p.client.Ready(ctx); err != nil {
		return err
	}
	if err := p.home.ForgetConfig(); err != nil {
		return err
	}
	ready := session.Ready{PID: p.child.PID, SavedID: p.launch.SavedID}
	var err error
	if ready.SavedID == "" {
		ready.SavedID, err = p.home.FreshSavedID()
	} else {
		err = p.attach(ctx, &ready)
	}
	if err := cmp.Or(err, p.home.DropEmpty(ready.SavedID)); err != nil { // also after a failure, or they pile up
		return err
	}
	if err := p.client.Configure(ctx, p.launch.Spec, true); err != nil {
		return err
	}
	p.mu.Lock()
	p.savedID = ready.SavedID
	p.mu.Unlock()
	p.tell(ready)
	return nil
}

func (p *process) attach(ctx context.Context, ready *session.Ready) error {
	launch := p.launch
	repaired, err := p.home.Repair(launch.SavedID)
	if err != nil {
		return err
	}
	if repaired != nil {
		launch.Committed--
		p.tell(session.Repaired{ConversationRepaired: *repaired})
	}
	messages, err := p.client.Attach(ctx, launch.SavedID, launch.Committed)
	if err != nil {
		return err
	}
	if ready.Progress, err = p.home.Progress(launch.SavedID); err == nil && launch.Interrupted {
		ready.HoldsPrompt, err = p.home.HoldsPromptAfter(launch.SavedID, min(launch.Base, messages))
	}
	switch {
	case err != nil:
		return agent.Errorf(agent.ErrAttach, "cannot read saved session %s: %v", launch.SavedID, err)
	case ready.HoldsPrompt && messages <= launch.Base:
		return agent.Errorf(agent.ErrAttach, "the CLI attached only %d of the messages of saved session %s", messages, launch.SavedID)
	case launch.Reached && !ready.HoldsPrompt:
		// Sending the prompt again would repeat what the agent has done.
		return agent.Errorf(agent.ErrAttach, "saved session %s has lost the turn that was under way", launch.SavedID)
	}
	ready.Progress.Messages = messages
	return nil
}
