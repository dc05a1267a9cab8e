"""JUnit XML: a test case for each file, which fails as the exit code would."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from manifestctl.checking.batch import Validation
from manifestctl.findings import fails
from manifestctl.output.findings import finding_lines
from manifestctl.output.style import Style, safe
from manifestctl.output.validation import all_findings, releases


def junit_lines(validation: Validation, _style: Style) -> Iterator[str]:
    root = Element("testsuites", name="manifestctl")
    suite = SubElement(root, "testsuite", name=f"manifestctl (Kubernetes {releases(validation)})")
    for reports in validation.files:
        path, findings = reports[0].path, all_findings(validation, reports)
        case = SubElement(suite, "testcase", classname="manifestctl", name=safe(path), file=safe(path))
        text = "\n".join(line for finding in findings for line in finding_lines(path, finding, Style()))
        if first := next((finding for finding in findings if fails([finding], validation.strict)), None):
            SubElement(case, "failure", type=first.rule, message=safe(first.message)).text = text
        elif findings:
            SubElement(case, "system-out").text = text
    for trouble in validation.troubles:
        case = SubElement(suite, "testcase", classname="manifestctl", name=safe(str(trouble)))
        SubElement(case, "error", message=safe(str(trouble)))
    counts = {"tests": len(suite), "failures": len(suite.findall("*/failure")), "errors": len(validation.troubles)}
    for element in (root, suite):
        element.attrib |= {name: str(count) for name, count in counts.items()}
    indent(root)
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield tostring(root, "us-ascii", xml_declaration=False).decode()
