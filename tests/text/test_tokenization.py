import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphsvd.text import tokenization
from graphsvd.text.options import TokenizerOptions


def split_words(text, mark_line_ends=False, **options):
    block = tokenization.tokenize_text(text, TokenizerOptions(**options), mark_line_ends)
    return [block.words[token_id] if token_id != tokenization.BOUNDARY else "/" for token_id in block.token_ids]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don’t 'quote' the dogs' o'clock'", "don't quote the dogs o'clock"),
        ("_new_york_ well-known covid19", "new_york well known covid19"),
        ("\ufeffhy\u00adphen ﬁne ＷＩＤＥ Acme™ a\u00a0b", "hyphen fine wide acme a b"),
        (unicodedata.normalize("NFD", "Café Việt 한국어"), "café việt 한국어"),
        ("ΟΔΟΣ İstanbul Straße ПРИВЕТ", "οδος istanbul straße привет"),
        ("हिन्दी भाषा। தமிழ்", "हिन्दी भाषा தமிழ்"),
        ("می\u200cخواهم، שָׁלוֹם", "می\u200cخواهم שָׁלוֹם"),
        ("good❤️day 𐐀𐐁", "good day 𐐨𐐩"),
        ("我们 喜欢 自然 语言 。", "我们 喜欢 自然 语言"),
        ("我们喜欢Python自然语言处理。", "我 们 喜 欢 python 自 然 语 言 处 理"),
        ("コンピューターを使います", "コンピューター を 使 い ま す"),
        ("ฉัน ดื่ม น้ำ ที่ บ้าน", "ฉัน ดื่ม น้ำ ที่ บ้าน"),
        ("ฉันดื่มนมที่บ้าน", "ฉั น ดื่ ม น ม ที่ บ้ า น"),
    ],
)
def test_words_in_any_script(text, expected):
    assert split_words(text) == expected.split()


def test_split_modes():
    assert split_words("C++ and\nC#", split="spaces", lower=False, mark_line_ends=True) == ["C++", "and", "/", "C#"]
    assert split_words("自然语言处理", split="words") == ["自然语言处理"]
    assert split_words("自然 abc", split="characters") == ["自", "然", "abc"]


@given(st.text("abAé1'_ .\n"))
def test_tokens_match_a_regular_expression(text):
    assert split_words(text) == re.findall(r"[abé1]+(?:['_][abé1]+)*", text.lower())


def test_hash_table_grows(monkeypatch):
    monkeypatch.setattr(tokenization, "INITIAL_SLOT_COUNT", 4)
    words = [f"w{number}" for number in range(500)] * 2
    block = tokenization.tokenize_text(" ".join(words), TokenizerOptions(), False)
    assert (block.words, block.token_ids.tolist()) == (words[:500], [*range(500)] * 2)


@given(st.lists(st.sampled_from(["don't", "e\u0301té", "हिन्दी", "语", "ดื่", "𐐨", " ", ",", "\r\n"])), st.integers(1, 20))
def test_tokens_do_not_depend_on_block_size(chunks, block_size):
    options = {"split": "characters", "mark_line_ends": True}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tokenization, "BLOCK_CHARACTERS", block_size)
        words = [word for block in tokenization.group_text(chunks) for word in split_words(block, **options)]
    assert words == split_words("".join(chunks), **options)


@pytest.mark.parametrize("unit", ["word ", "word,", "语", "x"])
def test_long_line_is_split_into_bounded_blocks(monkeypatch, unit):
    monkeypatch.setattr(tokenization, "BLOCK_CHARACTERS", 2000)
    blocks = list(tokenization.group_text([unit * 20_000]))
    assert "".join(blocks) == unit * 20_000
    assert max(map(len, blocks)) <= 4000
