"""A report as HTML: a page that stands alone, and a fragment for notebooks."""

import functools
from typing import TYPE_CHECKING, Any

from workbench.reports import wording
from workbench.reports.findings import gather
from workbench.reports.grid import grids, grouped, of_one_case, tally
from workbench.reports.plot import ratio_plot

if TYPE_CHECKING:
    import jinja2

    from workbench.reports.report import Report


def render_page(report: "Report") -> str:
    by_op = grouped(report.results, lambda result: result.op)
    return _render("page.html.j2", report, plot=ratio_plot(report.results), by_op=by_op)


def render_notebook(report: "Report") -> str:
    return _render("notebook.html.j2", report)


def _render(template: str, report: "Report", **extra: Any) -> str:
    results = report.results
    values = {"report": report, "findings": gather(results), "grids": grids(results), **extra}
    values["one_case"] = of_one_case(results)
    return wording.printable(_environment().get_template(template).render(values))


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("workbench.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=wording.counted,
        number=wording.number,
        outcome=wording.outcome,
        subject=wording.subject,
        tally=tally,
        thousands="{:,}".format,
    )
    return environment
