version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, usestdlibvars, wastedassign]
  settings:
    revive:
      rules:
        - name: exported
          arguments: [disableChecksOnMethods, disableStutteringCheck]
        - name: package-comments
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T"}]
        - name: error-strings
        - name: indent-error-flow
        - name: unused-parameter
        - name: var-naming
    staticcheck:
      checks: [all, -QF1002, -QF1008, -ST1020, -ST1021, -ST1022]
      dot-import-whitelist: [github.com/drover-runtime/drover/internal/testkit]
    gocritic:
      disabled-checks: [appendAssign]
  exclusions:
    presets: [std-error-handling]
    rules:
      # The JSON library has this option, and this version of the linter has not heard of it.
      - linters: [staticcheck]
        text: "unknown `embed` tag option"
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/drover-runtime]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
