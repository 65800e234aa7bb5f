package policy

import (
	"path"
	"slices"
	"strings"
)

var (
	// evaluators run their arguments as shell code.
	evaluators = strings.Fields("eval trap watch alias")
	shells     = append(strings.Fields("sh bash dash zsh ksh ash fish su"), evaluators...)
	// wrappers run their arguments as a command. Others may too, so any program
	// that is not inert is searched; these make an unknown argument a doubt.
	wrappers = strings.Fields(`sudo doas env xargs nice nohup timeout time command exec builtin busybox setsid
		stdbuf ionice chrt taskset flock chroot unshare nsenter strace parallel script runuser coproc`)
	// inertPrograms and inertGit only read or print their arguments.
	inertPrograms = strings.Fields(`echo printf cat grep egrep fgrep ls head tail wc which type test [ true false
		cd mkdir touch cp mv rm diff stat file`)
	inertGit = strings.Fields("add blame branch checkout commit diff log show status switch tag")
)

func (c command) program() string { return path.Base(c[0].text) }

func (c command) inert() bool {
	name := c.program()
	return !c[0].unknown() && (slices.Contains(inertPrograms, name) || name == "git" && len(c) > 1 && slices.Contains(inertGit, c[1].text))
}

func (c command) wraps() bool {
	return slices.Contains(wrappers, c.program()) || c.program() == "find" && slices.ContainsFunc(c, findRuns)
}

func findRuns(w word) bool {
	return strings.HasPrefix(w.text, "-exec") || strings.HasPrefix(w.text, "-ok")
}

// shellAt reports whether a word would run shell code. Elsewhere than in a
// builtin's place, a dot is only a folder.
func (c command) shellAt(i int) bool {
	if text := c[i].text; text == "." || text == "source" {
		return i == 0 || c[0].text == "command" || c[0].text == "builtin"
	}
	return slices.Contains(shells, path.Base(c[i].text))
}

func runsArguments(name string) bool {
	return slices.Contains(wrappers, name) || slices.Contains(shells, name)
}

// feeds reports whether what follows the word gets arguments that the line does not show.
func feeds(w word) bool { return appendsArguments(w) || findRuns(w) }

// hidesCommand reports whether a word makes up a command by rules of its own.
func hidesCommand(name string, args []word) bool {
	switch name {
	case "alias", "parallel":
		return true
	case "env":
		return slices.ContainsFunc(args, func(w word) bool { return hasShortFlag(w.text, 'S') || abbreviates(w.text, "--split-string") })
	}
	return findRuns(word{text: name}) && len(args) > 0 && strings.Contains(args[0].text, "{}")
}

// takesCode reports whether a shell's code is in its arguments.
func takesCode(name string, args []word) bool {
	return slices.Contains(evaluators, name) || slices.ContainsFunc(args, func(w word) bool { return hasShortFlag(w.text, 'c') })
}

// namesScript reports whether a shell is surely given a file to run. Without
// one it runs its input.
func namesScript(args []word) bool {
	for i := 0; i < len(args); i++ {
		switch text := args[i].text; {
		case args[i].unknown() || text == "" || strings.HasPrefix(text, "--"):
			return false
		case text[0] != '-' && text[0] != '+':
			return !strings.Contains(text, "dev/") && !strings.Contains(text, "proc/")
		case strings.Contains(text, "s"):
			return false
		default:
			i += strings.Count(strings.ToLower(text), "o") // each takes the name of an option
		}
	}
	return false
}

// appendsArguments reports whether a wrapper adds arguments from its input.
func appendsArguments(w word) bool {
	name := path.Base(w.text)
	return name == "xargs" || name == "parallel"
}

func hasShortFlag(arg string, letter byte) bool {
	return len(arg) > 1 && arg[0] == '-' && arg[1] != '-' && strings.IndexByte(arg[1:], letter) >= 0
}

// longFlags are spellings that nearly every program shares.
var longFlags = map[byte]string{'r': "--recursive", 'R': "--recursive", 'f': "--force"}

// hasFlag looks for a short flag, alone or in a cluster, or its long spelling.
func hasFlag(args []word, letter byte) bool {
	long := longFlags[letter]
	return slices.ContainsFunc(args, func(w word) bool {
		return hasShortFlag(w.text, letter) || long != "" && (abbreviates(w.text, long) || long == "--recursive" && hasShortFlag(w.text, letter^0x20))
	})
}

// abbreviates reports whether a program would take arg for the long flag.
func abbreviates(arg, long string) bool {
	name, _, _ := strings.Cut(arg, "=")
	return arg == long || len(name) > 2 && strings.HasPrefix(long, name) && !strings.Contains(long, "=")
}
