# A task for each row of tasks.csv. They have no simulated answers, so they need a model.
#
#   orchestrator run --plan examples/suite/from-csv.yaml
tasks:
  - from: tasks.csv
    hidden: [input, expected]
    prompt: Write {{.name}}, a POSIX shell script that {{.goal}}.
    verify: test -f "$TASK_NAME" && test "$(sh "$TASK_NAME" "$TASK_INPUT")" = "$TASK_EXPECTED"
    policy: {yolo: "allow:read,write"}
