package autohand

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/drover-runtime/drover/agent"
)

const testLimit = busyBuffer + 1000

// chunked gives its content in reads of the given sizes, over and over.
type chunked struct {
	io.Reader
	sizes []int
	reads int
}

func (c *chunked) Read(p []byte) (int, error) {
	c.reads++
	return c.Reader.Read(p[:min(len(p), c.sizes[c.reads%len(c.sizes)])])
}

// checkLines compares the reader with splitting all of the input at once.
func checkLines(t require.TestingT, input []byte, source io.Reader) {
	const dropped = "<dropped>"
	var want, got []byte
	for line := range bytes.Lines(input) {
		if len(bytes.TrimSuffix(line, []byte{'\n'})) > testLimit {
			line = []byte(dropped)
		}
		want = append(want, line...)
	}
	r := lineReader{source: source, limit: testLimit}
	for err := error(nil); !errors.Is(err, io.EOF); {
		var lines []byte
		lines, err = r.next()
		require.True(t, err != nil || lines[len(lines)-1] == '\n')
		require.LessOrEqual(t, cap(r.buffer), testLimit+1)
		if got = append(got, lines...); errors.Is(err, errLineTooLong) {
			got = append(got, dropped...)
		}
	}
	require.True(t, bytes.Equal(want, got), "%d bytes, not %d", len(got), len(want))
	require.EqualValues(t, len(input), r.offset)
}

func TestLinesAreWholeHoweverTheyArrive(t *testing.T) {
	size := rapid.Custom(func(t *rapid.T) int {
		return rapid.SampledFrom([]int{2, 100, idleBuffer, busyBuffer, testLimit, 3 * testLimit}).Draw(t, "near") + rapid.IntRange(-2, 2).Draw(t, "off")
	})
	rapid.Check(t, func(t *rapid.T) {
		var lines [][]byte
		for i, n := range rapid.SliceOfN(size, 1, 8).Draw(t, "lines") {
			lines = append(lines, bytes.Repeat([]byte{'a' + byte(i)}, n))
		}
		input := bytes.Join(lines, []byte{'\n'})
		var source io.Reader = &chunked{Reader: bytes.NewReader(input), sizes: append(rapid.SliceOfN(size, 0, 4).Draw(t, "reads"), 5000)}
		if rapid.Bool().Draw(t, "error with data") {
			source = iotest.DataErrReader(source)
		}
		checkLines(t, input, source)
	})
}

func FuzzLines(f *testing.F) {
	f.Add("a\n\nb", uint32(testLimit), uint16(4000))
	f.Fuzz(func(t *testing.T, text string, padding uint32, read uint16) {
		input := []byte(text + strings.Repeat("x", int(padding%(2*testLimit))) + text)
		checkLines(t, input, &chunked{Reader: bytes.NewReader(input), sizes: []int{int(read), 1, busyBuffer}})
	})
}

func TestIdleReaderGivesUpItsLargeBuffer(t *testing.T) {
	r := lineReader{source: io.MultiReader(strings.NewReader(strings.Repeat("x", testLimit)+"\n"), strings.NewReader("a\n")), limit: testLimit}
	for err := error(nil); err == nil; {
		_, err = r.next()
	}
	assert.Equal(t, idleBuffer, cap(r.buffer))
}

// filler is an endless line.
type filler struct{}

func (filler) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestLongLineIsDeliveredAndOneOverTheLimitIsReported(t *testing.T) {
	long := strings.Repeat("x", 20<<20)
	output := io.MultiReader(
		strings.NewReader(notification("messageUpdate", `{"delta":"`+long+`"}`)+"\n"),
		io.LimitReader(filler{}, MaxLine+1), strings.NewReader("\n"+notification("ping", "{}")+"\n"))
	var got []Output
	<-Connect(Link{In: unreadInput{io.Discard}, Out: output}, func(out Output) { got = append(got, out) }).Done()
	require.Len(t, got, 3)
	assert.Len(t, got[0].Events[0].Payload().(agent.MessageDelta).Delta, len(long))
	assert.True(t, got[1].Overflow)
	assert.Equal(t, agent.Ping{}, got[2].Events[0].Payload())
}
