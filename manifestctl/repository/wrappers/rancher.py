"""The lists of flags in a config of RKE2 or k3s."""

import re
from collections.abc import Iterator

from manifestctl.repository.wrappers.extra_args import Argument, VersionChoice, static_pod, stock_image
from manifestctl.repository.wrappers.located import Located
from manifestctl.repository.wrappers.parts import ExtraArgsForm, GeneratedPod, Part, Tool

PROGRAMS = {
    "kube-apiserver-arg": "kube-apiserver",
    "kube-controller-manager-arg": "kube-controller-manager",
    "kube-controller-arg": "kube-controller-manager",
    "kube-scheduler-arg": "kube-scheduler",
    "kube-proxy-arg": "kube-proxy",
    "etcd-arg": "etcd",
}
# With a plus, a drop-in adds to the list of an earlier file.
KEY = re.compile(rf"""(?:{"|".join(PROGRAMS)})\+?["']?:""")


def rancher_parts(root: Located, versions: VersionChoice) -> Iterator[Part]:
    for key, written in root.mapping.items():
        program = PROGRAMS.get(key.removesuffix("+"))
        arguments = [_argument(item) for item in written.items or [written] if item.text] if program else []
        if program and any(not Located(argument.name).is_unknown for argument in arguments):
            # The version of etcd goes with that of the distribution.
            image = stock_image(program, Located() if program == "etcd" else versions.of(Located()))
            pod = static_pod(program, image, arguments, [])
            yield GeneratedPod(pod, written, ExtraArgsForm(key, tool=Tool.RANCHER))


def _argument(item: Located) -> Argument:
    """The dashes are optional. A plus or a minus after the name keeps the distribution's own value too."""
    name, has_value, value = item.text.removeprefix("--").partition("=")
    return Argument(name.rstrip("+-"), Located(value if has_value else "true", item.origin), item.origin)
