"""Role inference: whether and as what each column is compared."""

from tamis.features.columns import COLUMN_ENCODERS, COMPARED_ROLES
from tamis.features.columns.base import FitContext
from tamis.features.columns.text import TextEncoder
from tamis.features.statistics import TableStatistics
from tamis.io.column_names import find_columns
from tamis.io.embedding_columns import find_text_columns, get_embedding_name

_GENERATED_PREFIXES = ("tamis_", "__index_level_")  # Added by an earlier run, or by pandas.


def infer_roles(statistics: TableStatistics) -> dict[str, str]:
    """Return one of `COMPARED_ROLES` or `EXCLUDED_ROLES` for each column, in table order."""
    return create_fit_context(statistics).roles


def create_fit_context(statistics: TableStatistics, has_fallback: bool = True) -> FitContext:
    """Return what the column encoders are fitted from, with the roles inferred.

    With `has_fallback`, numeric identifiers are compared if no other column is.
    """
    config, columns = statistics.config, statistics.columns
    names = list(columns)
    requested = dict.fromkeys(find_columns(config.columns, names, "columns"))
    ignored = {*find_columns(config.ignore, names, "ignore")}
    ignored.update(find_columns(config.keys, names, "the grouping"))
    ignored.update(find_columns(config.described, names, "describe"))
    sample = statistics.get_sample().rows.typed
    context = FitContext(config, statistics.row_count, columns, sample, requested.keys(), {})
    roles = context.roles
    for name in names:
        is_unselected = name not in requested and (
            requested or name.startswith(_GENERATED_PREFIXES)
        )
        roles[name] = "ignored" if name in ignored or is_unselected else _infer_role(name, context)
    for name in find_text_columns(names):
        roles[embedding_name := get_embedding_name(name)] = "embedding"
        if name in roles and name not in ignored:
            is_embedded = columns[embedding_name].width and columns[name].kind in TextEncoder.kinds
            roles[name] = "text" if is_embedded else "empty"
    if has_fallback and COMPARED_ROLES.keys().isdisjoint(roles.values()):
        for encoder_type in COLUMN_ENCODERS:
            for name, role in roles.items():
                if columns[name].kind in encoder_type.kinds:
                    roles[name] = encoder_type.fallback_roles.get(role, role)
    return context


def _infer_role(name: str, context: FitContext) -> str:
    kind = context.columns[name].kind
    for encoder_type in COLUMN_ENCODERS:
        if kind in encoder_type.kinds and (role := encoder_type.infer_role(name, context)):
            return role
    return kind
