"""Picks for each kind of message in Debian's own logs: python -m benchmarks.logs"""

from collections import Counter
from pathlib import Path

import pyarrow as pa

import tamis
from tamis.features.text.embedding import load_text_model

MIN_SHARE = 0.01  # of the lines, for a kind to be common


def get_dpkg_kind(words):
    return " ".join(words[2 : 4 if words[2] in ("status", "startup") else 3])


# Each log, and the function that names the kind of a line from its words.
LOGS = {
    "/var/log/dpkg.log": get_dpkg_kind,
    "/var/log/alternatives.log": lambda words: words[3],
    "/var/log/apt/term.log": lambda words: words[0],
    "/var/log/apt/history.log": lambda words: words[0],
}


def main():
    print("| Log | Common kinds | Input | k | Picks | Kinds with one pick | Kinds with none |")
    print("|---|--:|---|--:|--:|--:|--:|")
    for path, get_kind in LOGS.items():
        lines = [line for line in Path(path).read_bytes().decode().split("\n") if line.strip()]
        kinds = [get_kind(line.split()) for line in lines]
        common = [kind for kind, n in Counter(kinds).items() if n >= MIN_SHARE * len(lines)]
        sources = {"the file": path, "unmasked vectors": load_text_model().embed(pa.array(lines))}
        for name, source in sources.items():
            for k in (len(common), 20):
                picks = Counter(kinds[index] for index in tamis.summarize(source, k=k).indices)
                counts = [picks[kind] for kind in common]
                cells = path, len(common), name, k, picks.total(), counts.count(1), counts.count(0)
                print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
