import math
import re

import matplotlib
import numpy as np
import pytest

from workbench.reports.views.plot import Scale, ratio_plot


@pytest.mark.parametrize("largest", [0.5, 10, 1e5, 1e300])
def test_results_fall_on_their_side_of_the_limit(largest):
    scale = Scale.covering([0, largest, math.nan, math.inf])
    assert scale.zero == scale.position(0) < scale.position(1e-300) < scale.position(0.9999) < 0
    assert 0 < scale.position(1) <= scale.position(1e308) < scale.highest < scale.non_finite
    assert scale.position(math.nan) == scale.position(math.inf) == scale.non_finite
    assert scale.position(0.02) == pytest.approx(math.log10(0.02), abs=0.11)
    assert scale.ticks()[0] == "1"


def test_forward_and_gradient_are_apart(result):
    svg = ratio_plot(
        [
            result(ratio=0),
            result("fail", check="gradient", ratio=math.nan),
            result("inconclusive", ratio=math.nan),
        ]
    )
    assert re.findall(r'id="(\w+-(?:fail|inconclusive))"', svg) == ["gradient-fail"]
    assert re.search(r'id="forward-pass"> <path d="M', svg)
    for label in ("Forward", "Gradient", "limit", "ratio ÷ limit (log scale)", "solve"):
        assert f">{label}</text>" in svg


def test_nothing_measured_means_no_plot(result):
    assert ratio_plot([result("unsupported"), result("inconclusive", ratio=math.nan)]) == ""


def test_the_plot_stays_small(result):
    ratios = 30 * 10 ** np.random.default_rng(0).uniform(-3, -0.5, 10_000)
    checks = ("forward", "gradient")
    results = [result(op=f"op{i % 23}", check=checks[i % 2], ratio=ratio) for i, ratio in enumerate(ratios)]
    assert len(ratio_plot(results)) < 150_000


def test_users_settings_neither_reach_the_plot_nor_change(result):
    plain = ratio_plot([result()])
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        assert ratio_plot([result()]) == plain
        assert matplotlib.rcParams["font.size"] == 30
    assert not re.search(r"(fill|stroke): #", plain), "a fixed colour would not follow the theme"
