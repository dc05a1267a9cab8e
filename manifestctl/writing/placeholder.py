"""Takes a file out of a live directory without stopping a pod that runs from another.

The kubelet stops whichever pod it last read from a deleted name, even one that a different file defines now. So
the name is first given a pod of no consequence: the mirror annotation keeps it from ever running.
"""

import time

from manifestctl.store.managed_file import ManagedFile

PLACEHOLDER = b"""\
# manifestctl is taking this file out. Its content is in the history, and it is safe to delete.
apiVersion: v1
kind: Pod
metadata:
  name: manifestctl-decoy
  annotations: {kubernetes.io/config.mirror: never-runs}
spec:
  containers: [{name: none, image: none}]
"""
READ_SECONDS = 2.0


def delete_quietly(file: ManagedFile, expected: bytes | None) -> None:
    file.cover(expected, PLACEHOLDER)
    # The kubelet's read shows in the access time. Where none is kept, the whole wait has to do.
    deadline = time.monotonic() + READ_SECONDS
    while not file.path.stat().st_atime and time.monotonic() < deadline:
        time.sleep(0.02)
    file.delete(PLACEHOLDER)
