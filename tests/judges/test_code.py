import pytest

from judge_core import UsageError, judge
from judge_core.fingerprint import fingerprint

SOURCE = """
import re
BANNED, LIMIT, PATTERN, _seen = ["rude"], 10, re.compile("a+"), []

def helper(text):
    return len(text) < LIMIT

class Check:
    strict = True

    def __call__(self, case, margin=1):
        _seen.append(case)
        return helper(case) and PATTERN.match(case) and not any(word in case for word in BANNED)

def unrelated():
    return 7
"""


def defined(source):
    """As at a prompt, where there is no file to read the source from."""
    exec(source, names := {"__name__": "typed"})
    return names["Check"]


@pytest.mark.parametrize(
    ("old", "new"),
    [('"rude"', '"curt"'), ("10", "11"), ("a+", "b+"), ("<", ">"), ("True", "False"), ("=1", "=2"), ("any", "all")],
)
def test_whatever_changes_a_judges_behaviour_changes_its_fingerprint(old, new):
    assert fingerprint(defined(SOURCE)) != fingerprint(defined(SOURCE.replace(old, new)))


def test_state_and_unrelated_code_do_not():
    used = defined(SOURCE)
    used()("aa")
    assert fingerprint(used) == fingerprint(defined(SOURCE.replace("7", "8")))


def test_a_class_that_cannot_be_made_is_the_users_fault():
    class Needy:
        def __init__(self):
            raise KeyError("TOKEN")

    with pytest.raises(UsageError, match="TOKEN"):
        judge({"kind": "code", "python": Needy}, output="A")


def test_a_dry_run_calls_no_code_judge(project):
    (project.folder / "checks.py").write_text("def check(case): open('called', 'w').close()")
    assert (
        project.cli("run", project.write(judges={"c": {"kind": "code", "python": "checks.py:check"}}), "--dry-run").code
        == 0
    )
    assert not (project.folder / "called").exists()
