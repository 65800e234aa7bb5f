package sse

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzStreamThatIsCutGivesOnlyWholeFrames(f *testing.F) {
	f.Add("id: 1\ndata: {}\n\n:\nid: 2\n\nevent: end\ndata: {}\n\n", 20)
	f.Add("data: a\r\n\r\ndata: b\n\rc\n\n", 20)
	f.Add("\r0", 1)
	f.Fuzz(func(t *testing.T, text string, cut int) {
		read := func(text string) (frames []string) {
			for frame, err := range Frames(strings.NewReader(text)) {
				require.NoError(t, err)
				frames = append(frames, string(frame.ID)+"\n"+string(frame.Name)+"\n"+string(frame.Data))
			}
			return frames
		}
		whole := read(text)
		for i, frame := range read(text[:min(max(cut, 0), len(text))]) {
			require.Less(t, i, len(whole))
			require.Equal(t, whole[i], frame)
		}
	})
}
