import numpy as np
import pandas as pd
import pytest

import tamis
from tamis.cli import main

MARKUP = "</script><img src=x onerror=alert(1)>{{7*7}} $x^$"

pytestmark = pytest.mark.usefixtures("in_temporary_directory")


def create_tables(noise_count=1, row_count=1500):
    """The current table has a new label with other prices, and a relation of the opposite sign."""
    rng, tables = np.random.default_rng(0), []
    for sign in 1, -1:
        x, error, price = rng.normal(size=(3, row_count))
        labels = rng.choice(["a", "b"], row_count).astype(object)
        if sign < 0:
            labels[:150], price[:150] = MARKUP, price[:150] + 20
        columns = {MARKUP: labels, "price": price, f"x{MARKUP}": x, "y": sign * x + 0.2 * error}
        noise = pd.DataFrame(rng.normal(size=(row_count, noise_count))).add_prefix("c")
        tables.append(pd.DataFrame(columns).join(noise).round(3))
    return tables


@pytest.mark.parametrize(("noise_count", "width"), [(1, 1280), (1, 375), (60, 375)])
def test_the_page_works_offline_and_shows_markup_as_text(browser, tmp_path, noise_count, width):
    names = f"<img src=x onerror=alert(1)>{'a' * 60}.csv", "b.csv"
    for name, table in zip(names, create_tables(noise_count), strict=True):
        table.to_csv(name, index=False)
    assert main(["compare", *names, "-o", "t.html"]) == 0
    page, events = browser.new_page(viewport={"width": width, "height": 800}), []
    for name in "console", "pageerror", "dialog", "request":
        page.on(name, lambda event: events.append(getattr(event, "url", event)))
    page.goto(address := (tmp_path / "t.html").as_uri())
    page.click("summary")
    assert MARKUP in page.locator("#changed h3").all_inner_texts()
    assert MARKUP in page.locator("#changed svg title").all_text_contents()
    assert MARKUP in page.locator("#new td").all_inner_texts()
    assert MARKUP in page.inner_text("#relations h3")
    assert page.locator("#changed svg").count() == page.locator("#changed article").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert events == [address]
    assert (tmp_path / "t.html").stat().st_size < 5_000_000


def test_the_page_states_exact_figures_of_both_sides():
    reference = pd.DataFrame({"size": [1, 2, 3, 4, 10] * 40})
    html = tamis.compare(reference, pd.DataFrame({"size": [21, 22, 26, None] * 50})).to_html()
    for cells in ("missing", "0%", "25%"), ("median", 3, 22), ("mean", 4, 23), ("maximum", 10, 26):
        assert '<td>{}</td><td class="number">{}</td><td class="number">{}<'.format(*cells) in html


def test_the_result_shows_in_a_notebook():
    reference, current = create_tables()
    dates = pd.date_range("2024", periods=len(current), freq="h")
    result = tamis.compare(reference.assign(old=2.5), current.assign(new=dates, price="none known"))
    assert "New rows" in result._repr_html_()
    assert "<img src=x" not in result._repr_html_() + result.to_html()
    figure = result.plot()
    assert len(figure.axes) == sum(result.rows["has_drift"].to_pylist())
    assert figure._repr_png_().startswith(b"\x89PNG")
