"""Finds what in a baseline is not as kubeadm writes it by default, and so may be an edit older than our history."""

from collections.abc import Iterator

from manifestctl.commands.export.outline import Outline
from manifestctl.components.kubeadm import PODS, VOLUMES

MOST_NAMED = 12


def older_edits(base: Outline, edited: Outline, label: str) -> list[str]:
    """Returns a note if the baseline `label` differs from kubeadm's defaults in a way that `edited` still does."""
    standing = set(_differences(edited))
    found = [difference for difference in _differences(base) if difference in standing]
    if not found:
        return []
    more = f" and {len(found) - MOST_NAMED} more" if found[MOST_NAMED:] else ""
    return [
        f"{label} already differs from kubeadm's defaults in {', '.join(found[:MOST_NAMED])}{more}. Edits older than "
        "the history are not in these patches, and an upgrade drops them unless kubeadm's config has them; to export "
        "them, give kubeadm's own manifest with --base"
    ]


def _differences(base: Outline) -> Iterator[str]:
    stock = PODS[base.target]
    for name in {**base.flags, **stock.fixed_flags}:
        uses, value = base.flags.get(name, []), stock.fixed_flags.get(name)
        if not stock.writes_flag(name) or uses[1:] or (value and uses != [f"--{name}={value}"]):
            yield f"--{name}"
    spec = base.fields["spec"]
    yield from (f"the volume {name}" for name in spec.get("volumes", ()) if name not in VOLUMES)
    yield from (f"the container {name}" for name in spec["containers"] if name != base.target)
    container = spec["containers"][base.target]
    # kubeadm passes its own proxy settings on.
    variables = container["env"] if isinstance(container.get("env"), dict) else ()
    yield from (f"the variable {name}" for name in variables if not name.lower().endswith("_proxy"))
    if "limits" in container.get("resources", ()):
        yield "resources.limits"
