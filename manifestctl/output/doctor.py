"""The result of `doctor` as text and as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence

from manifestctl.commands.doctor.diagnosis import ALL_RELEASES, SEVERITIES, Diagnosis, Examination
from manifestctl.findings import Json
from manifestctl.output.findings import finding_json, finding_lines
from manifestctl.output.style import Style, plural
from manifestctl.secrets.gate import Gate

UPSTREAM = "kubernetes/kubernetes#{}"
# A longer one, such as a list of files, is given once.
LONG_FIX = 200


def text_lines(examination: Examination, style: Style) -> Iterator[str]:
    causes, first_fixes = examination.causes(), dict[str, str]()
    for diagnosis, effects in causes:
        rule, fix = diagnosis.finding.rule, diagnosis.finding.fix
        if len(fix) > LONG_FIX and first_fixes.get(rule, "").startswith(fix):
            diagnosis = diagnosis._replace(finding=diagnosis.finding._replace(fix=f"as for the first {rule} above"))
        first_fixes.setdefault(rule, "" if diagnosis.cleared else fix)
        yield from _diagnosis_lines(diagnosis, effects, style)
        yield ""
    yield from (f"{style('note', 'cyan')}: {style(note)}" for note in examination.notes)
    counts = Counter(diagnosis.finding.severity for diagnosis, _ in causes)
    found = ", ".join(plural(counts[severity], severity) for severity in SEVERITIES if severity in counts)
    yield style(f"{examination.scope}: {found or 'no known fault'}.", "bold")


def _diagnosis_lines(diagnosis: Diagnosis, effects: Sequence[Diagnosis], style: Style) -> Iterator[str]:
    finding, fault = diagnosis.finding, diagnosis.fault
    if not (fault or diagnosis.evidence or effects):
        yield from finding_lines(diagnosis.path, finding, style)
        return
    yield from finding_lines(diagnosis.path, finding._replace(effect="", fix=""), style)
    finding = style.gate.finding(finding)
    results = ["" if fault else finding.full_effect, *(one.as_effect or one.finding.message for one in effects)]
    facts = [
        *(("evidence", line) for line in diagnosis.evidence),
        ("repeats", f"{diagnosis.lines:,} lines" if diagnosis.lines > 1 else ""),
        ("cause", fault.cause if fault else ""),
        ("effects", "; ".join(dict.fromkeys(filter(None, results)))),
        ("releases", fault.releases if fault and fault.releases != ALL_RELEASES else ""),
        ("see", UPSTREAM.format(fault.issue) if fault and fault.issue else ""),
        ("fix", "" if diagnosis.cleared else finding.fix),
    ]
    yield from (f"  {f'{label}:':9} {style(text)}" for label, text in facts if text)


def examination_json(examination: Examination, gate: Gate) -> Json:
    findings = [_diagnosis_json(diagnosis, gate) for diagnosis in examination.diagnoses]
    return {"version": 1, "examined": examination.scope, "notes": list(examination.notes), "findings": findings}


def _diagnosis_json(diagnosis: Diagnosis, gate: Gate) -> Json:
    fault = diagnosis.fault
    return {
        **finding_json(diagnosis.finding, gate),
        "path": diagnosis.finding.path or diagnosis.path,
        "evidence": list(diagnosis.evidence),
        "count": diagnosis.lines,
        "cleared": diagnosis.cleared,
        "causedBy": diagnosis.caused_by.rule if diagnosis.caused_by else None,
        "cause": fault.cause if fault else None,
        "releases": fault.releases if fault else None,
        "upstream": UPSTREAM.format(fault.issue) if fault and fault.issue else None,
    }
