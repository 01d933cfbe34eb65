"""Rebuild datasets/. The co-occurrence matrix needs the `bible` command from Debian's bible-kjv package."""

import re
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from graphsvd.formats import matrix_market

DATASET_DIRECTORY = Path(__file__).parents[1] / "datasets"
MIN_COUNT, WINDOW = 5, 5


def write_examples() -> None:
    examples = {
        "three_by_three": [[12, 6, 4], [6, 167, 24], [4, 24, -41]],
        "three_by_two": [[0.1487, 0.4926], [0.2340, 0.3961], [0.8277, 0.8400]],
        "five_by_twelve": np.random.default_rng(512).random((5, 12)).round(4),
    }
    for name, rows in examples.items():
        matrix_market.write_matrix(DATASET_DIRECTORY / f"{name}.mtx", sp.csr_array(np.array(rows, float)))


def write_cooccurrence() -> None:
    text = subprocess.run(["bible", "-f", "Gen1:1-Rev22:21"], capture_output=True, text=True, check=True).stdout
    verses = [re.findall(r"[a-z]+", line.partition(" ")[2].lower()) for line in text.splitlines()]
    frequencies = Counter(word for verse in verses for word in verse)
    words = [word for word, count in frequencies.most_common() if count >= MIN_COUNT]
    word_indices = {word: index for index, word in enumerate(words)}
    occurrences = [
        (word_indices[word], row) for row, verse in enumerate(verses) for word in verse if word in word_indices
    ]
    token_ids, verse_ids = np.array(occurrences, np.int32).T

    counts = sp.csr_array((len(words), len(words)), dtype=np.int32)
    for distance in range(1, WINDOW + 1):
        in_same_verse = verse_ids[distance:] == verse_ids[:-distance]
        rows, columns = token_ids[distance:][in_same_verse], token_ids[:-distance][in_same_verse]
        counts += sp.csr_array((np.ones(len(rows), np.int32), (rows, columns)), counts.shape)
    sp.save_npz(DATASET_DIRECTORY / "kjv_cooccurrence.npz", counts + counts.T)
    (DATASET_DIRECTORY / "kjv_words.txt").write_text("\n".join(words) + "\n")


if __name__ == "__main__":
    write_examples()
    write_cooccurrence()
