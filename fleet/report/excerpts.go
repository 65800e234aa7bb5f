package report

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/termtext"
)

// clip keeps the two ends of a text, and spells out the characters that would not show.
func clip(text string, limit int) string {
	if over := len(text) - limit; over > 0 {
		text = fmt.Sprintf("%s\n… %s more bytes …\n%s", text[:limit/2], count(over), text[len(text)-limit/2:])
	}
	return strings.TrimSuffix(termtext.Block("", text), "\n")
}

// excerpt is the start of one of a trial's files, or for a log, its end.
func excerpt(result fleet.Result, name string, limit int) string {
	file, err := os.Open(filepath.Join(result.Artifacts, name))
	if err != nil {
		return ""
	}
	defer file.Close()
	size, _ := file.Seek(0, io.SeekEnd)
	from, before, after := int64(0), "", ""
	if over := size - int64(limit); over > 0 && name == fleet.PatchFile {
		after = fmt.Sprintf("\n… %s more bytes in %s", count(over), name)
	} else if over > 0 {
		from, before = over, fmt.Sprintf("… %s earlier bytes in %s\n", count(over), name)
	}
	text, _ := io.ReadAll(io.NewSectionReader(file, from, int64(limit))) // what could be read is shown
	return strings.TrimSuffix(termtext.Block("", before+string(text)+after), "\n")
}

// entry is a step of a transcript, or a line of a patch.
type entry struct{ Class, Label, Text string }

func patchLines(patch string) (lines []entry) {
	inHunk := false
	for line := range strings.Lines(patch) {
		class := ""
		switch {
		case strings.HasPrefix(line, "diff "):
			class, inHunk = "file", false
		case strings.HasPrefix(line, "@@"):
			class, inHunk = "hunk", true
		case !inHunk && !strings.HasPrefix(line, "…"):
			class = "meta"
		case line[0] == '+':
			class = "added"
		case line[0] == '-':
			class = "removed"
		}
		if last := len(lines) - 1; last >= 0 && lines[last].Class == class {
			lines[last].Text += line
		} else {
			lines = append(lines, entry{Class: class, Text: line})
		}
	}
	return lines
}

// arguments gives each a line, the short ones first, with text as it was meant.
func arguments(object json.RawMessage) string {
	var members map[string]json.RawMessage
	if json.Unmarshal(object, &members) != nil || len(members) == 0 {
		return string(object)
	}
	var lines []string
	for name, value := range members {
		text := string(value)
		_ = json.Unmarshal(value, &text) // what is no string stays JSON
		if text = strings.TrimRight(text, "\n"); strings.Contains(text, "\n") {
			text = "\n" + text
		}
		lines = append(lines, name+": "+text)
	}
	slices.SortFunc(lines, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	return strings.Join(lines, "\n")
}

func describe(payload agent.Payload) entry {
	switch e := payload.(type) {
	case agent.TurnQueued:
		return entry{"prompt", "Prompt", e.Text}
	case agent.ToolStarted:
		return entry{"tool", e.ToolName, arguments(e.Args)}
	case agent.ToolEnded:
		return entry{"output", "Result", cmp.Or(strings.TrimSpace(e.Output+"\n"+e.Error), "(nothing)")}
	case agent.ToolDecided:
		if e.Action == agent.Deny {
			return entry{"fault", "Denied", e.Tool + ": " + e.Reason}
		}
	case agent.ApprovalRequested:
		return entry{"tool", "Asked", e.Approval.Call.Tool + "\n" + arguments(e.Approval.Call.Args)}
	case agent.ApprovalResolved:
		if e.Decision != nil && e.Decision.Action == agent.Deny {
			return entry{"fault", "Denied", e.Decision.Reason}
		}
	case agent.TurnInterrupted:
		return entry{"fault", "Interrupted", e.Reason}
	case agent.TurnThrottled:
		return entry{"fault", "Rate limit", e.Reason}
	case agent.TurnFinished:
		if e.Fault != nil {
			return entry{"fault", "Fault", e.Fault.Message}
		}
		return entry{"answer", "Answer", e.Output}
	}
	return entry{}
}

// transcript words the events that a reader cares about, in about limit bytes.
func transcript(result fleet.Result, limit int) (entries []entry) {
	const markup = 80
	file, err := os.Open(filepath.Join(result.Artifacts, fleet.TranscriptFile))
	if err != nil {
		return nil
	}
	defer file.Close()
	session := ""
	for lines, left := bufio.NewReader(file), limit; ; {
		line, err := lines.ReadBytes('\n')
		var event agent.Event
		if err != nil || codec.Unmarshal(line, &event) != nil {
			return entries
		}
		if session != "" && event.Session != session {
			entries = append(entries, entry{"fault", "Retried", "A new attempt starts here, in a fresh workspace."})
		}
		session = event.Session
		next := describe(event.Payload())
		if next.Text == "" {
			continue
		}
		if left <= 0 {
			return append(entries, entry{"output", "…", "The rest is in " + fleet.TranscriptFile + "."})
		}
		next.Label, next.Text = termtext.Short(next.Label, 60), clip(next.Text, limit/8)
		entries, left = append(entries, next), left-len(next.Text)-markup
	}
}
