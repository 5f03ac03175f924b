"""How long a changed control takes to redraw a panel in a browser: python -m tests.widgets.redraw_times

A benchmark, not a test. The changes are made twice, and the second round, with its kernels compiled, is timed.
"""

import statistics
import tempfile
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

from tests.widgets.jupyterlab import OFFLINE, Lab, find_browser, serving
from workbench.verification.provenance import hardware

OPERATIONS = ["cholesky", "eig", "gemm", "inv", "lu_factor", "solve"]
EACH = [("operation", name) for name in OPERATIONS]
CHANGES = {
    "accuracy": [*EACH, ("dtype", "complex128"), *EACH, ("dtype", "float32")],
    "gradient": [
        *[*EACH, ("dtype", "complex128"), *EACH],
        *[("fault", "dropped conjugate"), *EACH, ("fault", "none"), ("dtype", "float32")],
    ],
}
# Seconds until the new plot is in the page, and until the run has ended, cause and all.
STOPWATCH = """(menu, choice) => new Promise(resolve => {
    const panel = menu.closest('.wb-panel'), before = panel.querySelector('svg.wb-plot'), start = performance.now();
    let drawn = null;
    const look = () => {
        const now = (performance.now() - start) / 1000;
        if (drawn === null && panel.querySelector('svg.wb-plot') !== before) drawn = now;
        drawn !== null && panel.innerText.includes('Run again') ? resolve([drawn, now]) : setTimeout(look, 15);
    };
    menu.selectedIndex = [...menu.options].findIndex(option => option.dataset.value === encodeURIComponent(choice));
    menu.dispatchEvent(new Event('change', {bubbles: true}));
    look();
})"""


def main():
    print(hardware())
    with tempfile.TemporaryDirectory() as name, serving(Path(name)) as address, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=find_browser(), args=OFFLINE)
        lab = Lab(browser.new_page(viewport={"width": 1440, "height": 1200}), address)
        for panel, changes in CHANGES.items():
            cell = nbformat.v4.new_code_cell(f"import workbench as wb\nwb.widgets.{panel}(size=32)")
            kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
            nbformat.write(
                nbformat.v4.new_notebook(cells=[cell], metadata=kernel), f"{name}/notebooks/{panel}-32.ipynb"
            )
            with lab.notebook(f"{panel}-32"):
                lab.run()
                lab.page.locator("svg.wb-plot").wait_for()
                menus = lab.page.locator(".wb-panel")
                times = [menus.get_by_label(menu).evaluate(STOPWATCH, choice) for menu, choice in 2 * changes]
            drawn, ended = zip(*times[len(changes) :], strict=True)
            print(
                f"{panel}, n = 32, {len(changes)} changes: drawn in {statistics.median(drawn):.2f} s (median), "
                f"{max(drawn):.2f} s at most; finished in {max(ended):.2f} s at most"
            )
            print("   ", *(f"{choice} {seconds:.2f}" for (_, choice), seconds in zip(changes, drawn, strict=True)))


if __name__ == "__main__":
    main()
