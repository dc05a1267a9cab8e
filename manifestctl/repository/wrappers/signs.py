"""Tells from a text that no adapter reads whether it plainly configures a control plane."""

import re
from collections.abc import Iterable, Iterator

from manifestctl.findings import NOT_CHECKED, Finding, Place
from manifestctl.repository.wrappers.excerpt import Excerpt
from manifestctl.repository.wrappers.located import Located
from manifestctl.rules.config_files.kinds import BY_KIND

# Operators call their own program a controller-manager, and many projects have a scheduler or an API server.
PROGRAM = r"kube[-_]?(?:api[-_]?server|api|controller(?:[-_]?manager)?|scheduler)"
# What follows a key that has a value: on its own line, or indented below it.
FILLED = r"""\+?["']?[ \t]*[:=](?:[ \t\[{]*["'\w$-]|[ \t]*[\[{|>]?-?[ \t]*\r?\n(?:\s*\#.*\n){0,20}[ \t]*["'\w{-])"""
# What may stand between a program and its first flag: space, list items, comments, variables and a template's tags.
BEFORE_FLAGS = (
    r"(?:[\s\\]+(?![\s\\])|args:|-(?= )|#.{0,300}\n|\$\w+\b|\$\([^()]{0,200}\)|[$%]?\{\{?[^{}]{0,200}\}\}?){1,30}"
)
# Each names what was seen. A line that is a comment does not count.
SIGNS = {
    "a kOps Cluster": r"""kops\.k8s\.io/v\w+["']?\s+kind: Cluster\b|kind: Cluster\s+apiVersion: kops""",
    "a kubeadm config": r"""kind["']?: *["']?(?:Cluster|Master)Configuration\b""",
    "a control plane of Cluster API": r"(?:clusterConfiguration|kubeAPIServer):[ \t]*\r?\n",
    "a config of the control plane": rf"""kind["']?: *["']?(?:{"|".join(BY_KIND)})\b|Version: *["']?audit\.k8s\.io/""",
    "flags of the control plane": (
        rf"(?i:(?:{PROGRAM}|apiserver|etcd)[-_]?(?:extra[-_]?)?(?:args?|flags|opts|options)){FILLED}"
        rf"|--(?:{PROGRAM}|etcd)-arg[= ]"
        rf"|(?i:\b(?:{PROGRAM}|apiserver|etcd))[\"']?[ \t]*[:=][ \t]*\{{?[ \t]*\r?\n(?:[ \t].{{0,200}}\n){{0,12}}?"
        rf"[ \t]+[\"']?(?:extra_?[Aa]rgs|flags){FILLED}"
    ),
    "a command line of the control plane": (
        r"""(?<![\w:=.-])(?:kube-(?:apiserver|controller-manager|scheduler)|hyperkube[\s"',-]+apiserver)["',]*"""
        rf"""(?=[\s\\]){BEFORE_FLAGS}["']?--(?!help|version)[a-z]"""
        r"|--listen-peer-urls[= ]|\bETCD_LISTEN_PEER_URLS="
    ),
}
# One of these is in every text that has a sign. They spare most files of a repository the search.
WORDS = re.compile(
    r"(?i)api-?server|kube.?(?:api|controller|scheduler)|etcd|kops|Configuration|Config\b|Admission|audit\.k8s"
)
PATTERNS = {name: re.compile(pattern) for name, pattern in SIGNS.items()}
# A schema names every key, and sets none.
SCHEMA = re.compile(r"""openAPIV3Schema|"\$schema"|"swagger"|\bopenapi["']?:""")
COMMENT = re.compile(r"[ \t]*(?:#|//)")
BY_HAND = "check the manifests that come of it: manifestctl validate DIR"


def unread(text: Excerpt, why: str = "", fix: str = BY_HAND) -> Finding | None:
    """Returns the note for a text with a sign. `why` says what has kept it from being read."""
    if not WORDS.search(text.text) or SCHEMA.search(text.text):
        return None
    for name, pattern in PATTERNS.items():
        for sign in pattern.finditer(text.text):
            if not COMMENT.match(text.text, text.text.rfind("\n", max(sign.start() - 300, 0), sign.start()) + 1):
                message = f"this holds {name}, {why or 'in a form that manifestctl does not read'}"
                return not_checked(text, message, fix, text.source.place(sign.start(), sign.start() + 1))
    return None


def unread_beside(document: Excerpt, read: Iterable[Located]) -> Iterator[Finding]:
    """Yields the notes for what a document holds outside these values."""
    nodes = filter(None, (value.origin.document.node(value.origin.field) for value in read if value.origin))
    edges = [
        0,
        *(edge for span in sorted((node.start, node.end) for node in nodes) for edge in span),
        len(document.text),
    ]
    rest = (document.cut(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end)
    return filter(None, map(unread, rest))


def not_checked(text: Excerpt, message: str, fix: str = "", place: Place | None = None) -> Finding:
    return text.moved(Finding(NOT_CHECKED, "note", message, fix=fix, place=place))
