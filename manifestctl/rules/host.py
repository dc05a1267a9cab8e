"""The read-only view through which rules see a machine. checking/hosts.py implements it."""

from typing import NamedTuple, Protocol

from manifestctl.enums import StrEnum

# Far beyond any real certificate bundle or config file.
MAX_FILE_BYTES = 4 << 20


class FileKind(StrEnum):
    """Each value completes the sentence "the path is ..."."""

    FILE = "a file"
    DIRECTORY = "a directory"
    SOCKET = "a socket"
    FIFO = "a FIFO"
    CHARACTER_DEVICE = "a character device"
    BLOCK_DEVICE = "a block device"
    ABSENT = "absent"
    # Nothing can be there: links form a loop, a parent is a file, or the name is too long.
    UNREACHABLE = "unreachable"
    # There is no host, or we may not look. A rule claims nothing about such a path.
    UNKNOWN = "unknown"


class Allocation(StrEnum):
    """The objects that hold addresses from a range of the cluster."""

    SERVICES = "Services"
    NODES = "Nodes"


class FileStatus(NamedTuple):
    """Describes what a path leads to. `reason` is the system's explanation for an UNREACHABLE one."""

    kind: FileKind
    size: int = 0
    reason: str = ""


class PortHolder(NamedTuple):
    """A process that listens on a port. `pod` is `namespace/name` where it runs in a static pod."""

    address: str
    process: str
    pod: str | None = None


class Host(Protocol):
    """Paths are absolute, as the node names them. No method raises or blocks, and None means that it cannot tell."""

    @property
    def is_node(self) -> bool:
        """Whether this is the machine that runs the pod. A copy of its files may be incomplete."""

    def status(self, path: str) -> FileStatus:
        """Follows links."""

    def read(self, path: str) -> bytes | None:
        """Returns the content of a regular file that is readable and no larger than MAX_FILE_BYTES."""

    def link(self, path: str) -> str | None:
        """Returns the target of a symbolic link, as it is written."""

    def resolve(self, path: str) -> str:
        """Returns the path with every link followed, whether or not anything is there."""

    def display_path(self, path: str) -> str:
        """Returns the path under which the user finds the file."""

    def names(self, directory: str) -> list[str] | None:
        """Returns the sorted names in a directory. An absent one has none."""

    def put_for(self, pod: str) -> list[str]:
        """Returns the files that we have written for the pod `namespace/name`, although it does not name them."""

    def addresses(self) -> frozenset[str] | None:
        """Returns the IP addresses of all interfaces, in their canonical spelling."""

    def interfaces(self) -> frozenset[str] | None:
        """Returns the names of the network interfaces."""

    def listeners(self, port: int, address: str = "", protocol: str = "tcp") -> list[PortHolder] | None:
        """Returns who takes the port at `address`, or at any address where that is empty."""

    def has_image(self, name: str) -> bool | None:
        """Whether the container runtime holds the image."""

    def image_user(self, name: str) -> int | str | None:
        """Returns the uid or the name of the user that an image on the node runs as."""

    def allocated(self, allocation: Allocation) -> list[tuple[str, str]] | None:
        """Returns the name and the address or CIDR of each such object, as the API server lists them."""

    def now(self) -> float:
        """Returns the time, in seconds since the epoch."""

    def has_graceful_shutdown(self) -> bool | None:
        """Whether the kubelet stops pods by their priority when the node shuts down."""
