package actors

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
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
	var release, leave func()
	err := p.slot.await(p.ctx)
	if err == nil || p.child != nil {
		if leave, err = p.awaitCluster(); err == nil {
			defer leave()
		}
	}
	if p.child != nil {
		close(shaken) // it was adopted
		return p.watch(shaken)
	}
	if err == nil {
		err = cmp.Or(system.awaitSpace(p.ctx), p.prepare())
	}
	if err == nil {
		release, err = system.starts.acquire(p.ctx, p.tenant.Store.Name)
	}
	if err == nil {
		defer release()
		err = p.spawn()
	}
	if err != nil {
		return session.Exited{Status: "not started", Fault: agent.FaultOf(errors.Join(err, p.forgetConfig()))}
	}
	p.connect()
	system.work.run(func() {
		err := p.handshake(release)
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
		_ = p.forgetConfig() // the next start clears it too
		if exited.Fault.Code == agent.ErrCrashed {
			exited.Fault = p.client.StartFailure(exit.Status, exit.Tail)
		}
	}
	if exit.Fenced {
		exited.Fault = errFenced()
	}
	if exit.OverMemory {
		exited.Fault = agent.Errorf(agent.ErrMemory, "the CLI and its tools used more than %d MiB", p.tenant.Settings().Quota.MemoryBytes>>20)
	}
	return exited
}

func (p *process) spawn() error {
	spec := p.launch.Spec
	cli, ok := p.tenant.Settings().Profiles[spec.Profile]
	if !ok {
		return agent.Errorf(agent.ErrBadConfig, "there is no profile %q any more", spec.Profile)
	}
	var note keeperNote
	if len(spec.Tools) > 0 {
		server, err := p.tenant.system.tools.Open(p.ctx, spec.Tools, p.runTool, agent.MCPServer{})
		if err != nil {
			return err
		}
		spec.MCPServers, note.Tools = append(slices.Clip(spec.MCPServers), server), server
	}
	command, err := p.home.Prepare(autohand.Launch{CLI: cli, Spec: spec, Shims: p.tenant.system.shims(), Beside: p.beside})
	if err != nil {
		return err
	}
	p.tenant.learnSecrets(command.Secrets)
	if err := p.home.CheckTrust(spec); err != nil {
		return err
	}
	tree := supervisor.Command{Path: command.Path, Args: command.Args, Env: command.Env, Dir: command.Dir, Mark: p.tenant.Mark(p.dir)}
	if grace := p.tenant.system.config.KeepFor; grace > 0 {
		// The folder gets its session's name in the handshake.
		p.keptIn = filepath.Join(p.tenant.system.keepers(), NewFolder())
		note.Secrets = command.Secrets
		tree.Keep = &supervisor.Keep{Dir: p.keptIn, Grace: grace, Note: codec.MustMarshal(note)}
	}
	if err := p.tenant.enclose(&tree, reach{cli, spec, p.folder, p.home.Dir, command.Needs}); err != nil {
		return err
	}
	if tree.Confinement != nil && p.beside != "" {
		tree.Confinement.Write = append(tree.Confinement.Write, p.beside)
	}
	p.child, err = supervisor.Start(tree)
	if err != nil && tree.Fence != "" && supervisor.FenceLeft(tree.Fence) <= 0 {
		return errFenced()
	}
	if errors.Is(err, supervisor.ErrExec) {
		return agent.Errorf(agent.ErrCLINotFound, "%v; install Autohand Code, or set cli to its path", err)
	}
	return err
}

func (p *process) forgetConfig() error {
	if p.beside != "" {
		return autohand.Home{Dir: p.beside}.ForgetConfig()
	}
	return p.home.ForgetConfig()
}

func (p *process) patiently() (context.Context, context.CancelFunc) {
	timeout := p.tenant.system.config.StartTimeout
	return context.WithTimeoutCause(p.ctx, timeout, agent.Errorf(agent.ErrStalled, "the CLI was not ready within %s", timeout))
}

// handshake waits for the CLI, and then for a session to give it a conversation.
func (p *process) handshake(started func()) error {
	ctx, cancel := p.patiently()
	defer cancel()
	if err := cmp.Or(p.client.Ready(ctx), p.forgetConfig()); err != nil {
		return err
	}
	started()
	p.greeted.Store(true)
	close(p.up)
	select {
	case launch := <-p.assigned:
		return p.takeUp(launch)
	case <-p.client.Done():
		return agent.Errorf(agent.ErrCrashed, "the CLI exited before it was given a conversation")
	}
}

func (p *process) takeUp(launch session.Launch) (err error) {
	ctx, cancel := p.patiently()
	defer cancel()
	if p.keptIn != "" {
		dir := p.tenant.keeperDir(p.session, launch.Generation)
		if err := os.Rename(p.keptIn, dir); err != nil {
			return err
		}
		p.keptIn = dir
	}
	// What was put in a spare's folders since its start is loaded by an attach.
	reload := p.launch.Generation == 0 && p.home.HasMoreToLoad(launch.Spec.Workspace)
	if p.launch.Generation == 0 {
		if err := cmp.Or(p.home.CheckTrust(p.launch.Spec), p.home.ClearLock()); err != nil {
			return err
		}
	}
	ready := session.Ready{PID: p.child.PID, SavedID: launch.SavedID}
	if ready.SavedID != "" {
		err = p.attach(ctx, launch, &ready)
	} else if ready.SavedID, err = p.home.FreshSavedID(); err == nil && reload {
		_, err = p.client.Attach(ctx, ready.SavedID, 0)
	}
	if err := cmp.Or(err, p.home.DropEmpty(ready.SavedID)); err != nil { // also after a failure, or they pile up
		return err
	}
	if err := p.client.Configure(ctx, launch.Spec, true); err != nil {
		return err
	}
	p.mu.Lock()
	p.savedID = ready.SavedID
	p.mu.Unlock()
	p.tell(ready)
	return nil
}

func (p *process) attach(ctx context.Context, launch session.Launch, ready *session.Ready) error {
	repaired, err := p.home.Repair(launch.SavedID)
	if err != nil {
		return err
	}
	if repaired != nil {
		launch.Committed -= repaired.DroppedMessages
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
