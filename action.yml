name: manifestctl validate
description: Check Kubernetes static pod manifests as the kubelet would read them
inputs:
  paths:
    description: Files or directories, one a line. Default is what .manifestctl.yaml names, or with discover the whole repository
    default: ""
  discover:
    description: Find static pods, control-plane flags and config files, whatever wraps them (true or false)
    default: ""
  base:
    description: A git revision. The job summary then says what the difference from it will do
    default: ""
  upgrade-to:
    description: Judge flags, gates and config files as this release's programs would. Quote it
    default: ""
  sarif-file:
    description: Where to write a SARIF report
    default: ""
  kubernetes-version:
    description: One kubelet release, or several with spaces between them. Quote it, or YAML reads 1.30 as 1.3
    default: ""
  recursive:
    description: Judge each folder of a tree as one node's directory (true or false)
    default: ""
  strict:
    description: Fail on warnings too (true or false)
    default: ""
runs:
  using: composite
  steps:
    - name: Install manifestctl
      shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/manifestctl"
        "$RUNNER_TEMP/manifestctl/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Validate
      shell: bash
      # Inputs travel as variables, so that none is ever read as shell code.
      env:
        PATHS: ${{ inputs.paths }}
        SARIF_FILE: ${{ inputs.sarif-file }}
        MANIFESTCTL_DISCOVER: ${{ inputs.discover }}
        MANIFESTCTL_BASE: ${{ inputs.base }}
        MANIFESTCTL_UPGRADE_TO: ${{ inputs.upgrade-to }}
        MANIFESTCTL_KUBERNETES_VERSION: ${{ inputs.kubernetes-version }}
        MANIFESTCTL_RECURSIVE: ${{ inputs.recursive }}
        MANIFESTCTL_STRICT: ${{ inputs.strict }}
      run: |
        words=(-o github)
        if [ -n "$GITHUB_STEP_SUMMARY" ]; then words+=(--report "markdown=$GITHUB_STEP_SUMMARY"); fi
        if [ -n "$SARIF_FILE" ]; then words+=(--report "sarif=$SARIF_FILE"); fi
        words+=(--)
        while IFS= read -r path; do
          if [ -n "$path" ]; then words+=("$path"); fi
        done <<<"$PATHS"
        "$RUNNER_TEMP/manifestctl/bin/manifestctl" validate "${words[@]}"
