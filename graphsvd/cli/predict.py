"""The command `graphsvd predict`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from graphsvd.cli import display, ratings
from graphsvd.errors import InputError

# A terminal table with more rows takes seconds to lay out.
MAX_PRINTED_ROWS = 1000


@click.command()
@ratings.create_file_option("--pairs", help="A table of the users and items to predict.")
@ratings.create_file_option("-o", "--output", help="Write the predictions: .csv, .tsv, .parquet.")
@click.option("-k", "k", type=click.IntRange(1), help="The most factors.  [default: chosen on a validation split]")
@click.option("--shrinkage", type=float, help="The weight of the nuclear norm.  [default: chosen likewise]")
@ratings.add_model_options
def predict(
    pairs: Path | None, output: Path | None, files: ratings.ModelFiles, as_json: bool, **fit_options: Any
) -> None:
    """Predict the ratings that users would give to items."""
    import numpy as np

    from graphsvd.formats.writing import write_table
    from graphsvd.ratings import auxiliary_tables, prediction
    from graphsvd.ratings.lookup import UNKNOWN_INDEX

    if output and not pairs:
        raise InputError("-o needs --pairs, a table of the users and items to predict")
    written_paths = ratings.check_paths(files, [pairs], [output])
    users, items = auxiliary_tables.read_pairs(pairs) if pairs else (np.empty(0, int), np.empty(0, int))
    if len(users) > MAX_PRINTED_ROWS and not (output or as_json):
        raise InputError(f"{pairs} has {len(users):,} pairs, and at most {MAX_PRINTED_ROWS:,} are printed: use -o FILE")
    notes: list[str] = []
    opened = ratings.open_model(prediction.predict, prediction.Predictor, "ratings", files, notes, fit_options)
    with opened as (model, summary):
        test_quality = files.test and model.evaluate(files.test, **files.reading)
        rows, columns = model.find_pairs(users, items)
        predicted = model.completion.predict_ratings(rows, columns)
        if output:
            write_table(output, {"user": users, "item": items, "rating": predicted})
    ratings.note_excluded_pairs(test_quality, notes)
    unknown_user_count, unknown_item_count = (int((indices == UNKNOWN_INDEX).sum()) for indices in (rows, columns))
    predictions = [] if output else list(zip(users, items, predicted.tolist(), strict=True))

    if as_json:
        summary |= {
            "shrinkage": model.shrinkage,
            "test": test_quality and asdict(test_quality),
            "pairs": len(users),
            "unknown_users": unknown_user_count,
            "unknown_items": unknown_item_count,
            "predictions": predictions,
        }
        display.print_json(summary | {"notes": notes, "written": written_paths})
        return
    ratings.print_summary(summary)
    _print_model(model, test_quality)
    if predictions:
        click.echo()
        printed_rows = [(user, item, f"{rating:.4g}") for user, item, rating in predictions]
        ratings.print_rows(["user", "item", "rating"], printed_rows)
    if unknown_user_count or unknown_item_count:
        notes.append(
            f"of the {len(users):,} pairs, {unknown_user_count:,} have an unknown user and {unknown_item_count:,} an "
            "unknown item, and were predicted from the biases alone"
        )
    ratings.print_notes(notes)
    display.print_written_paths(written_paths)


def _print_model(model: Any, test_quality: Any) -> None:
    click.echo(f"k = {model.k}, shrinkage = {model.shrinkage:.4g}" if model.shrinkage else "The biases alone did best")
    for label, quality in ("held out", model.quality), ("test", test_quality):
        if quality:
            rows = [("this model", f"{quality.rmse:#.5g}"), ("biases alone", f"{quality.biases_rmse:#.5g}")]
            display.print_table([f"{label}, {quality.ratings:,} ratings", "RMSE"], rows, left=1)
