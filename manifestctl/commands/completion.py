"""Names for a shell to complete."""

import os
import re
from contextlib import suppress

from manifestctl.checking.file import policy_for, read_manifest
from manifestctl.errors import ManifestctlError
from manifestctl.node.discovery.site import find_site
from manifestctl.store.reading import is_visible, names_in, read_entry


def pod_names(directory: str | None) -> list[str]:
    """Each file's pod, or the file's own name where it defines none. A shell has no place for a complaint."""
    names = []
    with suppress(OSError, ManifestctlError):
        site = find_site(directory)
        for name in filter(is_visible, names_in(site.directory)):
            with suppress(OSError):
                if (entry := read_entry(os.path.join(site.directory, name))).kind == "file":
                    pod = read_manifest(entry.content, policy_for(site)).name
                    names.append(pod.partition("/")[2] if pod else name)
    # The shell puts a name on the command line as it is.
    return [name for name in dict.fromkeys(names) if re.fullmatch(r"[\w.+@-]+", name)]
