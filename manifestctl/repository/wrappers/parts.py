"""What an adapter finds in a wrapper."""

from collections.abc import Sequence
from typing import NamedTuple

from manifestctl.enums import StrEnum
from manifestctl.findings import Finding
from manifestctl.repository.wrappers.excerpt import Excerpt
from manifestctl.repository.wrappers.located import Located, Unreadable


class WrapperKind(StrEnum):
    POD = "pod"
    CONFIG = "config"
    KUBEADM = "kubeadm"
    KIND = "kind"
    CLUSTER_API = "cluster-api"
    TALOS = "talos"
    TALHELPER = "talhelper"
    RANCHER = "rancher"
    CLOUD_INIT = "cloud-init"
    BUTANE = "butane"
    PATCH = "patch"
    TEMPLATE = "template"
    # It holds some of the others, at any depth or in a script's here-documents.
    NESTED = "nested"
    SCRIPT = "script"
    # It configures a control plane in a way that no adapter reads.
    OTHER = "other"


class Tool(StrEnum):
    """What turns a wrapper's flags into a command line."""

    KUBEADM = "kubeadm"
    TALOS = "talos"
    RANCHER = "rancher"


class EmbeddedFile(NamedTuple):
    """A file that the wrapper writes on the node. `excerpt` is None where its content comes from elsewhere.

    `version` is the cluster's, where the wrapper names it. Without a `path`, it is only known by its content.
    """

    path: str
    excerpt: Excerpt | None
    version: str = ""


class PodPart(NamedTuple):
    """A whole pod, as the text of a manifest or as a value of the wrapper."""

    written: Excerpt | Located


class ConfigPart(NamedTuple):
    """A whole config file, likewise."""

    written: Excerpt | Located


class ExtraArgsForm(NamedTuple):
    """How a wrapper takes flags and mounts, for the wording of fixes. `section` is such as `apiServer`."""

    section: str
    is_list: bool = False
    tool: Tool = Tool.KUBEADM


class GeneratedPod(NamedTuple):
    """The pod that a tool writes from the wrapper's settings.

    `section` is where those stand. `completed_by` names what else may add flags and mounts, if anything.
    `elsewhere` are the texts of other files that went into the pod, and that get their own findings.
    A finding that lies in no file goes to the one that `is_last`. `image` is what the wrapper says of the image,
    which may be only a version.
    """

    pod: Located
    section: Located
    form: ExtraArgsForm | None = None
    completed_by: str = ""
    elsewhere: Sequence[Excerpt] = ()
    is_last: bool = True
    image: str = ""


Part = EmbeddedFile | PodPart | ConfigPart | GeneratedPod | Finding | Unreadable
