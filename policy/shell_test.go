package policy_test

import (
	"strings"
	"testing"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/policy"
)

// Each of these lines runs the program "wipe -rf" in sh or in bash, as another
// test proves with a stub of that name. The program "ok" does nothing.
var (
	plainlyWipes = list(
		"wipe -rf x", "wipe -fr x", "wipe -r -f x", "wipe x -Rvf", "wipe --recursive --force x", "wipe --rec -f", "./wipe -rf",
		`w\ipe -rf`, `'wi'"pe" -r''f`, "wi\\\npe -rf", "A=1 wipe -rf", "ok; wipe -rf", "ok\nwipe -rf", "ok && wipe -rf", "ok | wipe -rf",
		"ok & wipe -rf", "! wipe -rf", "(wipe -rf)", "((wipe -rf))", "{ wipe -rf; }", "if ok; then wipe -rf; fi", "for a in 1; do wipe -rf; done",
		"case a in a) wipe -rf;; esac", "f() { wipe -rf; }; f", "ok $(wipe -rf)", "ok `wipe -rf`", `ok "a$(wipe -rf)"`, "ok ${A:-$(wipe -rf)}",
		"cat <(wipe -rf)", "ok >x$(wipe -rf)", "ok <<E\n$(wipe -rf)\nE", "ok <</dev/null; ok\n$(wipe -rf)\n/dev/null", "ok #'\nwipe -rf #'",
		"sh -c 'wipe -rf'", `bash -ec "ok; wipe -rf"`, `sh -c "sh -c 'wipe -rf'"`, `sh -c '"$@"' _ wipe -rf`, "eval wipe -rf", "eval 'wipe -r' -f",
		"trap 'wipe -rf' EXIT", "env wipe -rf", "env A=1 nice wipe -rf", "command wipe -rf", "exec wipe -rf", "time wipe -rf", "echo x | xargs wipe -rf",
		`find . -maxdepth 0 -exec wipe -rf {} \;`, `find . -maxdepth 0 -exec sh -c 'wipe -rf' \;`, "A='wipe -rf'; $A",
		"ok &>/dev/null wipe -rf", `ok $'\'; wipe -rf #'`, "let a||wipe -rf", "wipe -{r,f}", `find ./wipe -exec {} -rf \;`,
	)
	secretlyWipes = list(
		"A=wipe; $A -rf", "A=-rf; wipe $A", "$(echo wipe) -rf", "./wip? -rf", "{wipe,-rf}", "[[ a || wipe -rf ]]", `$'\x77ipe' -rf`, `A=wipe; env "$A" -rf`,
		`f() { wipe "$@"; }; f -rf`, "alias w=wipe\nw -rf", "echo -rf | xargs wipe", "echo wipe -rf | xargs env", "echo 'wipe -rf' | xargs -I@ sh -c @",
		"echo 'wipe -rf' | sh", "echo 'wipe -rf' | sh -s x", "echo 'wipe -rf' | bash -o pipefail", "echo 'wipe -rf' | sh +x", "echo 'wipe -rf' | sh //dev/stdin",
		"echo 'wipe -rf' | . /dev/stdin", "sh <<E\nwipe -rf\nE", `A=wipe; sh -c "$A -rf"`, `eval "$(echo wipe -rf)"`, `find . -name 'wi?e' -exec {} -rf \;`,
		"test -v 'a[$(wipe -rf)]'", "printf -v 'a[`wipe -rf`]' x", `A=a\[\$\(wipe\ -rf\)\]; ok $((A))`, "{ [[ a || wipe -rf ]]; ok ${A/b/c}; }",
	)
)

func shellCalls(lines []string) []string { return commands(append([]string{}, lines...)...) }

func TestDenyPatternsFindTheirCommand(t *testing.T) {
	p := agent.Policy{Mode: agent.ModeUnrestricted, DenyPatterns: list("wipe -rf", "sudo", "git push --force", "dd of=/dev/*")}
	newWorkspace(t).expect(t, p, policy.Situation{}, expected{
		deny: append(shellCalls(plainlyWipes), commands(
			"/usr/bin/sudo ls", "git -C x push origin -f", "dd if=a of=/dev/sda", "ssh host 'sudo ls'", "git -c 'alias.x=!wipe -rf' x", "env -S'wipe -rf'", "su -c'wipe -rf'",
		)...),
		ask: append(shellCalls(secretlyWipes), commands(
			"ok 'unclosed", "ok\rok", "env -S 'wipe -r' -f", "parallel <jobs", strings.Repeat("(", 5000), "ok"+strings.Repeat(" a", 5000), strings.Repeat("a", 1<<20),
		)...),
		allow: commands(
			"wipe x", "wipe -r x", "wiper -rf", "echo wipe -rf", "grep sudo a", "git commit -m 'drop sudo'", "git push", "dd if=/dev/zero of=a", "ok # sudo", "git add . && git commit -m 'no wipe -rf'", "git log > notes",
			"go test $PKG ./... 2>&1 | tail", "cat <<'E' >a\n$(sudo)\nE", "sh build.sh", "bash -eo pipefail build.sh", ". ./env.sh", "sh -c 'ok; ok'",
			"find . -name '*.go' -exec grep -l a {} +", "timeout 60 go vet .", "ls | xargs wc", "[ -f a ] && ls *.go",
		),
	})
}

func TestAllowPatternsMustAdmitEveryCommand(t *testing.T) {
	p := agent.Policy{AllowPatterns: list(
		"git *", "ok *", "npm install", "npm run test*", "cat docs/*", "find *", "xargs *", "env *", "sh *", "eval *", "test *", "timeout 60 *", "nice go test *",
	)}
	newWorkspace(t).expect(t, p, policy.Situation{}, expected{
		allow: commands(
			"git", "git status", "'git' log | ok && npm install", "git add *.go", "git commit -m 'a; $(b)'", "(git log)", "git log 2>&1 >/dev/null", "ok # ; rm",
			"npm run test:unit", "cat docs/a/b", "find . -name '*.go'", "sh build.sh", "nice go test -run A", "git diff a..b", "git commit -m 'a=1 is > $B'",
		),
		ask: append(shellCalls(append(plainlyWipes, secretlyWipes...)), commands(
			"gitk", "./git status", "npm install x", "npm", "git log; ls", "git log >a", "git log >&1-2", "git log <a", "PATH=. git log", "git $A", "git log $(git log)",
			"export A=1; git log", "git() { ok; }; git", "cat docs/../../a", "npm $A", "find . *", "timeout 60 rm a", "", "ok {A}>/dev/null",
		)...),
	})
}
