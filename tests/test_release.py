"""What each release promised still holds. tools/record_release.py wrote the records, which are never edited.

A later release may add names, optional arguments, flags, choices and case ids.
"""

import json
import lzma
import math

import pytest

import workbench as wb
from tools.record_release import LEVELS, PARTS, RELEASES, describe, fingerprints, planned_cases
from workbench.cli import main

# Some dozens of float32's rounding errors. Other random numbers move a fingerprint a thousand times as far.
FINGERPRINT_TOLERANCE = 1e-5


@pytest.fixture(params=sorted(RELEASES.iterdir()), ids=lambda folder: folder.name)
def release(request):
    return request.param


def unpacked(path):
    return lzma.decompress(path.read_bytes()).decode()


def broken_promises(released, current):
    for name, promises in released.items():
        if name not in current:
            yield f"{name} is gone"
            continue
        for key, old in promises.items():
            new = current[name].get(key)
            if not is_kept(key, old, new):
                yield f"{name}: {key} was {old}, and is {new}"


def is_kept(key, old, new):
    if key == "parameters":
        return new is not None and takes_the_same_calls(old, new)
    if key == "choices" and not old:  # anything was accepted
        return not new
    if key in ("choices", "caught as"):
        return set(old) <= set(new or ())
    return old == new


def takes_the_same_calls(old, new):
    def by_position(parameters):
        return [name for name, parameter in parameters.items() if "POSITIONAL" in parameter["kind"]]

    unchanged = all(new.get(name) == parameter for name, parameter in old.items())
    in_place = by_position(new)[: len(by_position(old))] == by_position(old)
    added_are_optional = all(
        "default" in new[name] or new[name]["kind"].startswith("VAR_") for name in new.keys() - old
    )
    return unchanged and in_place and added_are_optional


def assert_kept(release, part):
    released = json.loads((release / f"{part}.json").read_text())
    assert list(broken_promises(released, dict(PARTS[part]()))) == []


@pytest.mark.parametrize("part", [part for part in PARTS if part != "cuda_modules"])
def test_names_arguments_and_flags_are_kept(release, part):
    assert_kept(release, part)


def test_the_methods_of_cuda_modules_are_kept(release, emulator):
    assert_kept(release, "cuda_modules")


def test_case_ids_keep_their_levels(release):
    quick, full = (set(unpacked(release / f"{level}.txt.xz").splitlines()) for level in LEVELS)
    assert sorted(quick - planned_cases("quick").keys()) == []
    assert sorted(full - planned_cases("full").keys()) == []
    assert sorted((full - quick) & planned_cases("quick").keys()) == []


def test_case_ids_keep_their_arrays(release):
    for case_id, arrays in json.loads(unpacked(release / "arrays.json.xz")).items():
        assert fingerprints(case_id) == [pytest.approx(x, abs=FINGERPRINT_TOLERANCE) for x in arrays], case_id


def test_its_report_opens_whole(release, tmp_path):
    path = release / "report.json"
    saved, report = json.loads(path.read_text(encoding="utf-8")), wb.load_report(path)
    assert {result.status for result in report.results} == {"pass", "fail", "waived"}
    assert (report.status, report.partial, report.causes) == (saved["status"], saved["partial"], {"transpose"})
    assert (report.provenance, list(report.notes)) == (saved["provenance"], saved["notes"])
    for result, fields in zip(report.results, saved["results"], strict=True):
        for name, value in fields.items():
            loaded = getattr(result, name)
            assert math.isnan(loaded) if value == "NaN" else loaded == value, (result.case, name)
    for suffix in (".html", ".json", ".csv", ".xml", ".md"):
        report.save(tmp_path / f"again{suffix}")
        assert "a known fault" in (tmp_path / f"again{suffix}").read_text(encoding="utf-8")
    assert main(["compare", str(path), str(tmp_path / "again.json")]) == 0


@pytest.mark.parametrize(
    ("later", "kept"),
    [
        pytest.param(lambda a, b=1, *, c=2: 0, True, id="the same"),
        pytest.param(lambda a, b=1, d=0, *, e=0, c=2, **more: 0, True, id="optional ones added"),
        pytest.param(lambda x, b=1, *, c=2: 0, False, id="renamed"),
        pytest.param(lambda a, b=1: 0, False, id="removed"),
        pytest.param(lambda a, d=0, b=1, *, c=2: 0, False, id="moved"),
        pytest.param(lambda a, *, b=1, c=2: 0, False, id="another kind"),
        pytest.param(lambda a, b=1, *, c=3: 0, False, id="another default"),
        pytest.param(lambda a, b=1, *, c=2, d: 0, False, id="a required one added"),
        pytest.param(0, False, id="not callable"),
    ],
)
def test_only_a_compatible_signature_is_accepted(later, kept):
    broken = list(broken_promises({"f": describe(lambda a, b=1, *, c=2: 0)}, {"f": describe(later), "added": {}}))
    assert (not broken) == kept
