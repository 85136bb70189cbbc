"""`tamis demo`."""

import os
from importlib.util import find_spec
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any

from tamis.analyses.report.config import ReportConfig
from tamis.analyses.summarize.config import SummaryConfig
from tamis.cli.options import OutputPath, Verbatim
from tamis.cli.report import write_report
from tamis.cli.tables import run_summarize
from tamis.errors import InputError
from tamis.validation import check_count

_HEADER = (
    "cultivar,alcohol,malic_acid,ash,alkalinity,magnesium,phenols,flavanoids,"
    "nonflavanoids,proanthocyanins,colour,hue,od280/od315,proline"
)


def run_demo(
    *,
    seed: int = 0,
    report: str | None = None,
    output: OutputPath = None,
    verbatim: Verbatim = False,
) -> None:
    """Summarise a small real data set and write its report, to see what Tamis does.

    Parameters
    ----------
    seed
        The same seed gives the same result.
    report
        Where to write the report. By default it is a new file, tamis-demo.html.
    """
    from tamis.cli.console import create_message_console
    from tamis.render.terminal import print_message

    check_count("the seed", seed, minimum=0)
    messages, wines = create_message_console(), _load_wines()
    print_message(
        messages,
        "Chemical analyses of Italian wines from three cultivars (the UCI Wine data, as shipped "
        "with scikit-learn). Tamis picks a few, by their chemistry alone, and gives the share of "
        "all wines that each stands for.",
    )
    messages.print()
    run_summarize(SummaryConfig(wines, 6, random_state=seed), output=output, verbatim=verbatim)
    messages.print()
    names = (f"tamis-demo{f'-{n}' * (n > 1)}.html" for n in count(1))
    path = report or next(name for name in names if not os.path.lexists(name))
    write_report(ReportConfig(wines, k=6, random_state=seed), path, title="Italian wines")
    print_message(messages, "Now try a file of your own:")
    print_message(messages, "  tamis summarize your-file.csv -k 20", "bold")
    print_message(messages, "  tamis report your-file.csv -o report.html", "bold")


def _load_wines() -> Any:
    """Read scikit-learn's file without the second that importing scikit-learn takes."""
    from pyarrow import csv

    spec = find_spec("sklearn")
    path = (
        Path(spec.origin).parent / "datasets/data/wine_data.csv" if spec and spec.origin else None
    )
    if path is None or not path.is_file():
        raise InputError("the demo's data comes with scikit-learn; run 'pip install scikit-learn'")
    rows = [line.rpartition(",") for line in path.read_text().splitlines()[1:]]
    lines = [f"{'ABC'[int(cultivar)]},{chemistry}" for chemistry, _, cultivar in rows]
    return csv.read_csv(BytesIO("\n".join([_HEADER, *lines]).encode()))
