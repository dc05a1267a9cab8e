"""What the checks of a config file share: its value, and the program that reads it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from manifestctl.findings import FieldPath, Finding, dotted, start_failure
from manifestctl.kubelet.releases import NEWEST
from manifestctl.pod.command_line import TRUE, CommandLine
from manifestctl.rules.config_files.kinds import ConfigKind


class ConfigReader(NamedTuple):
    """The program of Kubernetes 1.`minor` that reads a file. `line` is None where its flags are not known.

    `is_stock` says that it is Kubernetes' own build, which has no further plugins.
    """

    program: str
    minor: int
    line: CommandLine | None = None
    is_stock: bool = False

    @property
    def label(self) -> str:
        return f"{self.program} 1.{self.minor}"

    @property
    def modelled_minor(self) -> int:
        return min(self.minor, NEWEST.minor)

    def items(self, flag: str) -> list[str] | None:
        """Returns the items of every use of a list flag, or None where they cannot be known."""
        if self.line is None or self.line.is_open_ended or not all(use.known for use in self.line.uses(flag)):
            return None
        return [item.strip() for use in self.line.uses(flag) for item in (use.value or "").split(",")]

    def has_gate(self, name: str, default: bool) -> bool | None:
        """Whether a feature gate is on. None where it is off unless flags that we cannot see turn it on."""
        items = self.items("feature-gates")
        if items is None:
            return default or None
        pairs = (item.removeprefix("kube:").partition("=") for item in items)
        return {key.strip(): value.strip() in TRUE for key, _, value in pairs}.get(name, default)


class ConfigValue(NamedTuple):
    """A config's parsed value, which is at `field` in its file.

    `plugin` is the admission plugin that it configures. With `is_in_use` false, a kubeconfig is only parsed.
    """

    kind: ConfigKind
    value: Any
    reader: ConfigReader
    field: FieldPath = ()
    is_in_use: bool = True

    def select(self, path: str) -> Iterator[tuple[FieldPath, Any]]:
        """Yields what is set at a path such as `jwt.*.issuer.url`, with its field."""
        return select(self.value, path, self.field)

    def get(self, path: str, default: Any = None) -> Any:
        return next((value for _, value in self.select(path)), default)

    def fatal(self, field: FieldPath, problem: str, fix: str = "", rule: str = "config-value") -> Finding:
        """Returns a fault at which the program exits. `problem` completes a sentence about the field."""
        message = f"{dotted(field) or 'the file'} {problem}"
        return start_failure(rule, message, field, fix, f"{self.reader.program} exits at start")

    def needs_gate(self, field: FieldPath, what: str, gate: str, default: bool = False) -> Iterator[Finding]:
        is_on = self.reader.has_gate(gate, default)
        problem = f"{what}, which {self.reader.label} takes only with the feature gate {gate}"
        finding = self.fatal(field, problem, f"add {gate}=true to --feature-gates", "config-flag")
        if is_on is None:
            yield finding.doubted("the gate is on")
        elif not is_on:
            yield finding


def select(value: Any, path: str, field: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Passes over values of another shape, and over null and empty text, which Go takes for unset."""
    step, _, rest = path.partition(".")
    if not step:
        if value is not None and value != "":
            yield field, value
    elif step == "*" and isinstance(value, list):
        for index, item in enumerate(value):
            yield from select(item, rest, (*field, index))
    elif isinstance(value, dict):
        yield from select(value.get(step), rest, (*field, step))
