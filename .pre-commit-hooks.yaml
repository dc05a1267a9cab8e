- id: manifestctl
  name: manifestctl validate
  description: Judges the directory of each changed static pod manifest as a kubelet would read it
  entry: manifestctl validate --whole-directory --pre-commit
  language: python
  files: (^|/)manifests/[^/]+$
  # Not only text files: a kubelet reads links and binaries too.
  types: []
  # One call, so that no directory is judged twice.
  require_serial: true
  # pre-commit names no deleted file, so the hook looks for those itself.
  always_run: true
- id: manifestctl-discover
  name: manifestctl validate --discover
  description: Checks the static pods, control-plane flags and config files of the whole repository
  entry: manifestctl validate --discover
  language: python
  pass_filenames: false
  always_run: true
