version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # Abort is deferred beside every Commit, whose error is the one that counts.
        - (*github.com/tffs/tffs/filesystem.Writer).Abort
        - (*github.com/tffs/tffs/transaction.Tx).Abort
        - (*github.com/tffs/tffs/checkpoint.Writer).Abort
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable:
    - gofmt
    - goimports
