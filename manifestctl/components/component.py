"""The base of every control-plane program: how its settings are looked up, and what all of them have in common."""

import codecs
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import ClassVar, NamedTuple, TypeVar

from manifestctl.components.addresses import Listener
from manifestctl.components.forms import integer, list_items
from manifestctl.document.document import Document
from manifestctl.document.source import Refused
from manifestctl.findings import FieldPath, Json
from manifestctl.pod.command_line import TRUE, CommandLine, programs_of
from manifestctl.pod.mounts import Mounts

# Returns the content of the host's file, or None where it cannot be read.
ReadFile = Callable[[str], bytes | None]
Kind = TypeVar("Kind", bound="Component")

SERVING_FLAGS = (
    "tls-cert-file",
    "tls-private-key-file",
    "tls-sni-cert-key",
    "client-ca-file",
    "requestheader-client-ca-file",
)
# The first release that reads each file of a kubeconfig again while it runs.
REREAD_IN_KUBECONFIG = {
    "client-certificate": (1, 19),
    "client-key": (1, 19),
    "tokenFile": (1, 13),
    "certificate-authority": (1, 36),
}


class Isolated(NamedTuple):
    """A pod that can run without the rest of its cluster, with the host files that are replaced for it.

    `doubts` are the ways in which it may still need the others.
    """

    pod: Json
    files: Mapping[str, bytes] = {}
    doubts: Sequence[str] = ()


def no_files(_path: str) -> None:
    return None


def yaml_document(content: bytes) -> Document:
    """Parses a file as YAML even if it starts with a brace, which only a manifest and some configs may not."""
    return Document(codecs.BOM_UTF8 + content if content.lstrip().startswith(b"{") else content)


def mapping_in(content: bytes | None) -> Json | None:
    """Parses YAML or JSON as Go does. Returns None unless it holds a mapping."""
    with suppress(Refused):
        if content is not None and isinstance(value := yaml_document(content).value, dict):
            return value
    return None


class Component:
    """One program in a pod. `read` gives it the host's files, for the settings that are in a config."""

    program: ClassVar[str]
    # The component without which this one cannot work.
    needs: ClassVar["type[Component] | None"] = None
    defaults: ClassVar[Mapping[str, str]] = {}
    # The beginnings of the flags whose files are watched, or read again for each new connection.
    reread_flags: ClassVar[tuple[str, ...]] = ()
    # What a rehearsal should expect it to take.
    memory_bytes: ClassVar[int] = 96 << 20
    # Whether it has done all that can end it by the time that it is ready.
    is_proven_when_ready: ClassVar[bool] = False
    # Where it usually keeps data on the host, and a folder by which such a directory is known.
    usual_data: ClassVar[tuple[str, ...]] = ()
    data_marks: ClassVar[tuple[str, ...]] = ()

    def __init__(self, pod: Json, line: CommandLine, read: ReadFile = no_files) -> None:
        self.pod, self.line, self.read = pod, line, read

    @classmethod
    def of(cls: type[Kind], pod: Json, read: ReadFile = no_files) -> Kind | None:
        line = programs_of(pod).get(cls.program)
        return cls(pod, line, read) if line else None

    @cached_property
    def mounts(self) -> Mounts:
        return Mounts(self.pod, self.line.container)

    def setting(self, name: str) -> str | None:
        """Returns the value in force, which is empty if it is unset and has no default, and None if it is unknown."""
        flag = self.line.flag(name)
        if flag is None:
            return self.defaults.get(name, "")
        return ("true" if flag.value is None else flag.value) if flag.known else None

    @property
    def has_unseen_settings(self) -> bool:
        """Whether any setting may be given in a way that the manifest does not show."""
        return self.line.is_open_ended

    def is_on(self, name: str) -> bool:
        return self.setting(name) in TRUE

    def items(self, name: str) -> list[str] | None:
        """Returns the items of every use of a list flag, or None where one of them is unknown."""
        uses = self.line.uses(name)
        return [item for use in uses for item in list_items(use.value)] if all(use.known for use in uses) else None

    def field_of(self, name: str) -> FieldPath:
        """Returns the place in the manifest that decides the setting."""
        flag = self.line.flag(name)
        return flag.value_field if flag else self.line.field

    def host_path(self, name: str) -> str:
        """Returns where the setting's path lies on the host. It is empty if no hostPath volume is behind it."""
        return self.mounts.host_path(self.setting(name) or "")

    def file(self, name: str) -> bytes | None:
        return self.read(path) if (path := self.host_path(name)) else None

    @property
    def listeners(self) -> list[Listener]:
        """Where it listens. There are none where that is unknown."""
        port = integer(self.setting("secure-port") or "")
        return [] if port is None else [Listener("https", self.setting("bind-address") or "", port, "secure-port")]

    @property
    def address(self) -> tuple[str, int] | None:
        """Where this node sends it requests, for a server whose open port does not show that it has started."""
        return None

    @property
    def holds_election(self) -> bool | None:
        """Whether it works only once it leads. None where that is unknown."""
        return False

    @property
    def may_send_token(self) -> bool:
        """Whether it may show the API server a token, rather than only a certificate."""
        return False

    @property
    def data_directories(self) -> list[str]:
        """The host's directories in which its settings have it keep data."""
        return []

    def rereads(self, flag: str) -> bool:
        """Whether it takes up a new file for the flag while it runs."""
        return flag.startswith(self.reread_flags)

    def rereads_in_kubeconfig(self, key: str) -> bool:
        return key in REREAD_IN_KUBECONFIG and self.is_at_least(REREAD_IN_KUBECONFIG[key])

    def is_at_least(self, release: tuple[int, int]) -> bool:
        """False for an image without a version."""
        return self.line.build is not None and self.line.build.version >= release

    def connects_to(self, server: "Component") -> bool:
        """Whether it is known to use this instance of the component that it needs."""
        return False

    def isolated(self, is_stand_in: bool) -> Isolated:
        """Returns its pod as a rehearsal runs it. A stand-in is only there for another pod to talk to."""
        return Isolated(self.pod)
