"""Reasons for rows that are outliers in several columns together."""

import zlib
from collections.abc import Iterator, Sequence

from tamis.anomaly.joint import JointComponent
from tamis.anomaly.numeric_model import NumericModel
from tamis.anomaly.repair import Repair, find_repairs
from tamis.anomaly.vector_model import VectorModel
from tamis.compute import Floats
from tamis.features.columns.base import DetectorLayout
from tamis.features.outliers.findings import Explainer, Finding, TableRows
from tamis.io.values import format_quantities

_FAR_TEXT = "far from its nearest rows"


class JointExplainer(Explainer):
    """Names the columns whose repair makes a row normal, or says that no few columns do."""

    def __init__(self, component: JointComponent, layout: DetectorLayout) -> None:
        self._component, self._layout = component, layout

    def explain(self, rows: TableRows) -> Iterator[Finding]:
        matrices = self._component.get_matrices(rows.detector_input)
        names: list[str | None] = [None] * (len(matrices) - len(self._layout.vector_names))
        names += self._layout.vector_names
        models, penalties = self._component.models, self._component.penalties
        for model, matrix, name, penalty in zip(models, matrices, names, penalties, strict=True):
            scores = (model.score(matrix) - penalty).tolist()
            repairs = find_repairs(model, matrix) if isinstance(model, NumericModel) else {}
            columns = (name,) if name else tuple(self._layout.numeric_names)
            text = f"{name} is {_FAR_TEXT}" if name else _FAR_TEXT
            # Embeddings that are equally far from the others are still different outliers.
            is_embedding = isinstance(model, VectorModel) and model.is_embedding
            for row, score in enumerate(scores):
                tag = f"{text} {zlib.crc32(matrix[row].tobytes())}" if is_embedding else text
                finding = Finding(row, score, columns, text, tag, max(score, 1))
                if row in repairs:
                    finding = self._describe_repair(finding, matrix[row], repairs[row])
                yield finding

    def _describe_repair(self, finding: Finding, values: Floats, repair: Repair) -> Finding:
        names = tuple(self._layout.numeric_names[column] for column in repair.columns)
        context = tuple(self._layout.numeric_names[column] for column in repair.context)
        is_date = [self._layout.is_date[column] for column in repair.columns]
        actual = values[list(repair.columns)].tolist()
        if not repair.expected:
            texts = [format_quantities(*each)[0] for each in zip(is_date, actual, strict=True)]
            cells = _join_words([*map("{} {}".format, names, texts)])
            return finding._replace(text=f"{_FAR_TEXT}, most in {cells}")
        pairs = [*map(format_quantities, is_date, actual, repair.expected)]
        if changed := [index for index, pair in enumerate(pairs) if pair[0] != pair[1]]:
            names, pairs = tuple(names[i] for i in changed), [pairs[i] for i in changed]
        cells = _join_words([f"{name} {pair[0]}" for name, pair in zip(names, pairs, strict=True)])
        peers = f"rows with this {_join_words(context)}" if context else "otherwise similar rows"
        text = f"{cells} ({peers} have about {_join_words([pair[1] for pair in pairs])})"
        tag = f"{_join_words(names)} unexpected"
        return finding._replace(columns=names, text=text, tag=tag, context=context)


def _join_words(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
