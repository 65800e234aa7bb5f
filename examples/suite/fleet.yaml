# Four bugs, two models, three repeats.
#
#   orchestrator run --simulate --data data examples/suite/fleet.yaml
#   orchestrator report --prices examples/suite/prices.yaml --output report.html data
#
# The bugs and the checks are real. The answers under `simulate` are scripted, and
# the small model's are wrong on purpose for two tasks, so that run exits 1. To try
# real models, put their names under `model` and leave out --simulate.
repeats: 3
variants:
  - {name: small, model: small}
  - {name: large, model: large}

defaults:
  isolation: copy
  timeout: 10m
  verify_dir: checks
  verify: . "$VERIFY_DIR/expect.sh" && . "$VERIFY_DIR/$TRIAL_ID.sh"
  verify_timeout: 30s
  append_system_prompt: Use POSIX sh and the standard utilities only.
  policy:
    yolo: "allow:read,write"
    allow_patterns: ["sh *", "ls *", "cat *"]
    deny: [web]

tasks:
  - id: median
    workspace: repos/median
    prompt: median.sh says that the median of 10, 9 and 2 is 2. Fix it, for an even count of numbers too.
    simulate:
      - read median.sh
      - 'if small write median.sh #!/bin/sh\n# Prints the median of the numbers on its input, one a line.\nsort -n | awk ''{ v[NR] = $1 } END { print v[int((NR + 1) / 2)] }''\n'
      - 'if large write median.sh #!/bin/sh\n# Prints the median of the numbers on its input, one a line.\nsort -n | awk ''{ v[NR] = $1 } END { print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2 }''\n'
      - say The numbers were sorted as text. They are now sorted by value.

  - id: slug
    workspace: repos/slug
    prompt: Make slug.sh print lower-case letters and digits only, with one dash between words and none at the ends.
    simulate:
      - read slug.sh
      - 'write slug.sh #!/bin/sh\n# Prints its argument as the last part of a URL.\necho "$1" | tr A-Z a-z | sed -E ''s/[^a-z0-9]+/-/g; s/^-//; s/-$//''\n'
      - run sh slug.sh 'Release Notes'
      - say Anything but a letter or a digit now becomes one dash.

  - id: version
    workspace: repos/version
    prompt: newer.sh takes 1.9.3 for newer than 1.10.0. Fix it.
    simulate:
      - read newer.sh
      - 'write newer.sh #!/bin/sh\n# Prints the newer of two MAJOR.MINOR.PATCH versions.\nprintf ''%s\\n'' "$1" "$2" | sort -t . -k 1,1n -k 2,2n -k 3,3n | tail -n 1\n'
      - run sh newer.sh 1.9.3 1.10.0
      - say Each part of a version is now compared as a number.

  - id: paths
    workspace: repos/paths
    setup: mkdir 'my notes' && echo plans >'my notes/next week.txt'
    prompt: backup.sh fails on the folder "my notes". Fix it. A folder with no .txt files is not an error.
    simulate:
      - read backup.sh
      - 'if small write backup.sh #!/bin/sh\n# Copies each .txt file in a folder to NAME.bak.\nfor file in "$1"/*.txt; do\n\tcp "$file" "$file.bak"\ndone\n'
      - 'if large write backup.sh #!/bin/sh\n# Copies each .txt file in a folder to NAME.bak.\nfor file in "$1"/*.txt; do\n\t[ -e "$file" ] || continue\n\tcp "$file" "$file.bak"\ndone\n'
      - say The script no longer splits names at spaces.
