version: "2"

run:
  build-tags: [full, slow, pytorch]

linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    testifylint:
      disable: [require-error, float-compare] # bit-identical results are asserted on purpose
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: ^shaders/ # the methods of Body are documented on the interface
        linters: [revive]
        text: exported method

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
