from xml.etree import ElementTree
from xml.sax.saxutils import escape

from graphsvd.storage.printable import escape_unprintable


def test_only_control_characters_are_escaped():
    assert escape_unprintable("\x1b[2Jcafé 東京\n\x9b") == r"\x1b[2Jcafé 東京\n\x9b"


def test_escaped_text_round_trips_through_xml():
    escaped = escape_unprintable("".join(map(chr, range(0x10100))))
    assert ElementTree.fromstring(f"<a>{escape(escaped)}</a>".encode()).text == escaped
