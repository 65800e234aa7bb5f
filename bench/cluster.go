package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/bench/testbed"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
)

const defaultLease = 10 * time.Second

var unrestricted = agent.Policy{Mode: agent.ModeUnrestricted}

// withCluster runs use on three nodes whose default tenant has a root, if etcd and
// the S3 server are installed.
func (b *bench) withCluster(cli agent.CLI, use func(c *testbed.Cluster, root string)) {
	dir, root := must(filepath.EvalSymlinks(b.folder())), b.folder()
	etcd, etcdErr := testbed.NewEtcd(dir)
	s3, err := testbed.NewS3(dir)
	if err = errors.Join(etcdErr, err); errors.Is(err, testbed.ErrNotInstalled) {
		fmt.Fprintln(os.Stderr, "bench: the cluster is not measured:", err)
		return
	}
	check(err)
	defer etcd.End(syscall.SIGKILL)
	defer s3.End(syscall.SIGKILL)
	check(errors.Join(etcd.Start(b.ctx), s3.Start(b.ctx)))
	c, err := testbed.Start(b.ctx, testbed.Config{
		Dir: dir, Binary: must(testbed.Build(b.ctx, dir)), Etcd: etcd, S3: s3, CLI: cli,
		Lease: time.Duration(b.size(int(defaultLease), int(3*time.Second))), Settings: fmt.Sprintf("tenants: {default: {root: %q}}", root),
	})
	check(err)
	defer c.Close()
	use(c, root)
}

func (b *bench) complete(s client.Session, steps ...string) { must(b.send(s, steps...).Wait(b.ctx)) }

// awaitCheckpoint repeats a session's first prompt, which changes nothing, and is
// answered once all that has happened is in the bucket.
func (b *bench) awaitCheckpoint(s client.Session) {
	must(s.Send(b.ctx, agent.Prompt{Key: "first", Text: "Hello."}))
}

func (b *bench) greet(s client.Session) {
	b.awaitCheckpoint(s)
	must(s.Turn(1).Wait(b.ctx))
	b.awaitCheckpoint(s)
}

func stranger(c *testbed.Cluster, owner string) *testbed.Node {
	return c.Nodes[map[bool]int{true: 1}[owner == c.Nodes[0].Name]]
}

// forwarding asks the owner and another node in turn.
func forwarding(b *bench) {
	b.withCluster(agenttest.Simulator(), func(c *testbed.Cluster, _ string) {
		info := must(c.Nodes[0].Client.Start(b.ctx, api.NewSession{Policy: unrestricted}))
		ways := []client.Session{c.Named(info.Node).Session(info.ID), stranger(c, info.Node).Session(info.ID)}
		b.greet(ways[0])
		compare := func(what string, count int, call func(client.Session) (after func())) {
			var times [2]samples
			for i := range 2 * count {
				var after func()
				times[i%2].add(timed(func() { after = call(ways[i%2]) }).wall)
				after()
			}
			measure(what+" at its owner, p50", times[0].median(), "ms").report()
			measure(what+": what forwarding adds, p50", times[1].median()-times[0].median(), "ms").atMost(2).report()
		}
		compare("reading a session", b.size(3000, 300), func(s client.Session) func() { must(s.Info(b.ctx)); return func() {} })
		compare("a prompt until it is in the bucket", b.size(300, 30), func(s client.Session) func() {
			turn := b.send(s)
			return func() {
				must(turn.Wait(b.ctx))
				b.awaitCheckpoint(s)
			}
		})

		count := b.size(300_000, 30_000)
		rate := func(s client.Session) float64 {
			return float64(count) / timed(func() { readTurn(b.send(s, fmt.Sprint("flood ", count, " 100")).Events(b.ctx, client.Stream{}), count) }).wall.Seconds()
		}
		var direct, forwarded samples
		for range b.size(3, 1) {
			direct = append(direct, rate(ways[0]))
			b.awaitCheckpoint(ways[0])
			forwarded = append(forwarded, rate(ways[1]))
			b.awaitCheckpoint(ways[0])
		}
		measure("flood through another node: events delivered", forwarded.median(), "a second").beside("its owner", direct.median()).report()
	})
}

// writeTree makes files of 1 KB, a hundred to a folder.
func writeTree(dir string, files int) {
	for i := range files {
		path := filepath.Join(dir, fmt.Sprint(i/100), fmt.Sprint(i, ".txt"))
		check(os.MkdirAll(filepath.Dir(path), 0o700))
		var text []byte
		for len(text) < 1000 {
			text = append(text, rand.Text()+"\n"...)
		}
		check(os.WriteFile(path, text, 0o600))
	}
}

func failover(b *bench) {
	failoverOf(b, "simulator", agenttest.Simulator())
	if !b.quick {
		withRealCLI(func(cli agent.CLI) { failoverOf(b, "real CLI", cli) })
	}
}

// failoverOf kills a node with live sessions, each with a conversation and a hundred
// files. A session is usable once a prompt for it is acknowledged and its turn has run.
func failoverOf(b *bench, name string, cli agent.CLI) {
	b.withCluster(cli, func(c *testbed.Cluster, root string) {
		writeTree(root+"/repo", 100)
		victim, ids := c.Nodes[0], make([]string, b.size(100, 10))
		for _, node := range c.Nodes[1:] {
			must(node.Run(b.ctx, "drain")) // so that it gets none
		}
		together(len(ids), func(i int) {
			info := must(victim.Client.Start(b.ctx, api.NewSession{Workspace: "repo", Isolation: agent.Copy, Policy: unrestricted}))
			expect(info.Node == victim.Name, "a session went to node %s", info.Node)
			ids[i] = info.ID
			b.complete(victim.Session(info.ID), "write notes.txt kept", "say Noted.")
		})
		for _, node := range c.Nodes[1:] {
			node.End(syscall.SIGTERM)
			check(node.Boot(b.ctx))
		}
		check(c.AwaitWhole(b.ctx))

		killed := time.Now()
		victim.End(syscall.SIGKILL)
		acknowledged, done := make(samples, len(ids)), make(samples, len(ids))
		together(len(ids), func(i int) {
			s, prompt := c.Nodes[1+i%2].Session(ids[i]), agent.Prompt{Key: "after", Text: "Go on." + agenttest.Script("read notes.txt", "echo")}
			turn, err := s.Send(b.ctx, prompt)
			for errors.Is(err, agent.ErrUnavailable) {
				turn, err = s.Send(b.ctx, prompt)
			}
			check(err)
			acknowledged[i] = time.Since(killed).Seconds()
			output := must(s.Turn(turn.ID).Wait(b.ctx)).Output
			expect(strings.Contains(output, "kept"), "the session has lost its file: %s", output)
			done[i] = time.Since(killed).Seconds()
		})
		what, limit := fmt.Sprintf("%d sessions, lease %s, %s: kill to ", len(ids), c.Lease, name), c.Lease.Seconds()+10
		measure(what+"last acknowledgement", acknowledged.percentile(100), "s").atMost(limit).report()
		if ran := measure(what+"last turn's end", done.percentile(100), "s"); name == "simulator" {
			ran.atMost(limit).report()
		} else {
			ran.report() // which is the CLIs' own starts on the same cores
		}
	})
}

// checkpointCost times turns that change one file, until their ends are in the bucket.
func checkpointCost(b *bench) {
	b.withCluster(agenttest.Simulator(), func(c *testbed.Cluster, root string) {
		sent := func() (total int64) {
			for _, node := range c.Nodes {
				total += node.ToS3.Sent.Load()
			}
			return total
		}
		sizes := []int{1000, b.size(100_000, 10_000)}
		var sessions []client.Session
		for _, files := range sizes {
			writeTree(filepath.Join(root, fmt.Sprint(files)), files)
			wanted, before := api.NewSession{Workspace: fmt.Sprint(files), Isolation: agent.Copy, Policy: unrestricted, Key: fmt.Sprint(files)}, sent()
			info := must(c.Nodes[0].Client.Start(b.ctx, wanted))
			sessions = append(sessions, c.Named(info.Node).Session(info.ID))
			b.greet(sessions[len(sessions)-1])
			measure(fmt.Sprintf("%d files: first checkpoint", files), float64(sent()-before)/1e6, "MB").report()
		}
		var times, bytes [2]samples
		turn := func(i int, command string) (time.Duration, float64) {
			before := sent()
			took := timed(func() { b.complete(sessions[i], "run "+command); b.awaitCheckpoint(sessions[i]) })
			return took.wall, float64(sent()-before) / 1e3
		}
		for n := range b.size(80, 10) {
			took, size := turn(n%2, fmt.Sprintf("echo more >> %d/%[1]d00.txt", 1+n%9))
			times[n%2].add(took)
			bytes[n%2] = append(bytes[n%2], size)
		}
		what, small := fmt.Sprintf("%d files, one line changed: ", sizes[1]), fmt.Sprint(sizes[0], " files")
		measure(what+"sent for a turn, p50", bytes[1].median(), "kB").beside(small, bytes[0].median()).atMost(1.5).report()
		measure(what+"turn with its checkpoints, p50", times[1].median(), "ms").beside(small, times[0].median()).atMost(1.5).report()
		for _, size := range []int{100, 1000, 10_000} {
			took, kB := turn(1, fmt.Sprintf("head -c %d000 /dev/urandom > new%[1]d", size))
			what := fmt.Sprintf("%d files, %d kB of noise added: ", sizes[1], size)
			measure(what+"sent", kB, "kB").report()
			measure(what+"turn with its checkpoints", milliseconds(took), "ms").report()
		}
	})
}
