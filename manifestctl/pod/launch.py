"""Finds the control-plane program that a container runs, and its version."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from manifestctl.findings import FieldPath, Json
from manifestctl.pod.words import Word, container_words, script_commands

PROGRAMS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "etcd")
LOG_RUNNERS = ("go-runner", "kube-log-runner")
WRAPPERS = (*LOG_RUNNERS, "exec", "env", "nice", "ionice", "chrt", "taskset", "tini", "dumb-init", "hyperkube")
# With one of these, etcd is another program with other flags.
SUBCOMMANDS = ("gateway", "grpc-proxy")
SHELLS = ("sh", "bash", "ash", "dash")


class Build(NamedTuple):
    """The version in an image's tag. `suffix` marks a vendor's build or a pre-release, such as `-eks-1-31-7`."""

    version: tuple[int, int]
    patch: int = 0
    suffix: str = ""


class Launch(NamedTuple):
    """How a container starts a program: `arguments` follow the program's name and `prelude` precedes it.

    `script` is the `sh -c` text that runs it, and `lost` are flags that the shell does not hand to it.
    `bad_start` stands where the program's name alone belongs.
    """

    program: str
    arguments: Sequence[Word]
    prelude: Sequence[Word] = ()
    script: Word | None = None
    lost: Sequence[Word] = ()
    bad_start: Word | None = None

    @property
    def is_hyperkube(self) -> bool:
        """Tells whether the program is hyperkube, which is very old or else OpenShift's, with flags of its own."""
        return any(base_name(word) == "hyperkube" for word in self.prelude)


class ProgramVersion(NamedTuple):
    """A control-plane program in a pod, and the field of the image that gives its version."""

    program: str
    version: tuple[int, int]
    field: FieldPath


def program_of(container: Json) -> str | None:
    command = container.get("command")
    if command and command[0] in PROGRAMS:
        return str(command[0])
    launch = find_launch((), container) if may_run_control_plane(container) else None
    return launch.program if launch else None


def may_run_control_plane(container: Json) -> bool:
    """Rules out most other pods cheaply, before any command line is parsed."""
    text = " ".join((container.get("image", ""), *container.get("command", ()), *container.get("args", ())))
    return "kube" in text or "etcd" in text


def find_launch(field: FieldPath, container: Json) -> Launch | None:
    words = container_words(field, container)
    if launch := _direct(words) or _in_script(words):
        return launch
    # Only the image's name is left to tell the program.
    program = image_name(container)
    first = words[0].text if words else "-"
    if program in PROGRAMS and not container.get("command"):
        return Launch(program, words) if first.startswith("-") else None
    if program in PROGRAMS and first.startswith(("-", f"{program} ")):
        return Launch(program, [word for word in words if word.text.partition(" ")[0] != program], bad_start=words[0])
    return None


@lru_cache(maxsize=256)
def build_of(program: str, image: str) -> Build | None:
    """Parses the image's tag. Returns None where it is absent, is no version, or may be that of something else."""
    repository = _repository(image)
    tag = image.partition("@")[0][len(repository) + 1 :]
    major, marks = ("3", ("etcd",)) if program == "etcd" else ("1", ("kube", "k8s"))
    numbers = tag.removeprefix("v").split(".", 2)
    if len(numbers) < 3 or numbers[0] != major or not any(mark in repository for mark in marks):
        return None
    suffix = numbers[2].lstrip("0123456789")
    minor, patch = numbers[1], numbers[2].removesuffix(suffix)
    if not all(number.isascii() and number.isdigit() and len(number) < 5 for number in (minor, patch)):
        return None
    # Kubernetes tags its etcd images 3.5.21-0, with a revision of the image alone.
    return Build((int(major), int(minor)), int(patch), "" if suffix[1:].isdigit() else suffix)


def image_name(container: Json) -> str:
    """Returns the last step of the image's repository, such as `haproxy`."""
    return _repository(container.get("image", "")).rpartition("/")[2]


def base_name(word: Word) -> str:
    return word.text.rpartition("/")[2]


def _repository(image: str) -> str:
    folder, slash, name = image.partition("@")[0].rpartition("/")
    return folder + slash + name.partition(":")[0]


def _direct(words: Sequence[Word], script: Word | None = None) -> Launch | None:
    """Finds a program that is run directly, or through wrappers that pass their remaining arguments on."""
    is_wrapped = False
    for index, word in enumerate(words):
        name = base_name(word)
        if index and base_name(words[index - 1]) == "hyperkube":
            name = "kube-" + name.removeprefix("kube-")
        is_log_file = index > 0 and words[index - 1].text.endswith("-log-file")
        is_setting = is_log_file or "=" in word.text or word.text.startswith("-") or word.text.isdigit()
        if is_setting and (is_wrapped or script):
            continue
        if name in PROGRAMS and not is_setting:
            arguments = words[index + 1 :]
            is_server = not arguments or arguments[0].text not in SUBCOMMANDS
            return Launch(name, arguments, words[:index], script) if is_server else None
        if name not in WRAPPERS:
            break
        is_wrapped = True
    return None


def _in_script(words: Sequence[Word]) -> Launch | None:
    for index, word in enumerate(words[:-1]):
        if word.text.startswith("-") and re.fullmatch(r"-[a-z]*c[a-z]*", word.text):
            is_shell = any(base_name(earlier) in SHELLS for earlier in words[:index])
            return _script_launch(words[index + 1], words[index + 2 :]) if is_shell else None
    return None


def _script_launch(script: Word, parameters: Sequence[Word]) -> Launch | None:
    commands = list(script_commands(script))
    launches = {index: launch for index, command in enumerate(commands) if (launch := _direct(command, script))}
    if not launches:
        return None
    # A script may ask for the version before it starts the server.
    index = max(launches, key=lambda index: len(launches[index].arguments))
    unused = () if re.search(r"\$\{?[@*0-9]", script.text) else parameters
    after = [
        command[0]
        for command in commands[index + 1 : index + 2]
        if all(word.known for word in launches[index].arguments)
    ]
    return launches[index]._replace(lost=[word for word in (*after, *unused) if word.text.startswith("--")])
