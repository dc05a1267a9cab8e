"""Finds the cluster and the user that a kubeconfig's current context chooses."""

from typing import NamedTuple

from manifestctl.findings import FieldPath, Json


class Entry(NamedTuple):
    """The settings of one context, cluster or user, and their field in the file."""

    field: FieldPath
    settings: Json


class CurrentContext(NamedTuple):
    """An entry is None where the file has none by the name that is asked for."""

    context: Entry | None
    cluster: Entry | None
    user: Entry | None


def current_context(config: Json, field: FieldPath = ()) -> CurrentContext:
    """`config` may have any shape. `field` is its own, where it is part of a larger file."""

    def named(kind: str, name: object) -> Entry | None:
        entries = config.get(f"{kind}s")
        for index, entry in enumerate(entries if isinstance(entries, list) else ()):
            if isinstance(entry, dict) and (entry.get("name") or "") == (name or ""):
                return Entry(
                    (*field, f"{kind}s", index, kind), entry[kind] if isinstance(entry.get(kind), dict) else {}
                )
        return None

    context = named("context", config.get("current-context"))
    chosen = context.settings if context else {}
    return CurrentContext(context, named("cluster", chosen.get("cluster")), named("user", chosen.get("user")))
