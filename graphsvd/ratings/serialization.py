"""Convert interaction tables and recommenders to and from the arrays of an archive.

Version 3 added the keys `is_additive`, `has_values` and `event_*`, and `exact_residual` in place of `neighbour_*`.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from graphsvd.backends.cpu.graph import validation
from graphsvd.errors import InputError
from graphsvd.ratings.item_filter import ItemFilter
from graphsvd.ratings.ranking_metrics import RankingQuality
from graphsvd.ratings.scorer import RankingSetting
from graphsvd.ratings.table import EventLog, InteractionTable
from graphsvd.ratings.values import ValueScale

FILTER_KEYS = ("V", "s", "ridge", "degrees", "norms", "power", "query_power", "user_damping")
CSR_KEY_SUFFIXES = ("values", "items", "offsets")
VERSION_1_QUALITY_KEYS = ("recall", "ndcg", "popularity_recall", "popularity_ndcg", "users")


class RecommenderParts(NamedTuple):
    history: InteractionTable
    fitted: ItemFilter
    setting: RankingSetting
    quality: RankingQuality | None


def encode_table(table: InteractionTable) -> dict[str, Any]:
    values = {name: getattr(table, name) for name in ("user_ids", "item_ids", "times", "has_values", "is_additive")}
    if table.events is not None:
        values |= {f"event_{name}": array for name, array in table.events._asdict().items()}
    return values | _encode_csr("seen", table.matrix)


def decode_table(values: Mapping[str, Any]) -> InteractionTable:
    user_ids, item_ids, times = values["user_ids"], values["item_ids"], values.get("times")
    matrix = _decode_csr(values, "seen", (len(user_ids), len(item_ids)))
    is_consistent, events = times is None or len(times) == matrix.nnz, None
    if "event_offsets" in values:
        events = EventLog(values["event_offsets"], values["event_values"], values.get("event_times"))
        is_consistent &= (
            len(events.offsets) == matrix.nnz + 1
            and (events.offsets[0], events.offsets[-1]) == (0, len(events.values))
            and bool((np.diff(events.offsets) > 0).all())
            and (times is None if events.times is None else len(events.times) == len(events.values))
        )
    if not is_consistent:
        raise InputError("the saved model is damaged: its arrays differ in size")
    has_values, is_additive = values.get("has_values", True), values.get("is_additive", False)
    return InteractionTable(matrix, user_ids, item_ids, times, has_values, is_additive, events)


def encode_recommender(parts: RecommenderParts) -> dict[str, Any]:
    values = encode_table(parts.history) | {name: getattr(parts.fitted, name) for name in FILTER_KEYS}
    if parts.fitted.R is not None:
        values |= _encode_csr("neighbour", parts.fitted.R)
    values["exact_residual"] = parts.fitted.R is None
    values["setting"] = json.dumps(asdict(parts.setting))
    values["quality"] = parts.quality and parts.quality.to_json()
    return values


def decode_recommender(values: Mapping[str, Any]) -> RecommenderParts:
    if values["version"] == 1:
        values = _migrate_version_1(values)
    history, fitted_count = decode_table(values), len(values["V"])
    R = None if values.get("exact_residual") else _decode_csr(values, "neighbour", (fitted_count, fitted_count))
    fitted = ItemFilter(R=R, **{name: values[name] for name in FILTER_KEYS})
    shapes_match = fitted.V.shape == (len(fitted.degrees), len(fitted.s))
    if not (shapes_match and len(fitted.norms) == fitted_count <= len(history.item_ids)):
        raise InputError("the saved recommender is damaged: its arrays differ in size")
    try:
        fields = json.loads(values["setting"])
        fields["scale"] = ValueScale(**fields["scale"])
        fields["event_weights"] = tuple(map(tuple, fields.get("event_weights", ())))
        setting = RankingSetting(**fields)
        quality = RankingQuality.from_json(values["quality"]) if "quality" in values else None
    except (json.JSONDecodeError, TypeError, KeyError) as error:
        raise InputError(f"the saved recommender is damaged: {error}") from error
    if "is_additive" not in values:  # Under "presence" the values may be ratings, of which the latest must count.
        history = replace(history, is_additive=setting.scale.kind in ("counts", "weights"))
    return RecommenderParts(history, fitted, setting, quality)


def _migrate_version_1(old: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1 scored A V Vᵀ, which is the filter without a ridge, a residual term or query scaling."""
    counts, power, seen_items = old["counts"], old["power"], old["seen_items"]
    values = {name: old[name] for name in ("V", "s", "power", "user_ids", "item_ids", "seen_offsets", "seen_items")}
    values |= {"ridge": 0.0, "query_power": 0.0, "user_damping": 0.0}
    values |= {"degrees": counts, "norms": np.maximum(counts, 1) ** ((1 + power) / 2)}
    values |= _encode_csr("neighbour", sp.csr_array((len(counts), len(counts)), dtype=np.float32))
    values["seen_values"] = np.ones(len(seen_items), np.float32)
    values["setting"] = json.dumps(asdict(RankingSetting(len(old["s"]), power, ValueScale("presence"))))
    if "ndcg" in old:
        values["quality"] = RankingQuality(*(old[name] for name in VERSION_1_QUALITY_KEYS)).to_json()
    return values


def _encode_csr(prefix: str, A: Any) -> dict[str, np.ndarray]:
    arrays = A.data, A.indices, A.indptr
    return {f"{prefix}_{suffix}": array for suffix, array in zip(CSR_KEY_SUFFIXES, arrays, strict=True)}


def _decode_csr(values: Mapping[str, Any], prefix: str, shape: tuple[int, int]) -> Any:
    A = sp.csr_array(shape)
    A.data, A.indices, A.indptr = (values[f"{prefix}_{suffix}"] for suffix in CSR_KEY_SUFFIXES)
    return validation.canonicalise(A)  # This validates the indices, which the kernels do not check.
