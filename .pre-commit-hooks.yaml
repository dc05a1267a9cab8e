- id: manifestctl
  name: manifestctl validate
  description: Judges the directory of each changed static pod manifest as a kubelet would read it
  entry: manifestctl validate --whole-directory
  language: python
  files: (^|/)manifests/[^/]+$
  # Not only text files: a kubelet reads links and binaries too.
  types: []
  # One call, so that no directory is judged twice.
  require_serial: true
