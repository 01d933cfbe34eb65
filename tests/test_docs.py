"""Each page's Python examples run in order, in a directory that holds only datasets/.

A block that needs a download or a cluster has `<!-- not run -->` on the line above it.
"""

import re
import shutil

import pytest

from tests.support import DATASETS, ROOT

BLOCK = re.compile(r"^(?P<skipped><!-- not run -->\n+)?```python\n(?P<code>.*?)^```", re.MULTILINE | re.DOTALL)
OUTSIDE = re.compile(r"""["'](\w+://[^"']*|/\w[^"']*)""")  # an address, or a file that only some machines have


def extract_examples(page):
    """Each is padded with blank lines, so that a traceback gives the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    blocks = (block for block in BLOCK.finditer(text) if not block["skipped"])
    return ["\n" * text.count("\n", 0, block.start("code")) + block["code"] for block in blocks]


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if extract_examples(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    assert not OUTSIDE.findall("".join(extract_examples(page))), "mark that block with <!-- not run -->"
    shutil.copytree(DATASETS, tmp_path / "datasets")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for code in extract_examples(page):
        exec(compile(code, page, "exec"), names)


def test_a_marked_block_is_left_out(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("<!-- not run -->\n```python\nfirst\n```\n\n```sh\nsecond\n```\n\n```python\nthird\n```\n")
    assert extract_examples(page) == ["\n" * 10 + "third\n"]
