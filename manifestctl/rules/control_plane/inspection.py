"""Holds a command line with its pod and its table of flags, for the rules of this package."""

from collections.abc import Iterable, Mapping
from copy import copy
from functools import cached_property

from manifestctl.components.etcd import Etcd
from manifestctl.components.programs import component_of
from manifestctl.components.table import PRE_RELEASES, table_for, version_text
from manifestctl.findings import Certainty, FieldPath, Finding, Json, start_failure
from manifestctl.kubelet.releases import Release
from manifestctl.pod.command_line import CommandLine
from manifestctl.pod.launch import Build
from manifestctl.rules.host import FileKind
from manifestctl.rules.subject import Subject

# With one of these, the program takes its settings from a file, and its flags tell little or nothing.
CONFIG_FILES = {"etcd": "config-file", "kube-proxy": "config"}
OPENSHIFT_CONFIG = "openshift-config"
ADDING = ("list", "repeated", "gates", "component-gates")


class Inspection:
    """One command line, with what earlier rules have found out about it. No rule changes it.

    `faulty` are the flags and words that have a finding already, so that one slip is reported once. `configs` has the
    value of each config file that was read and has no error, by its flag.
    """

    def __init__(self, subject: Subject, line: CommandLine) -> None:
        self.is_upgraded = False
        if subject.upgrade_to and line.program != "etcd":
            line, self.is_upgraded = _upgraded(line, subject.upgrade_to), True
        self.subject, self.line, self.program = subject, line, line.program
        self.table = table_for(line.program, line.build)
        self.faulty: frozenset[str] = frozenset()
        self.component = component_of(subject.pod, line, subject.host.read)
        self.listeners = self.component.listeners
        self.configs: Mapping[str, Json] = {}
        self.sees_files = subject.host.status("/").kind is not FileKind.UNKNOWN
        self.config_flag = next(filter(line.flag, (OPENSHIFT_CONFIG, CONFIG_FILES.get(line.program, ""))), None)

    def with_variables(self) -> "Inspection":
        """Returns the inspection in which each of etcd's variables counts as its flag."""
        if not isinstance(self.component, Etcd) or self.component.line_with_variables is self.line:
            return self
        return Inspection(self.subject, self.component.line_with_variables).with_faulty(self.faulty)

    def with_faulty(self, faulty: Iterable[str]) -> "Inspection":
        other = copy(self)
        other.faulty = frozenset(faulty)
        return other

    def with_configs(self, configs: Mapping[str, Json]) -> "Inspection":
        other = copy(self)
        other.configs = configs
        return other

    @cached_property
    def item_count(self) -> int:
        """The number of flags, with each item of a list counted as one."""
        return sum(1 + (flag.value or "").count(",") for flag in self.line.flags)

    @property
    def label(self) -> str:
        """Names the program, with its version as far as it is known."""
        version = self.table.version[:2] if self.is_upgraded else self.table.version
        return f"{self.program} {version_text(version)}".rstrip()

    @property
    def is_whole(self) -> bool:
        """Whether a flag that is not in `with_variables` is surely not set."""
        return not (self.config_flag or self.component.has_unseen_settings)

    @property
    def is_garbled(self) -> bool:
        """Whether a faulty flag may hide a value that other flags or the probes depend on."""
        return bool(self.faulty - {"feature-gates", "runtime-config", "controllers"})

    def adds_up(self, name: str) -> bool:
        """Whether each use of the flag counts, rather than the last."""
        return self.table.kind(name).partition(" ")[0] in ADDING

    def fatal(self, rule: str, message: str, field: FieldPath, fix: str = "", *, is_sure: bool = True) -> Finding:
        """Makes the finding for a fault at which the program exits. It is a warning unless `is_sure`."""
        finding = start_failure(rule, message, field, fix, f"{self.program} exits at start")
        return finding if is_sure else finding.doubted("this build differs", Certainty.UNKNOWN_BUILD)

    def refused(self, rule: str, message: str, field: FieldPath, fix: str = "") -> Finding:
        """Makes a fatal finding, which is a warning where we have no table for the program's release."""
        return self.fatal(rule, message, field, fix, is_sure=self.table.is_exact)


def _upgraded(line: CommandLine, release: Release) -> CommandLine:
    """Returns the same command line for another release's program. A vendor's build stays a vendor's."""
    suffix = "-hyperkube" if line.launch.is_hyperkube else ""
    if line.build and not line.build.suffix.startswith(PRE_RELEASES):
        suffix = line.build.suffix or suffix
    upgraded = copy(line)
    upgraded.build = Build((1, release.minor), 0, suffix)
    return upgraded
