from html.parser import HTMLParser

import pytest

from dmgpy import InputError, Model, chain, covariance, gibbs, learning
from dmgpy.mixed.analysis import assess, effects, predict
from dmgpy.report.page import make_report
from tests.mixed.analysis import cases

NAMES = {"a1": "<b>", "a2": "$x$", "a3": "=1+1", "b1": "<script>", "b2": "{{7*7}}"}
FRAME = cases.table("mediation", 120)[list(NAMES)].rename(columns=NAMES)
GRAPH = "\n".join(f'"<u>" -> "{name}"' for name in list(NAMES.values())[:4]) + '\n"{{7*7}}" -> "<u>"'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = set(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links |= {value for key, value in attributes if key.endswith(("href", "src"))}

    def handle_data(self, data):
        self.texts.append(data.strip())


def check(report):
    page = Page(report.html)
    assert not page.tags & {"b", "u", "i", "script"}
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert {"<b>", "$x$", "=1+1"} <= set(page.texts)
    assert not {"nan", "None", "inf"} & set(page.texts)
    assert all(svg in report.html for svg in report.figures.values())
    return page.texts


def test_a_posteriors_page_and_tables():
    posterior = gibbs(Model(GRAPH), FRAME, 200, chains=2, seed=3, jobs=1)
    report = make_report(posterior, title="<i>", level=0.9)
    assert {"<i>", "Bayesian RMSEA", "95%", "Where the prior matters most", "{{7*7}} on <b>"} <= set(check(report))
    assert list(report.figures) == ["diagram", "residuals", "intervals", "traces"]
    row = posterior.summary().loc["<u> -> $x$"]
    assert f"&lt;u&gt; -&gt; $x$ {row['standardized']:.2f}<" in report.figures["diagram"]
    assert f"&lt;u&gt; -&gt; $x$ {row['mean']:.2f}<" in make_report(posterior, raw=True).figures["diagram"]
    for result in (assess(posterior), effects(posterior), predict(posterior)):
        tags = Page(result._repr_html_()).tags
        assert "table" in tags
        assert not tags & {"b", "u", "script"}
    assert Page(report._repr_html_()).tags == {"iframe"}


def test_what_the_data_cannot_determine_has_no_figure():
    posterior = gibbs(Model('F -> "<b>"\nF -> "$x$"\nvariables "=1+1"'), FRAME, 100, seed=1, jobs=1)
    texts = check(make_report(posterior))
    assert "?" in texts
    assert "unidentified" in texts


def test_one_draw_still_gives_a_page():
    assert "Not shown: fit cannot be judged" in make_report(gibbs(Model(GRAPH), FRAME, 1, seed=1, jobs=1)).html


def test_the_other_kinds_of_result():
    assert "Deviance" in check(make_report(covariance.fit('"<b>" <-> "$x$"', FRAME, seed=1, jobs=1)))
    for sample in (True, False):
        fit = chain.fit(FRAME, ["<b>"], ["$x$", "=1+1", "<script>"], draws=sample, seed=1, jobs=1)
        assert "Partial correlations" in " ".join(check(make_report(fit)))
    assert "Chosen" in check(make_report(learning.learn(FRAME, "homogeneous", seed=1, jobs=1)))
    with pytest.raises(InputError, match="no report for a DataFrame"):
        make_report(FRAME)
