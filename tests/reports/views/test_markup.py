import re
from html.parser import HTMLParser

import pytest

from workbench.reports.views.markup import render_notebook, render_page

views = pytest.mark.parametrize("render", [render_page, render_notebook])


class Parsed(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


@views
def test_every_view_says_what_matters(render, report, result):
    made = report(
        result(op="gemm"),
        result("fail", cause="conjugate", message="error 1.3", again="run('id')"),
        result("unsupported", matrix="m.mtx", message="the matrix is singular"),
        notes=["eig ran in SciPy."],
    )
    text = Parsed(render(made)).text
    opening = [made.reason, "no GPU was used", "eig ran in SciPy.", "error 1.3", "conjugate", "run('id')"]
    places = [text.index(words) for words in [*opening, "the matrix is singular", "Provenance", "Some CPU"]]
    assert places == sorted(places)
    assert "pass 0.10" in text
    assert "fail 1/2" in text


@views
def test_an_empty_report(render, report):
    assert "Nothing was checked" in render(report())


@views
def test_users_text_stays_text(render, report, result):
    odd = '"><script>$x^$</script>{{ 1 }}'
    fields = dict.fromkeys(["op", "backend", "case", "dtype", "operand", "cause", "again", "matrix"], odd)
    markup = render(report(result("fail", message=odd + "\udcff\0", **fields), notes=[odd], backend=odd))
    parsed = Parsed(markup.encode().decode())
    assert "script" not in parsed.tags
    assert odd + "\ufffd" in parsed.text


@views
def test_findings_past_the_first_few_are_folded_not_lost(render, report, result):
    markup = render(report(*(result("fail", cause=f"cause{i}") for i in range(12))))
    assert markup.count('class="wb-finding ') == 12
    assert markup.index("cause0") < markup.index("more failing findings") < markup.index("cause11")


def test_the_page_stands_alone_and_holds_every_result(report, result):
    markup = render_page(report(*(result(case=f"case{i}.") for i in range(50)), result("fail", op="eig")))
    parsed = Parsed(markup)
    assert all(f"case{i}." in parsed.text for i in range(50))
    assert (parsed.tags.count("svg"), parsed.tags.count("details")) == (1, 4)
    links, ids = ({value.lstrip("#") for name, value in parsed.attributes if name == key} for key in ("href", "id"))
    assert len(links) == 2
    assert links <= ids
    assert all(value.startswith("#") for name, value in parsed.attributes if name.endswith(("href", "src")))
    assert not re.search(r"https?://|@import|url\((?!#)", markup)


def test_the_notebook_view_styles_only_itself(report, result):
    markup = report(result())._repr_html_()
    css = re.sub(r"(?s)/\*.*?\*/|\(.*?\)", "", re.search(r"(?s)<style>(.*)</style>", markup)[1])
    selectors = [part.strip() for rule in re.findall(r"([^{}]+)\{", css) for part in rule.split(",")]
    assert selectors
    assert all(selector.startswith(".wb-report") for selector in selectors)
    assert not {"html", "body", "svg"} & set(Parsed(markup).tags)
