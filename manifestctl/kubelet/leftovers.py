"""Recognises the names of the files that editors, package managers and people leave beside a manifest."""

import re

EXTENSIONS = (".yaml", ".yml", ".json", ".manifest")
# vim tests whether it can create a file with the name 4913, and with every 123rd after it that is taken.
VIM_PROBES = tuple(str(4913 + 123 * step) for step in range(10))
SED_TEMPORARY = re.compile(r"sed[A-Za-z0-9]{6}")
PERL_TEMPORARY = re.compile(r"XX[A-Za-z0-9]{6}|[A-Za-z0-9]{8}")
# Where vim and nano keep unsaved work.
RECOVERY_FILE = re.compile(r"[^\"/\\]+\.(?:sw[a-px]x?|save(?:\.[0-9]+)?)")
# No part of it matches a quote or a slash, so it also finds such a name inside a log line.
EDITOR_FILE = re.compile(rf'[^"/\\]*[~#]|{RECOVERY_FILE.pattern}|{"|".join(VIM_PROBES)}|{SED_TEMPORARY.pattern}')
PACKAGE_FILE = re.compile(r".*\.(rej|rpmnew|rpmsave|dpkg-\w+|ucf-\w+)")
COPY_MARK = re.compile(r"[-_. (](bak|backup|bkp|old|orig|original|copy|save|tmp|new|disabled)(?![a-z])", re.IGNORECASE)
SWAP_FILE = re.compile(r"\.(.+)\.sw[a-px]|\.#(.+)")


def edited_file(name: str) -> str | None:
    """Returns the name of the file that is open in an editor, if `name` is its hidden swap file or lock."""
    match = SWAP_FILE.fullmatch(name)
    return match and (match[1] or match[2])


def is_leftover(name: str) -> bool:
    """Whether no manifest would be given this name. `etcd-backup.yaml` may be one in its own right."""
    if name.endswith(EXTENSIONS):
        return False
    is_suffixed = any(f"{end}{mark}" in name for end in EXTENSIONS for mark in "._-")
    return bool(is_suffixed or EDITOR_FILE.fullmatch(name) or PACKAGE_FILE.fullmatch(name) or COPY_MARK.search(name))


def looks_like_copy(name: str) -> bool:
    """Whether a file by this name is less likely to be the original than one by a plain name."""
    return not name.endswith(EXTENSIONS) or COPY_MARK.search(name) is not None
