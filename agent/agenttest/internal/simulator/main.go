// Package simulator imitates the Autohand CLI in RPC mode, traps included. It
// shares no wire types with the client, so one's mistake cannot hide the other's.
package simulator

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// object is a JSON object on the wire.
type object = map[string]any

type config struct {
	Auth       struct{ Token string }
	OpenRouter struct{ Model, BaseURL string }
	UI         struct{ AutoConfirm bool }
	Hooks      struct {
		Hooks []struct{ Event, Command string }
	}
	MCP         struct{ Servers []*mcpServer }
	Permissions struct{ ExcludedTools []struct{ Kind string } }
}

type simulator struct {
	home, workspace, model string
	systemPrompt           string
	config                 config
	quirks                 map[string]bool
	skills                 map[string]string
	addDirs                []string
	record                 *record

	outMu sync.Mutex
	out   io.Writer
	// reading is held to stop the simulator from reading its input.
	reading sync.Mutex

	mu       sync.Mutex
	counter  int
	wireID   string
	saved    *saved
	turn     *turn
	batch    *batch
	requests map[string]*request
	yolo     bool
	tokens   int // of this process
	commands map[string]string
}

// Main runs the simulator, and returns its exit status.
func Main(args []string) int {
	s := &simulator{
		out: os.Stdout, quirks: map[string]bool{}, requests: map[string]*request{}, commands: map[string]string{},
		home: cmp.Or(os.Getenv("AUTOHAND_HOME"), filepath.Join(os.Getenv("HOME"), ".autohand")),
	}
	version, err := s.parseFlags(args)
	switch {
	case err != nil:
		fmt.Fprintf(os.Stderr, "error: unknown option '-%s'\n", err.Error()[strings.LastIndexByte(err.Error(), ' ')+1:])
		return 1
	case version:
		fmt.Println("simulator")
		return 0
	case s.quirks["crash-at-start"]:
		fmt.Fprintln(os.Stderr, "simulated crash")
		return 1
	case s.quirks["ignore-exit"]:
		signal.Ignore(syscall.SIGTERM)
	}
	s.record.add(Entry{Deed: Started, PID: os.Getpid(), Workspace: s.workspace})
	if failure := s.start(); failure != nil {
		s.send(object{"id": nil, "error": failure})
		return 1
	}
	s.serve(os.Stdin)
	if s.quirks["ignore-exit"] {
		sleepForEver()
	}
	s.abort()
	s.notify("hook.sessionEnd", object{"reason": "exit", "duration": 0})
	s.notify("agentEnd", object{"sessionId": s.wireID, "reason": "aborted"})
	return 0
}

func sleepForEver() { time.Sleep(1<<63 - 1) }

func (s *simulator) parseFlags(args []string) (version bool, err error) {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVar(&version, "version", false, "")
	flags.String("mode", "", "")
	flags.Bool("offline", false, "")
	flags.Bool("no-context-compact", false, "")
	flags.StringVar(&s.workspace, "path", ".", "")
	flags.StringVar(&s.model, "model", "", "")
	flags.Func("add-dir", "", func(dir string) error { s.addDirs = append(s.addDirs, dir); return nil })
	flags.Func("quirk", "", func(name string) error { s.quirks[name] = true; return nil })
	flags.Func("record", "", func(path string) (err error) { s.record, err = openRecord(path); return err })
	for _, name := range []string{"system-prompt-file", "append-system-prompt-file"} {
		flags.Func(name, "", func(path string) error {
			text, err := os.ReadFile(path)
			s.systemPrompt += string(text) + "\n"
			return err
		})
	}
	return version, flags.Parse(args)
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func internalError(format string, args ...any) *rpcError {
	return &rpcError{-32603, fmt.Sprintf(format, args...)}
}

func (s *simulator) start() *rpcError {
	path := cmp.Or(os.Getenv("AUTOHAND_CONFIG"), filepath.Join(s.home, "config.json"))
	text, err := os.ReadFile(path)
	if err == nil {
		if err := json.Unmarshal(text, &s.config); err != nil {
			return internalError("Failed to parse config at %s", path)
		}
		_ = os.WriteFile(path, append(text, '\n'), 0o600) // the CLI rewrites its config as it starts
	}
	s.model = cmp.Or(s.model, s.config.OpenRouter.Model, "simulated")
	if s.config.Auth.Token == "" {
		return &rpcError{-32011, "Authentication required. Run `autohand login` first."}
	}
	if _, err := os.Stat(s.workspace); err != nil || s.workspace == "/" {
		return internalError("Workspace path does not exist: %s", s.workspace)
	}
	if _, err := os.Stat(filepath.Join(s.home, "sessions", "index.json.lock")); err == nil {
		return internalError("Timed out waiting for the session index lock")
	}
	s.quirks["lose-prompt"] = s.quirks["lose-prompt"] && len(s.savedIDs()) == 0
	if s.saved, err = s.newSaved(); err == nil {
		s.record.attach(s.saved.ID)
	}
	if err := errors.Join(err, os.MkdirAll(filepath.Join(s.workspace, ".autohand"), 0o755)); err != nil {
		return internalError("%v", err)
	}
	if s.quirks["never-ready"] {
		sleepForEver()
	}
	s.loadSkills()
	s.connectServers()
	s.greet("startup")
	return nil
}

func (s *simulator) greet(why string) {
	s.wireID = s.newID("session")
	s.notify("agentStart", object{"sessionId": s.wireID, "model": s.model, "workspace": s.workspace, "contextPercent": 94})
	s.notify("hook.sessionStart", object{"sessionType": why})
}

func (s *simulator) newID(kind string) string {
	s.outMu.Lock()
	defer s.outMu.Unlock()
	s.counter++
	return fmt.Sprintf("%s_%d_%d", kind, s.counter, time.Now().UnixMilli())
}

func (s *simulator) write(line []byte) {
	s.outMu.Lock()
	defer s.outMu.Unlock()
	_, _ = s.out.Write(line)
}

func (s *simulator) send(message object) {
	message["jsonrpc"] = "2.0"
	line, _ := json.Marshal(message)
	s.write(append(line, '\n'))
}

func now() string { return time.Now().UTC().Format("2006-01-02T15:04:05.000000Z") }

func (s *simulator) notify(method string, params object) {
	if s.record != nil {
		defer s.record.number(params)()
	}
	params["timestamp"] = now()
	s.send(object{"method": "autohand." + method, "params": params})
}

// serve answers requests one at a time, as the CLI does.
func (s *simulator) serve(in io.Reader) {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, 256<<20)
	for lines.Scan() {
		s.reading.Lock()
		var call struct {
			ID     json.RawMessage
			Method string
			Params params
		}
		handle, known := methods[""]
		err := json.Unmarshal(lines.Bytes(), &call)
		if err == nil {
			handle, known = methods[strings.TrimPrefix(call.Method, "autohand.")]
		}
		var result any = &rpcError{-32601, "Method not found: " + call.Method}
		if known && (!s.quirks["old-yolo"] || call.Method != "autohand.yoloSet") {
			result = handle(s, call.Params)
		}
		switch result := result.(type) {
		case *rpcError:
			s.send(object{"id": call.ID, "error": result})
		case func():
			s.send(object{"id": call.ID, "result": succeeded(true)})
			go result()
		default:
			s.send(object{"id": call.ID, "result": result})
		}
		s.reading.Unlock()
	}
}
