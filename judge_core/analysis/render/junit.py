"""The gate's checks as JUnit XML, which CI systems show as tests."""

from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

from judge_core.analysis.document import Check, Document
from judge_core.analysis.render import display
from judge_core.analysis.render.terminal import terminal_documents
from judge_core.store.records import Run

OUTCOMES = {"fail": "failure", "undecided": "error"}


def junit(documents: Sequence[Document], run: Run) -> bytes:
    """A test per check, and one for the verdict, which may rest on checks that these documents do not hold."""
    lead = display.deciding(documents)
    checks = [Check("gate", lead.verdict or "pass", lead.headline), *display.checks_of(documents)]
    verdicts = Counter(check.verdict for check in checks)
    seconds = (run.finished_at - run.started_at).total_seconds() if run.finished_at else 0
    counts = {"tests": len(checks), "failures": verdicts["fail"], "errors": verdicts["undecided"], "time": seconds}
    root = ElementTree.Element("testsuites", _attributes(name="nightjudge", **counts))
    started = f"{run.started_at:%Y-%m-%dT%H:%M:%S}"
    suite = ElementTree.SubElement(root, "testsuite", _attributes(name=run.suite, timestamp=started, **counts))
    properties = ElementTree.SubElement(suite, "properties")
    ElementTree.SubElement(properties, "property", name="run_id", value=run.run_id)
    for check in checks:
        test = ElementTree.SubElement(suite, "testcase", _attributes(classname=run.suite, name=check.name))
        if outcome := OUTCOMES.get(check.verdict):
            result = ElementTree.SubElement(test, outcome, _attributes(type=check.verdict, message=check.message))
        else:
            result = ElementTree.SubElement(test, "system-out")
        result.text = display.one_line(check.message)
    ElementTree.SubElement(suite, "system-out").text = terminal_documents(documents, terminal=False)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _attributes(**values: object) -> dict[str, str]:
    return {name: display.one_line(str(value)) for name, value in values.items()}
