name: manifestctl validate
description: Check Kubernetes static pod manifests as the kubelet would read them
inputs:
  paths:
    description: Files or directories, one a line
    required: true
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
        MANIFESTCTL_KUBERNETES_VERSION: ${{ inputs.kubernetes-version }}
        MANIFESTCTL_RECURSIVE: ${{ inputs.recursive }}
        MANIFESTCTL_STRICT: ${{ inputs.strict }}
      run: |
        mapfile -t paths < <(grep . <<<"$PATHS")
        "$RUNNER_TEMP/manifestctl/bin/manifestctl" validate -o github -- "${paths[@]}"
