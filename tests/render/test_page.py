import re

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

import tamis
from tamis.cli import main

MARKUP = "</script><img src=x onerror=alert(1)>{{7*7}} $x^$"


pytestmark = pytest.mark.usefixtures("in_temporary_directory")


def create_table(n=400, columns=3):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n, columns)).round(3)).add_prefix("c")
    frame.loc[0, "c0"] = 40
    return frame.assign(**{MARKUP: MARKUP})


def render_page(frame, *options):
    frame.to_csv("t.csv", index=False)
    assert main(["report", "t.csv", "-o", "t.html", *options]) == 0
    with open("t.html", encoding="utf-8") as file:
        return file.read()


@pytest.mark.parametrize(("columns", "width"), [(3, 1280), (3, 375), (300, 375)])
def test_it_works_offline_and_shows_markup_as_text(browser, tmp_path, columns, width):
    frame = create_table(columns=columns)
    render_page(frame[[MARKUP, *frame.columns[:-1]]])
    page, events = browser.new_page(viewport={"width": width, "height": 800}), []
    for name in "console", "pageerror", "dialog", "request":
        page.on(name, lambda event: events.append(getattr(event, "url", event)))
    page.goto(address := (tmp_path / "t.html").as_uri())
    page.locator("#map").scroll_into_view_if_needed()
    page.wait_for_timeout(200)
    page.locator("#Odd use").first.hover(force=True)
    assert page.inner_text("#tip").startswith("Odd row 0")
    assert MARKUP in page.inner_text("#tip")
    assert MARKUP in page.inner_text("#picks")
    assert MARKUP in page.inner_text("#findings")
    assert MARKUP in page.inner_text("#columns")
    if columns > 12:
        page.fill("#filter", "c299")
        assert page.locator(".card:visible h3").all_inner_texts() == ["c299"]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert events == [address]


def test_it_stays_under_five_megabytes():
    words = np.random.default_rng(0).choice(["<" * 70 + c for c in "abc"], (2500, 120))
    assert len(render_page(pd.DataFrame(words).add_prefix("c"), "-k", "100").encode()) < 5_000_000


@pytest.mark.parametrize("n", [1, 2, 7])
def test_a_tiny_table_gets_a_report(n):
    assert "Representative rows" in render_page(create_table(n, 1))


def test_images_are_drawn():
    html = render_page(load_digits(as_frame=True).frame[:300], "--image", "8x8")
    assert len(re.findall('<img class="picture"', html)) >= 24
    assert main(["report", "t.csv", "--image", "9x9"]) == 2


def test_a_series_is_plotted_with_its_incidents():
    values = np.sin(np.arange(3000) / 8) + np.random.default_rng(0).normal(0, 0.05, 3000)
    values[2000] = 9
    frame = pd.DataFrame({"at": pd.date_range("2024", periods=3000, freq="h"), MARKUP: values})
    assert "2024-03-24 08:00:00" in render_page(frame).partition('id="overview"')[0]
    assert 'id="series"' not in render_page(frame.sample(frac=1, random_state=0))


@pytest.mark.parametrize("source", [create_table(), np.random.default_rng(0).normal(size=(99, 1))])
@pytest.mark.parametrize("analyze", [tamis.summarize, tamis.cluster, tamis.outliers])
def test_results_show_in_a_notebook(analyze, source):
    result = analyze(source)
    assert result._repr_html_().count("<tr>") > len(result.to_pandas())
    assert "<img src=x" not in result._repr_html_()
    assert result.plot()._repr_png_().startswith(b"\x89PNG")


def test_groups_are_plotted_by_name():
    frame = create_table().assign(g=[f"{n % 5}{MARKUP}" for n in range(400)])
    figure = tamis.outliers(frame, group_by="g").plot()
    assert len(figure.axes[0].patches) == 5
    assert figure._repr_png_().startswith(b"\x89PNG")
