"""Selects the container that `set` works on, and holds the manifest while it is edited."""

from manifestctl.document.editing import DocumentEditor, Uneditable
from manifestctl.document.source import Refused
from manifestctl.errors import UsageError
from manifestctl.findings import FieldPath, Json
from manifestctl.kubelet.decode import Decoded
from manifestctl.kubelet.releases import Release
from manifestctl.kubelet.schema import pod_shape
from manifestctl.pod.command_line import read_command_line

DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


class TargetContainer:
    """The container being edited. `notes` collects what the user should know and cannot see in the diff."""

    def __init__(self, content: bytes, name: str | None, release: Release) -> None:
        self.editor, self._shape = _editor(content), pod_shape(release)
        self.notes: list[str] = []
        self._decoded: tuple[bytes | None, Json] = (None, {})
        self.field = self._named(name) if name else self._default()

    @property
    def pod(self) -> Json:
        """Returns the pod without defaults. An item of the wrong type is empty, so indexes are those of the file."""
        if self._decoded[0] is not self.editor.content:
            self._decoded = (self.editor.content, Decoded(self.editor.document.value, self._shape).pod)
        return self._decoded[1]

    @property
    def value(self) -> Json:
        return dict(self.all())[self.field]

    def all(self) -> list[tuple[FieldPath, Json]]:
        spec = self.pod.get("spec", {})
        groups = ("containers", "initContainers")
        return [(("spec", group, index), one) for group in groups for index, one in enumerate(spec.get(group, ()))]

    def _named(self, name: str) -> FieldPath:
        for field, container in self.all():
            if container.get("name") == name:
                return field
        raise UsageError(f"the pod has no container {name!r}", self._choices())

    def _default(self) -> FieldPath:
        """Picks the only container, or the one that kubectl would, or the one with a control-plane program."""
        containers = [(field, container) for field, container in self.all() if field[1] == "containers"]
        preferred = self.pod.get("metadata", {}).get("annotations", {}).get(DEFAULT_CONTAINER, "")
        for choices in (
            [field for field, _ in containers],
            [field for field, container in containers if container.get("name") == preferred],
            [field for field, container in containers if read_command_line(field, container)],
        ):
            if len(choices) == 1:
                return choices[0]
        raise UsageError(f"the pod has {len(containers)} containers", self._choices())

    def _choices(self) -> str:
        return f"choose one with --container: {', '.join(container.get('name', '?') for _, container in self.all())}"


def _editor(content: bytes) -> DocumentEditor:
    hint = "mend the file with manifestctl edit"
    try:
        editor = DocumentEditor(content)
    except Refused as refused:
        place = refused.finding.place
        raise Uneditable(f"{f'line {place.line}: ' if place else ''}{refused}", hint) from None
    if not isinstance(editor.get(("spec", "containers", 0)), dict):
        raise Uneditable("the file is not a Pod with a container", hint)
    return editor
