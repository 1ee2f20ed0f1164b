from concurrent.futures import ThreadPoolExecutor

import pytest

from judge_core import Store, UsageError
from judge_core.store.records import CriterionInfo
from judge_core.store.versions import Instrument, PinnedModel, Versions, find_version, saved_names
from tests.s3 import fake_bucket


def instrument(text, criterion="helpful", model="judge-a"):
    return Instrument(
        definition={"criteria": {criterion: text}},
        models={"a": PinnedModel(model=model, params={}, backend="chat")},
        hash=f"{text} {criterion} {model}",
        criteria=[CriterionInfo(name=criterion, scale="likert")],
    )


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "results")


@pytest.fixture
def s3_store():
    with fake_bucket() as bucket:
        yield Store(f"{bucket}/results")


def test_wording_raises_the_minor_number_and_criteria_or_models_the_major(store):
    versions = Versions(store, "quality")
    saves = [instrument("a"), instrument("b"), instrument("b", "safe"), instrument("b", "safe", "judge-b")]
    assert [versions.save(it).version.number for it in saves] == ["1.0", "1.1", "2.0", "3.0"]
    assert versions.save(instrument("c", "safe", "judge-b"), major=True).version.number == "4.0"


def test_saving_the_same_judge_again_adds_nothing(store):
    versions = Versions(store, "quality")
    assert [versions.save(instrument("a")).is_new for _ in range(2)] == [True, False]
    assert versions.numbers() == ["1.0"]


def test_ten_comes_after_nine(store):
    versions = Versions(store, "quality")
    for number in range(12):
        versions.promote(versions.save(instrument(number)).version)
    assert versions.get("latest").number == versions.production() == "1.11"
    assert find_version(store, "quality@1.10").definition != find_version(store, " quality @ v1.1").definition


def test_promoting_an_older_version_rolls_back_and_leaves_latest(store):
    versions = Versions(store, "quality")
    first, second = (versions.save(instrument(text)).version for text in "ab")
    assert [versions.promote(it) for it in (first, second, first, first)] == [None, "1.0", "1.1", "1.0"]
    assert (versions.get("production"), versions.get("latest")) == (first, second)
    assert len(versions.promotions()) == 3


def test_saves_that_race_each_keep_a_version_of_their_own(store):
    with ThreadPoolExecutor(6) as pool:
        saved = list(pool.map(lambda at: Versions(store, "quality").save(instrument(at)).version, range(6)))
    assert sorted(it.number for it in saved) == [f"1.{at}" for at in range(6)]
    assert [find_version(store, str(it)) for it in saved] == saved


def test_on_s3_the_loser_of_a_race_takes_the_next_number(s3_store, monkeypatch):
    mine, theirs = Versions(s3_store, "quality"), Versions(s3_store, "quality")
    create, rivals = mine._create, [instrument("theirs")]

    def overtaken(*args):
        if rivals:
            theirs.save(rivals.pop())
        return create(*args)

    monkeypatch.setattr(mine, "_create", overtaken)
    mine.promote(mine.save(instrument("mine")).version)
    assert find_version(s3_store, "quality@1.0").hash.startswith("theirs")
    assert find_version(s3_store, "quality@production").hash.startswith("mine")
    assert saved_names(s3_store) == ["quality"]


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("qualty@latest", "It has quality"),
        ("quality@production", "promote quality@1.0"),
        ("quality@2.0", "one of production, latest, 1.0"),
        ("quality@", "one of production, latest, 1.0"),
        ("../quality@1.0", "cannot name a saved judge"),
    ],
)
def test_a_wrong_reference_names_the_remedy(store, reference, message):
    Versions(store, "quality").save(instrument("a"))
    with pytest.raises(UsageError, match=message):
        find_version(store, reference)


def test_a_damaged_file_is_named_and_stray_ones_are_ignored(store):
    Versions(store, "quality").save(instrument("a"))
    folder = store.root / "judges" / "quality" / "versions"
    for stray in (folder / "1.0 copy.json", store.root / "judges" / ".DS_Store", store.root / "judges" / "README"):
        stray.write(b"x")
    assert saved_names(store) == ["quality"]
    (folder / "1.0.json").write(b"{")
    with pytest.raises(UsageError, match=r"1\.0\.json has been edited or damaged"):
        find_version(store, "quality")
