from collections import Counter

import pytest

from tools.mutants import sweep
from tools.mutants.__main__ import summary
from tools.mutants.rules import RULES, all_mutants, draw, mutants_of
from tools.mutants.sweep import Fate, Sweep
from workbench.core.resources import KERNELS, folder_digest
from workbench.operations import catalogue

SOURCES = KERNELS / "cuda"
SAMPLE = """
template <class T, int N = 2 + 1>
__global__ void kernel(Batch<T> a, int n) {
    __shared__ T tile[N][N];  // not here: conj(x[i] - 1) < n
#pragma unroll
    for (int i = 0; i < n; ++i) tile[i][0] = -conj(a(i, n - 1));
    team.sync();
}
"""


def test_the_rules_change_code_and_leave_comments_templates_and_declarations(tmp_path):
    (path := tmp_path / "sample.cu").write_text(SAMPLE)
    assert [(mutant.kind, mutant.line, mutant.old, mutant.new) for mutant in mutants_of(path)] == [
        ("bound", 6, "<", "<="),
        ("bound", 6, "<", "+ 1 <"),
        ("index", 6, "i", "0"),
        ("index", 6, "i][0", "0][i"),
        ("sign", 6, "-", ""),
        ("omission", 6, "conj", ""),
        ("index", 6, "i, n - 1", "n - 1, i"),
        ("index", 6, "- 1", ""),
        ("sign", 6, "-", "+"),
        ("omission", 7, "team.sync()", ""),
    ]


def test_a_seed_draws_the_same_distinct_mutants_in_equal_shares():
    drawn = draw(SOURCES, 0, 64)
    assert drawn == draw(SOURCES, 0, 80)[:64] != draw(SOURCES, 1, 64)
    assert len(set(drawn)) == 64
    assert Counter(mutant.kind for mutant in drawn) == dict.fromkeys(RULES, 16)


def test_every_mutant_changes_its_own_place_and_keeps_the_brackets_paired():
    texts = {path.name: path.read_text(encoding="utf-8") for path in SOURCES.iterdir()}
    for mutant in all_mutants(SOURCES):
        assert texts[mutant.file].startswith(mutant.old, mutant.start)
        assert mutant.old != mutant.new
        assert mutant.line in mutant.function
        for opening, closing in ("()", "[]"):
            assert len({text.count(opening) - text.count(closing) for text in (mutant.old, mutant.new)}) == 1


@pytest.fixture(scope="module")
def on_eye():
    return Sweep(SOURCES, [catalogue.find("eye")])


def find(change):
    (mutant,) = [mutant for mutant in all_mutants(SOURCES) if change in mutant.changed_line(SOURCES)]
    return mutant


@pytest.mark.parametrize(
    ("change", "fate"),
    [
        ("blockDim.x] = values[«k → 0»]", Fate.KILLED),
        ("size() «<= → <» 0xffffffffll", Fate.IDENTICAL),
        ("i «< → <=» rows && j < columns ? a", Fate.UNREACHED),
    ],
)
def test_a_mutant_meets_its_fate_in_a_copy(emulator, on_eye, change, fate):
    before = folder_digest(SOURCES)
    assert on_eye.outcome(find(change)).fate == fate
    assert folder_digest(SOURCES) == before


def test_a_mutant_that_does_not_compile_is_not_a_kill(emulator, on_eye):
    assert on_eye.outcome(find("blockDim.x] = values[«k → 0»]")._replace(new="nothing")).fate == Fate.INVALID


def test_a_mutant_that_hangs_is_killed(emulator, on_eye, monkeypatch):
    monkeypatch.setattr(sweep, "HANG_SECONDS", 1)
    spinning = find("blockDim.x] = values[«k → 0»]")._replace(new="([] { for (volatile int i = 0; !i;); return 0; }())")
    outcome = on_eye.outcome(spinning)
    assert outcome.fate == Fate.KILLED
    assert "SIGXCPU" in outcome.evidence


def test_only_a_mutant_that_is_shown_to_change_nothing_is_left_out_of_the_figure():
    lines = summary(Counter({**dict.fromkeys(Fate, 1), Fate.KILLED: 6})).splitlines()
    assert ["6 of the 10" in lines[-2], "6 of the 11" in lines[-1]] == [True, True]
