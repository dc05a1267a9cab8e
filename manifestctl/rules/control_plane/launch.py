"""Which control-plane program a container runs, and which build of it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from manifestctl.findings import FieldPath, Json
from manifestctl.rules.control_plane.words import Word, container_words, script_commands

PROGRAMS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "etcd")
LOG_RUNNERS = ("go-runner", "kube-log-runner")
WRAPPERS = (*LOG_RUNNERS, "exec", "env", "nice", "ionice", "chrt", "taskset", "tini", "dumb-init", "hyperkube")
SHELLS = ("sh", "bash", "ash", "dash")


class Build(NamedTuple):
    """What an image's tag says. `suffix` marks a vendor's build or a pre-release, such as `-eks-1-31-7`."""

    version: tuple[int, int]
    patch: int = 0
    suffix: str = ""


class Launch(NamedTuple):
    """`arguments` follow the program's name and `prelude` precedes it. `script` is the `sh -c` text that runs it."""

    program: str
    arguments: Sequence[Word]
    prelude: Sequence[Word] = ()
    script: Word | None = None


def may_run_control_plane(container: Json) -> bool:
    """A cheap test that spares other pods the rest."""
    text = " ".join((container.get("image", ""), *container.get("command", ()), *container.get("args", ())))
    return "kube" in text or "etcd" in text


def find_launch(field: FieldPath, container: Json) -> Launch | None:
    words = container_words(field, container)
    if launch := _direct(words) or _in_script(words):
        return launch
    if "command" not in container and (not words or words[0].text.startswith("-")):
        # The image's entry point gets the arguments, so only its name tells the program.
        name = _repository(container.get("image", "")).rpartition("/")[2]
        if name in PROGRAMS:
            return Launch(name, words)
    return None


def build_of(program: str, image: str) -> Build | None:
    """None where the tag is absent, is no version, or may be the version of something else."""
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


def base_name(word: Word) -> str:
    return word.text.rpartition("/")[2]


def _repository(image: str) -> str:
    folder, slash, name = image.partition("@")[0].rpartition("/")
    return folder + slash + name.partition(":")[0]


def _direct(words: Sequence[Word], script: Word | None = None) -> Launch | None:
    """The program itself, or behind wrappers that pass their remaining arguments on."""
    is_wrapped = False
    for index, word in enumerate(words):
        name = base_name(word)
        if index and base_name(words[index - 1]) == "hyperkube":
            name = "kube-" + name.removeprefix("kube-")
        is_setting = "=" in word.text or word.text.startswith("-") or word.text.isdigit()
        if name in PROGRAMS and not is_setting:
            return Launch(name, words[index + 1 :], words[:index], script)
        is_option_value = index > 0 and words[index - 1].text.endswith("-log-file")
        if name in WRAPPERS:
            is_wrapped = True
        elif not ((is_setting or is_option_value) and (is_wrapped or script)):
            break
    return None


def _in_script(words: Sequence[Word]) -> Launch | None:
    for index, word in enumerate(words[:-1]):
        if word.text.startswith("-") and re.fullmatch(r"-[a-z]*c[a-z]*", word.text):
            if not any(base_name(earlier) in SHELLS for earlier in words[:index]):
                return None
            script = words[index + 1]
            launches = [launch for command in script_commands(script) if (launch := _direct(command, script))]
            # A script may ask for the version before it starts the server.
            return max(launches, key=lambda launch: len(launch.arguments), default=None)
    return None
