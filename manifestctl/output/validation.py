"""The result of `validate` as text and as JSON."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from manifestctl.checking.batch import Validation
from manifestctl.checking.file import FileReport
from manifestctl.checking.releases import unchecked_images
from manifestctl.findings import NOT_CHECKED, SEVERITIES, Finding, Json, fails, position
from manifestctl.output.findings import finding_json, finding_lines
from manifestctl.output.style import Style, plural
from manifestctl.secrets.gate import Gate

FAILING = "will not run as written"
OUTCOMES = ("accepted", FAILING, "shadowed", "ignored", "rejected", "checked in part", "not checked")
# This many files that are no pods suggest a repository, and not a node's directory.
MANY_OTHER_FILES = 3


def all_findings(validation: Validation, reports: Sequence[FileReport]) -> Sequence[Finding]:
    """Returns one file's findings for every release, once each.

    One that some releases lack names those that have it.
    """
    if len(reports) == 1:
        return reports[0].findings
    having: dict[Finding, list[str]] = {}
    for site, report in zip(validation.sites, reports, strict=True):
        for finding in report.findings:
            having.setdefault(finding, []).append(str(site.release))
    labelled = [
        finding
        if len(names) >= len(reports)
        else finding._replace(message=f"{finding.message} (on {', '.join(names)})")
        for finding, names in having.items()
    ]
    return sorted(labelled, key=position)


def by_importance(validation: Validation) -> list[tuple[str, Finding]]:
    """Returns each finding with its path, for a report that may be cut short.

    Within a severity, those of files that the change touches come first, and then those that keep a pod from running.
    Among equals the rules take turns, so that one slip in many files hides no other.
    """
    comparison, seen, ranked = validation.comparison, Counter[tuple[object, ...]](), []
    changed = {*(change.path for change in comparison.changes), *comparison.unread} if comparison else set()
    for reports in validation.files:
        for finding in all_findings(validation, reports):
            level, path = SEVERITIES.index(finding.severity), reports[0].path
            rank = level, path not in changed, not (finding.prevents_start or finding.rule == NOT_CHECKED)
            seen[rank, finding.rule] += 1
            ranked.append(((*rank, seen[rank, finding.rule]), finding.path or path, finding))
    return [(path, finding) for _, path, finding in sorted(ranked, key=lambda entry: entry[0])]


def text_lines(validation: Validation, style: Style) -> Iterator[str]:
    for reports in validation.files:
        for finding in all_findings(validation, reports):
            yield from finding_lines("<stdin>" if reports[0].path == "-" else reports[0].path, finding, style)
            yield ""
    yield from change_lines(validation, style)
    yield from (f"{style('note', 'cyan')}: {note}" for note in notes(validation))
    if has_summary(validation):
        yield style(summary(validation), "bold")


def change_lines(validation: Validation, style: Style) -> Iterator[str]:
    if validation.comparison:
        from manifestctl.output.comparison import comparison_lines

        yield from comparison_lines(validation.comparison, style)


def has_summary(validation: Validation) -> bool:
    return bool(validation.files) or not validation.troubles


def notes(validation: Validation) -> list[str]:
    said = [site.release_note for site in validation.sites if site.release_note]
    others = sum(any(finding.rule == "not-a-pod" for finding in reports[0].findings) for reports in validation.files)
    if validation.skipped is None and others >= MANY_OTHER_FILES:
        said.append(
            f"{others:,} files are no pods; in a repository, --discover checks what it recognises and skips the rest"
        )
    return said + unchecked_images(reports[0] for reports in validation.files)


def _outcome(report: FileReport) -> str:
    """The kubelet accepts many a file whose pod then fails."""
    if report.kind in ("template", "other") and report.verdict == "ignored":
        return "not checked"
    if report.verdict != "accepted" or not report.findings:
        return report.verdict
    return FAILING if fails(report.findings) else "checked in part" if report.is_unread else report.verdict


def summary(validation: Validation) -> str:
    verdicts = Counter(map(_outcome, validation.reports))
    severities = Counter(found.severity for reports in validation.files for found in all_findings(validation, reports))
    by_verdict = ", ".join(f"{verdicts[verdict]:,} {verdict}" for verdict in OUTCOMES if verdict in verdicts)
    by_severity = ", ".join(plural(severities[name], name) for name in SEVERITIES if name in severities)
    counts = f"{plural(len(validation.files), 'file')}: {by_verdict}; {by_severity or 'no findings'}"
    if not validation.files:
        counts = "Nothing to check"
    if validation.skipped:
        counts += f". {plural(validation.skipped, 'other file')} skipped"
    origin = validation.sites[0].release_origin
    return f"{counts}. Kubernetes {releases(validation)}{'' if origin == 'given' else f' ({origin})'}."


def releases(validation: Validation) -> str:
    return ", ".join(str(site.release) for site in validation.sites)


def json_lines(validation: Validation, style: Style) -> Iterator[str]:
    """Yields the JSON with one file a line, so that the whole answer is never in memory twice."""
    head: Json = {
        "version": 1,
        "kubernetesVersion": str(validation.release),
        "recorded": all(site.release.recorded for site in validation.sites),
        "notes": notes(validation),
        "errors": [str(trouble) for trouble in validation.troubles],
    }
    if validation.skipped is not None:
        head["skipped"] = validation.skipped
    if validation.comparison:
        from manifestctl.output.comparison import comparison_json

        head |= comparison_json(validation.comparison, style.gate)
    yield json.dumps(head).removesuffix("}") + ', "files": ['
    for count, reports in enumerate(validation.files, 1):
        yield json.dumps(_file_json(validation, reports, style.gate)) + ("," if count < len(validation.files) else "")
    yield "]}"


def _file_json(validation: Validation, reports: Sequence[FileReport], gate: Gate) -> Json:
    release, report = validation.worst(reports)
    return {
        "path": report.path,
        **({"kind": report.kind} if report.kind else {}),
        "verdict": report.verdict,
        "pod": report.pod,
        "fingerprint": report.fingerprint,
        "findings": [finding_json(finding, gate) for finding in report.findings],
        "kubernetesVersion": str(release),
        "releases": {str(site.release): each.verdict for site, each in zip(validation.sites, reports, strict=True)},
    }
