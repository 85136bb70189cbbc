"""The wide table: python -m benchmarks.wide [PATTERN]

A pattern chooses cells by their name and input. The worst ratio comes first.
"""

import re
import sys
from functools import partial

from benchmarks.timing import extra_memory, heading, line, timed
from benchmarks.wide import centres, commands, isolation

SMALL, ALLOWANCE = 100_000, 0.02  # below so many rows, we may be so many seconds behind


def measured(cell, function):
    X = cell.case.rows()
    result, seconds = timed(partial(function, X), timeout=1.5)
    return seconds, cell.loss(X, result) if cell.loss else 0.0


def compared(cell):
    """A row of the table. The peer is the fastest of equal quality or, failing that, the best."""
    first_run = partial(cell.ours, cell.case.rows())  # this also loads the loops
    memory = first_run() if cell.process else extra_memory(first_run)
    seconds, loss = measured(cell, cell.ours)
    peers = {name: measured(cell, function) for name, function in cell.peers.items()}
    equal = [name for name in peers if peers[name][1] <= loss + 0.01 * abs(loss) + cell.slack]
    peer = min(equal or peers, key=lambda name: peers[name][0 if equal else 1])
    theirs, their_loss = peers[peer]
    meets = seconds <= (theirs / 2 if cell.case.n >= SMALL else theirs + ALLOWANCE)
    quality = f"{abs(loss):.4g} / {abs(their_loss):.4g}" if cell.loss else ""
    ratio = f"{theirs / seconds:.1f}" if meets else f"**{theirs / seconds:.2f}**"
    fastest = min(peers, key=lambda name: peers[name][0])
    rougher = f"{fastest}: {peers[fastest][0] / seconds:.1f}, at {abs(peers[fastest][1]):.4g}"
    row = cell.name, cell.case, f"{seconds:.3f}", f"{memory:.0f}", peer, ratio, quality
    row += (rougher if fastest != peer else "",)
    print(*row, {n: f"{s:.3f} {q:.4g}" for n, (s, q) in peers.items()}, sep="  ", file=sys.stderr)
    return (meets, theirs / seconds), row


def main(pattern=""):
    cells = [*centres.cells(), *isolation.cells(), *commands.cells()]
    cells = [cell for cell in cells if re.search(pattern, f"{cell.name} {cell.case}")]
    cells.sort(
        key=lambda cell: repr((cell.case.n, cell.case.columns, cell.case.dtype, cell.case.data))
    )
    rows = sorted(map(compared, cells), key=lambda row: row[0])
    heading("Tamis", "Input", "Seconds", "MB", "Peer", "Ratio", "Ours / theirs", "Rougher peer")
    for _, row in rows:
        line(*row)


if __name__ == "__main__":
    main(*sys.argv[1:])
