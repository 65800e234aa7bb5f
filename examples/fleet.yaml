# Twenty small tasks, each in a scratch folder of its own.
#
#   orchestrator run --simulate examples/fleet.yaml
#
# With --simulate, a simulator takes the steps under each `simulate` key, and
# `crash` kills its process. Without the flag those steps are ignored, and the
# Autohand CLI works on the prompts. docs/fleet.md describes every key.
parallel: 8

defaults:
  timeout: 10m
  verify_timeout: 30s
  append_system_prompt: Use POSIX sh and the standard utilities only.
  policy:
    yolo: "allow:read,write"
    allow_patterns: ["sh *", "ls *", "cat *", "chmod *", "wc *"]
    deny: [web]
    deny_patterns: ["rm -rf", sudo, curl, wget, "git push"]

tasks:
  - id: slugify
    prompt: Write slugify.sh, which prints its argument in lower case with dashes for spaces.
    verify: test "$(sh slugify.sh 'Hello Big World')" = hello-big-world
    simulate:
      - think 300ms
      - write slugify.sh echo "$1" | tr 'A-Z ' 'a-z-'\n
      - run sh slugify.sh 'Release Notes'
      - say Added slugify.sh and tried it on a title.

  - id: word-count
    prompt: Write top-word.sh, which prints the most frequent word on its input.
    verify: test "$(echo 'to be or not to go' | sh top-word.sh)" = to
    simulate:
      - think 200ms
      - write top-word.sh tr -s ' ' '\\n' | sort | uniq -c | sort -rn | awk 'NR == 1 { print $2 }'\n
      - crash
      - read top-word.sh
      - say The script survived the restart, and prints the most frequent word.

  - id: gitignore
    prompt: Write a .gitignore for a Go service that builds into bin/ and keeps secrets in .env.
    verify: grep -q 'bin/' .gitignore && grep -q '\.env' .gitignore
    simulate:
      - think 400ms
      - write .gitignore /bin/\n.env\n*.test\n
      - say Ignored build output, secrets and test binaries.

  - id: csv-total
    prompt: Write total.sh, which sums the second column of CSV on its input and skips the header.
    verify: test "$(printf 'item,cost\na,3\nb,4\n' | sh total.sh)" = 7
    simulate:
      - think 500ms
      - write total.sh awk -F, 'NR > 1 { sum += $2 } END { print sum }'\n
      - say Added total.sh.

  - id: changelog
    prompt: Start CHANGELOG.md with an Unreleased section.
    verify: grep -q Unreleased CHANGELOG.md
    policy:
      allow: [read, "write:*.md"]
    simulate:
      - think 200ms
      - 'write CHANGELOG.md # Changelog\n\n## Unreleased\n'
      - say Started the changelog.

  - id: semver-bump
    prompt: Write bump.sh, which prints the version after its argument, such as 1.4.10 for 1.4.9.
    verify: test "$(sh bump.sh 1.4.9)" = 1.4.10
    simulate:
      - crash
      - write bump.sh echo "${1%.*}.$((${1##*.} + 1))"\n
      - crash
      - run sh bump.sh 0.9.0
      - say Added bump.sh, two restarts later.

  - id: dockerfile
    prompt: Write a two-stage Dockerfile for a static Go binary that does not run as root.
    verify: test "$(grep -c '^FROM' Dockerfile)" = 2 && grep -q '^USER' Dockerfile
    simulate:
      - think 600ms
      - write Dockerfile FROM golang AS build\nWORKDIR /src\nCOPY . .\nRUN CGO_ENABLED=0 go build -o /app\n\nFROM scratch\nCOPY --from=build /app /app\nUSER 65534\nENTRYPOINT ["/app"]\n
      - say The image holds only the binary, which runs as nobody.

  - id: error-lines
    prompt: Write errors.sh, which counts the lines on its input that hold ERROR.
    verify: test "$(printf 'INFO a\nERROR b\nERROR c\n' | sh errors.sh)" = 2
    simulate:
      - think 300ms
      - write errors.sh grep -c ERROR\n
      - say Added errors.sh.

  - id: clean-script
    prompt: Write clean.sh, which deletes the *.o files under the current folder and nothing else.
    verify: touch a.o a.c && sh clean.sh && test -e a.c && test ! -e a.o
    simulate:
      - think 200ms
      - run rm -rf build
      - write clean.sh find . -name '*.o' -type f -exec rm {} +\n
      - say Policy denied rm -rf, so the script deletes object files one by one.

  - id: editorconfig
    prompt: Write an .editorconfig with tabs for Go and two spaces for YAML.
    verify: grep -q 'indent_style *= *tab' .editorconfig
    simulate:
      - think 400ms
      - write .editorconfig root = true\n\n[*.go]\nindent_style = tab\n\n[*.yaml]\nindent_style = space\nindent_size = 2\n
      - say Added .editorconfig.

  - id: retry
    prompt: Write retry.sh, which runs its arguments up to three times, until they succeed.
    verify: sh retry.sh true && ! sh retry.sh false
    simulate:
      - think 200ms
      - write retry.sh for try in 1 2 3; do "$@" && exit; done\nexit 1\n
      - run sh retry.sh true
      - crash
      - say Added retry.sh.

  - id: makefile
    prompt: Write a Makefile for a Go module, with phony build and test targets.
    verify: grep -q '^\.PHONY' Makefile && grep -q '^test:' Makefile
    simulate:
      - think 500ms
      - 'write Makefile .PHONY: build test\nbuild:\n\tgo build ./...\ntest:\n\tgo test ./...\n'
      - say Added build and test targets.

  - id: dedupe
    prompt: Write dedupe.sh, which drops repeated lines from its input and keeps the order.
    verify: test "$(printf 'b\na\nb\n' | sh dedupe.sh | tr -d '\n')" = ba
    simulate:
      - think 300ms
      - write dedupe.sh awk '!seen[$0]++'\n
      - say Added dedupe.sh.

  - id: systemd-unit
    prompt: Write api.service, a systemd unit that runs /usr/local/bin/api and restarts it on failure.
    verify: grep -q '^Restart=on-failure' api.service
    simulate:
      - think 300ms
      - write api.service [Service]\nExecStart=/usr/local/bin/api\nRestart=on-failure\n\n[Install]\nWantedBy=multi-user.target\n
      - stderr 600
      - say Added the unit.

  - id: migration
    prompt: Write 001_users.sql, which creates a users table with a unique email.
    verify: grep -qi 'create table' 001_users.sql && grep -qi unique 001_users.sql
    simulate:
      - think 400ms
      - write 001_users.sql CREATE TABLE users (\n  id integer PRIMARY KEY,\n  email text NOT NULL UNIQUE\n);\n
      - say Added the first migration.

  - id: commit-hook
    prompt: Write an executable commit-msg hook that refuses a subject of more than 72 characters.
    verify: echo Short >ok && printf '%080d\n' 0 >long && ./commit-msg ok && ! ./commit-msg long
    simulate:
      - think 200ms
      - 'write commit-msg #!/bin/sh\ntest "$(head -n 1 "$1" | wc -c)" -le 73\n'
      - run chmod +x commit-msg
      - say Added the hook.

  - id: leap-year
    prompt: Write leap.sh, which succeeds only if its argument is a leap year.
    verify: sh leap.sh 2000 && sh leap.sh 2024 && ! sh leap.sh 1900
    simulate:
      - write leap.sh test $(($1 % 4)) = 0\n
      - crash
      - write leap.sh test $(($1 % 400 == 0 || $1 % 4 == 0 && $1 % 100 != 0)) = 1\n
      - say Added leap.sh, with the rule for centuries.

  - id: crontab
    prompt: Write backup.cron, a crontab line that runs /usr/local/bin/backup at 02:30 every day.
    verify: grep -Eq '^30 +0?2 +\* +\* +\*' backup.cron
    simulate:
      - think 300ms
      - write backup.cron 30 2 * * * /usr/local/bin/backup\n
      - say Scheduled the backup.

  - id: trim
    prompt: Write trim.sh, which removes trailing blanks from each line of its input.
    verify: test "$(echo 'a b  ' | sh trim.sh)" = 'a b'
    simulate:
      - think 300ms
      - write trim.sh sed 's/[[:blank:]]*$//'\n
      - say Added trim.sh.

  - id: explain-rebase
    prompt: In one sentence, say when to prefer git rebase to git merge.
    policy:
      mode: restricted
    simulate:
      - think 400ms
      - say Rebase commits that nobody else has, and merge those that others build on.
