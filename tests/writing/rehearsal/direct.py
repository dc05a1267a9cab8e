"""Runs on a lab node: rehearses a manifest without any static check, and prints the result as JSON.

Its input is {"manifest": TEXT, "files": {HOST_PATH: TEXT}, "limits": {NAME: NUMBER},
"metadata": {HOST_PATH: [MODE, UID, GID]}}.
"""

import json
import sys
import time
from pathlib import Path

from manifestctl.checking.file import policy_for, read_manifest
from manifestctl.node.discovery.site import find_site
from manifestctl.store.managed_file import FileMetadata
from manifestctl.writing.rehearsal.client import rehearse
from manifestctl.writing.rehearsal.model import RehearsalLimits

if __name__ == "__main__":
    request, site, began = json.load(sys.stdin), find_site(), time.monotonic()
    texts = [request["manifest"].encode(), *(path.read_bytes() for path in sorted(Path(site.directory).iterdir()))]
    pod, *others = (read_manifest(text, policy_for(site)).pod for text in texts)
    files = {path: text.encode() for path, text in request["files"].items()}
    metadata = {path: FileMetadata(*numbers, {}) for path, numbers in request["metadata"].items()}
    limits = RehearsalLimits(**request["limits"])
    rehearsal = rehearse(site.kubelet, pod, files, others, limits=limits, metadata=metadata)
    print(json.dumps({**rehearsal._asdict(), "seconds": round(time.monotonic() - began, 1)}))
