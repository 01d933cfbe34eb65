"""The command `graphsvd recommend`."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from graphsvd.cli import display, ratings
from graphsvd.errors import InputError

LIST_HEADINGS = {"top": "for user", "top_for": "for one who has", "similar": "like", "explain": "why"}
METHOD_LABELS = {"model": "this model", "history": "own history", "trending": "trending", "popularity": "popularity"}


@click.command()
@ratings.create_file_option("-o", "--output", help="Write every user's list: .csv, .tsv, .parquet.")
@click.option("-n", "n", type=click.IntRange(1), default=10, help="The length of each list, measured ones included.")
@click.option("--user", "users", multiple=True, metavar="ID", help="Print this user's list. Repeatable.")
@click.option("--has", multiple=True, metavar="ITEM", help="Print the list of a new user who likes this. Repeatable.")
@click.option("--rated", type=(str, float), multiple=True, metavar="ITEM VALUE", help="Like --has, with a value.")
@click.option("--similar", multiple=True, metavar="ITEM", help="Print the items most like this one. Repeatable.")
@click.option("--explain", nargs=2, multiple=True, metavar="USER ITEM", help="Print the user's items that count most.")
@ratings.create_file_option("--only", help="List only the items in this file.")
@ratings.create_file_option("--block", help="Never list the items, or the user and item pairs, in this file.")
@click.option("--repeats", is_flag=True, help="Also list and measure the items that the user already has.")
@ratings.create_file_option("--items", "titles_path", help="A table of items and their titles.")
@ratings.create_file_option("--user-vectors", help="Write a table of the users' vectors.")
@ratings.create_file_option("--item-vectors", help="Write a table of the items' vectors.")
@click.option("-k", "k", type=click.IntRange(1), help="The number of factors.  [default: chosen on a validation split]")
@click.option("--power", type=float, help="Scale each item by its norm to this power.  [default: chosen likewise]")
@click.option(
    "--values",
    type=click.Choice(["ratings", "counts", "presence"]),
    help="What the values are.  [default: inferred from their header and distribution]",
)
@click.option("--event-weights", metavar="TYPE=WEIGHT,...", help="The value of each event type: view=1,purchase=10.")
@ratings.add_model_options
def recommend(
    output: Path | None,
    n: int,
    users: tuple[str, ...],
    has: tuple[str, ...],
    rated: tuple[tuple[str, float], ...],
    similar: tuple[str, ...],
    explain: tuple[tuple[str, str], ...],
    only: Path | None,
    block: Path | None,
    repeats: bool,
    titles_path: Path | None,
    user_vectors: Path | None,
    item_vectors: Path | None,
    event_weights: str | None,
    files: ratings.ModelFiles,
    as_json: bool,
    **fit_options: Any,
) -> None:
    """Rank items for each user, from ratings or from a log of events."""
    from graphsvd.formats.writing import TABLE_FORMATS, resolve_output_format, write_batches
    from graphsvd.ratings import auxiliary_tables, ranking
    from graphsvd.ratings.recommender import Recommender

    written_paths = ratings.check_paths(files, [titles_path, only, block], [output, user_vectors, item_vectors])
    if event_weights is not None:
        files = replace(files, reading=files.reading | {"event_weights": _parse_event_weights(event_weights)})
    title_table = auxiliary_tables.read_titles(titles_path) if titles_path else None
    allowed = auxiliary_tables.read_ids(only, "item") if only else None
    excluded = auxiliary_tables.read_exclusions(block) if block else None
    user_list_options = {"only": allowed, "exclude": excluded, "repeats": repeats}
    shared_filters = {"only": allowed, "exclude": None if isinstance(excluded, dict) else excluded}

    notes: list[str] = []
    fit_options |= {"n": n, "repeats": repeats}
    opened = ratings.open_model(ranking.recommend, Recommender, "interactions", files, notes, fit_options)
    with opened as (model, summary):
        titles = auxiliary_tables.match_titles(model.item_ids, *title_table) if title_table else None
        if titles is not None and (untitled_count := len(model.item_ids) - len(titles)):
            notes.append(f"{untitled_count:,} of the {len(model.item_ids):,} items are not in {titles_path}")
        test_quality = files.test and model.evaluate(files.test, n, repeats=repeats, **files.reading)
        lists: dict[str, dict[str, Any]] = {
            "top": {user: model.top(user, n, **user_list_options) for user in users},
            "top_for": {},
            "similar": {item: model.similar(item, n, **shared_filters) for item in similar},
            "explain": {f"{user} gets {item}": model.explain(user, item, n, repeats=repeats) for user, item in explain},
        }
        if basket := dict.fromkeys(has, model.setting.scale.like_value) | dict(rated):
            lists["top_for"][", ".join(basket)] = model.top_for(basket, n, repeats=repeats, **shared_filters)
        if output:
            tables = _convert_to_arrow(model, model.top_all(n, **user_list_options), titles, notes)
            write_batches(output, resolve_output_format(output, among=TABLE_FORMATS), tables)
        if user_vectors:
            _write_vectors(user_vectors, "user", model.user_ids, model.user_vectors())
        if item_vectors:
            _write_vectors(item_vectors, "item", model.item_ids, model.item_vectors())
    ratings.note_excluded_pairs(test_quality, notes)
    if files.ratings:
        notes += _suggest_options(model)

    if as_json:
        summary |= {"power": model.power, "setting": asdict(model.setting), "events": model.is_event_model}
        summary |= {"test": test_quality and asdict(test_quality)} | lists
        if titles is not None:
            listed_items = {item for group in lists.values() for scored in group.values() for item, _ in scored}
            summary["titles"] = {item: titles.get(item) for item in sorted(listed_items)}
        display.print_json(summary | {"notes": notes, "written": written_paths})
        return
    ratings.print_summary(summary, model.is_event_model)
    _print_model(model)
    for label, quality in ("held out", model.quality), ("test", test_quality):
        if quality:
            _print_quality(label, quality)
    _print_lists(lists, titles)
    ratings.print_notes(notes)
    display.print_written_paths(written_paths)


def _parse_event_weights(text: str) -> dict[str, float]:
    weights = {}
    for assignment in text.split(","):
        event_type, _, weight = (part.strip() for part in assignment.rpartition("="))
        try:
            if not event_type or event_type in weights:
                raise ValueError
            weights[event_type] = float(weight)
        except ValueError:
            raise InputError(
                f"--event-weights must give each type one weight, as in view=1,purchase=10, not {assignment!r}"
            ) from None
    return weights


def _suggest_options(model: Any) -> Iterator[str]:
    setting = model.setting
    if model.quality and setting.trend_half_life and setting.split == "random":
        yield "new users get what is trending, which only --split time measures fairly and tunes the model for"
    if setting.repeat_weight is not None and not setting.repeats:
        yield "users return to items that they already have, and --repeats includes those in the lists"


def _print_model(model: Any) -> None:
    setting, scale = model.setting, model.setting.scale
    tuning = ", tuned on the latest data" if setting.split == "time" else ""
    click.echo(f"k = {model.k}, power = {model.power:g}{tuning}")
    if scale.kind == "ratings":
        rating_range = f"from {scale.lowest:g} to {scale.highest:g}"
        click.echo(f"Values are ratings {rating_range}: below {scale.neutral:.3g} they count against an item")
    elif scale.lowest < scale.highest:
        meaning = "Values are counts, and those of a pair add up" if model.is_event_model else "Values are counts"
        effect = "A higher count gives more confidence" if scale.kind == "counts" else "All above 0 count alike"
        click.echo(f"{meaning}. {effect}" if model.is_event_model or scale.kind == "counts" else effect)


def _print_quality(label: str, quality: Any) -> None:
    groups = {name: group for name in ("returning", "new") if (group := getattr(quality, name))}
    rows: list[list[str]] = []
    for group_name, group in groups.items():
        heading = f"{group.users:,} {group_name} users"
        for method, method_label in METHOD_LABELS.items():
            if (metrics := getattr(group, method)) and (method, group_name) != ("history", "new"):
                figures = f"{metrics.recall:.4f}", f"{metrics.ndcg:.4f}", f"{metrics.coverage:.1%}"
                rows.append([heading, method_label, *figures])
                heading = ""
    if not groups:  # A model in format version 1 has only the overall means.
        rows.append([f"{quality.users:,} users", "this model", f"{quality.recall:.4f}", f"{quality.ndcg:.4f}", ""])
        rows.append(["", "popularity", f"{quality.popularity_recall:.4f}", f"{quality.popularity_ndcg:.4f}", ""])
    title = f"{label}, with repeats" if quality.repeats else label
    display.print_table([title, "", f"recall@{quality.n}", f"NDCG@{quality.n}", "coverage"], rows, left=2)


def _print_lists(lists: dict[str, dict[str, Any]], titles: dict[Any, str] | None) -> None:
    for kind, heading in LIST_HEADINGS.items():
        for query, scored_items in lists[kind].items():
            click.echo()
            header = [f"{heading} {query}", "title", "score"]
            rows = [[item, (titles or {}).get(item, ""), f"{score:.4g}"] for item, score in scored_items]
            if not titles:
                header, rows = header[::2], [row[::2] for row in rows]
            ratings.print_rows(header, rows)


def _convert_to_arrow(
    model: Any, batches: Iterator[Any], titles: dict[Any, str] | None, notes: list[str]
) -> Iterator[Any]:
    """Yield an Arrow table for each batch of users' lists."""
    import numpy as np
    import pyarrow as pa

    from graphsvd.api.progress import show_progress_bar
    from graphsvd.storage.ids import to_arrow_strings

    user_ids, item_ids = to_arrow_strings(model.user_ids), to_arrow_strings(model.item_ids)
    item_titles = None
    if titles is not None:
        item_titles = to_arrow_strings([titles.get(item, "") for item in model.item_ids.tolist()])
    cold_user_count = 0
    with show_progress_bar("ranking", len(user_ids), display.is_terminal()) as update_progress:
        for batch in batches:
            rows, ranks = np.nonzero(batch.items >= 0)
            items = batch.items[rows, ranks]
            columns = {
                "user": user_ids.take(batch.users[rows]),
                "rank": ranks + 1,
                "item": item_ids.take(items),
                "score": batch.scores[rows, ranks],
            }
            if item_titles is not None:
                columns["title"] = item_titles.take(items)
            yield pa.table(columns)
            cold_user_count += int(batch.popular.sum())
            update_progress(int(batch.users[-1]) + 1)
    if cold_user_count:
        notes.append(f"the model has nothing on {cold_user_count:,} user(s), who got the popular items")


def _write_vectors(path: Path, role: str, ids: Any, vectors: Any) -> None:
    from graphsvd.formats.writing import write_table

    write_table(path, {role: ids} | {f"v{number}": column for number, column in enumerate(vectors.T, 1)})
