package session

import (
	"slices"

	"github.com/stretchr/testify/require"
)

// keeper models the link to a process, and the part of it that outlives a host.
type keeper struct {
	// unwritten are effects that are committed, and have not left the host.
	unwritten []Effect
	// written is the last command that this host wrote, and received the last that any did.
	written, received uint64
	// unheard counts the calls in the CLI's queue whose caller has died.
	unheard int
	// judged is the last answer that has been checked.
	judged uint64
	// spool is all of the output. An offset counts its entries.
	spool []Output
}

func (c *cli) output(out Output) {
	out.Offset = int64(len(c.spool) + 1)
	c.spool, c.said = append(c.spool, out), append(c.said, out)
}

// write passes the next effect on to the process, if there is one. A kill overtakes the rest.
func (c *cli) write() bool {
	if len(c.unwritten) == 0 {
		return false
	}
	i := max(0, slices.IndexFunc(c.unwritten, func(e Effect) bool { return e == Kill{} }))
	effect := c.unwritten[i]
	c.unwritten, c.told = slices.Delete(c.unwritten, i, i+1), append(c.told, effect)
	var number uint64
	switch e := effect.(type) {
	case SendPrompt:
		number = e.Number
	case WriteThrough:
		number = e.Number
	case Answer:
		number, c.passed = e.Number, append(c.passed, e.Approval)
	}
	if number != 0 {
		require.Equal(c.t, c.received+1, number, reported+"each command reaches the keeper once, in order")
		c.written, c.received = number, number
	}
	if effect == (Kill{}) || c.dead {
		c.exit(nil)
	}
	return true
}

// replaceHost is the death of the host alone. The next one adopts the process,
// unless it was still starting.
func (w *world) replaceHost(meanwhile func()) {
	w.loseHost()
	c := w.cli
	if !w.state.Adoptable() {
		w.loseProcess(Recover{})
		return
	}
	c.unwritten, c.written, c.unheard = nil, 0, len(c.told)
	meanwhile()
	c.said = nil
	for _, out := range c.spool[w.record.Offset:] {
		c.said = append(c.said, out)
	}
	if c.dead {
		c.said = append(c.said, Exited{Status: "gone"})
	}
	require.NoError(w.t, w.apply(Adopted{Received: c.received}))
}
