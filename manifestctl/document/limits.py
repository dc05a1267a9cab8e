"""Limits what a file may hold. Only the size is the kubelet's limit; the others bound our own work."""

from manifestctl.findings import Finding, Place, rejection

MAX_BYTES = 10 * 1024 * 1024
MAX_DEPTH = 100
MAX_VALUES = 2_000_000
MAX_ALIASED_VALUES = 200_000
MAX_ALIASED_CHARACTERS = 2 * MAX_BYTES


def too_large() -> Finding:
    return rejection(
        "too-large",
        "the file has 10 MiB or more, which the kubelet does not read",
        fix="if this is a log, an archive or a dump, move it out of the directory",
    )


def too_complex(what: str, place: Place) -> Finding:
    finding = rejection("too-complex", f"{what}, which is past manifestctl's limit", place=place)
    return finding._replace(effect="the file was not judged; the kubelet's own limits are higher")


def too_deep(place: Place) -> Finding:
    return too_complex(f"values are nested more than {MAX_DEPTH} deep", place)


def too_many(place: Place) -> Finding:
    return too_complex(f"the file holds more than {MAX_VALUES:,} keys and values", place)
