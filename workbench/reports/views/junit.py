"""A report as JUnit XML. It holds a failure or an error exactly when the report does not pass."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from workbench.reports.data import ReportData
from workbench.reports.grid import grouped
from workbench.reports.result import Result
from workbench.reports.status import unsettled
from workbench.reports.wording import measurement, one_line, printable, subject


def render(report: ReportData) -> str:
    root = Element("testsuites", name="linalg-workbench")
    _add_verdict(root, report)
    blocking = {id(result) for result in unsettled(report.results)}
    for (backend, op), results in grouped(report.results, lambda result: (result.backend, result.op)).items():
        suite = SubElement(root, "testsuite", name=one_line(f"{backend}.{op}"))
        for result in results:
            _add_result(suite, result, id(result) in blocking)
    for group in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            group.set(count, str(sum(1 for _ in group.iter(tag))))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _add_verdict(root: Element, report: ReportData) -> None:
    """Adds a test for the run as a whole: one that was interrupted, or checked nothing, has no result that fails."""
    suite = SubElement(root, "testsuite", name="report")
    properties = SubElement(suite, "properties")
    for label, text in report.provenance.items():
        SubElement(properties, "property", name=one_line(label), value=one_line(text))
    case = SubElement(suite, "testcase", classname="report", name="is complete and conclusive")
    if report.partial or report.status == "inconclusive":
        SubElement(case, "error", type="inconclusive", message=one_line(report.reason))
    SubElement(case, "system-out").text = printable("\n".join([report.reason, *report.notes]))


def _add_result(suite: Element, result: Result, blocks: bool) -> None:
    name = one_line(f"{subject(result)} [{result.case}]")
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=name)
    if result.status == "pass":
        return
    message = result.message or measurement(result)
    if result.status != "fail" and not blocks:
        SubElement(case, "skipped", message=one_line(f"{result.status}: {result.waiver or message}"))
        return
    tag, kind = ("error", "inconclusive") if blocks else ("failure", result.cause or "unknown")
    details = {"cause": result.cause, "evidence": result.evidence, "smallest": result.smallest, "again": result.again}
    lines = [message, *(f"{label}: {text}" for label, text in details.items() if text)]
    SubElement(case, tag, type=one_line(kind), message=one_line(message)).text = printable("\n".join(lines))
