import numpy as np
import pytest

from graphsvd.errors import InputError
from graphsvd.storage import archive


def test_a_flipped_bit_is_rejected_or_harmless(tmp_path):
    path, values = tmp_path / "a.npz", {"U": np.arange(3000.0).reshape(-1, 3), "mean": np.ones(3)}
    archive.save_archive(path, "result", values)
    content = path.read_bytes()
    header_offset = content.index(b"U.npy")
    directory_offset = content.rindex(b"U.npy") - 46
    rejected_count = 0
    for offset in [
        *range(header_offset - 30, header_offset + 110),
        len(content) // 2,
        *range(directory_offset, len(content)),
    ]:
        for bit in range(8):
            path.write_bytes(content[:offset] + bytes([content[offset] ^ 1 << bit]) + content[offset + 1 :])
            try:
                _, loaded = archive.load_archive(path)
            except InputError:
                rejected_count += 1
            else:
                assert all(name in loaded and np.array_equal(loaded[name], values[name]) for name in values), offset
    assert rejected_count > 1000


def test_each_kind_has_its_own_version(tmp_path, monkeypatch):
    monkeypatch.setitem(archive.VERSIONS, "model", 3)
    archive.save_archive(tmp_path / "model", "model", {})
    archive.save_archive(tmp_path / "other", "other", {})
    assert [archive.load_archive(tmp_path / name)[1]["version"] for name in ("model", "other")] == [3, 1]
    monkeypatch.setitem(archive.VERSIONS, "model", 2)
    with pytest.raises(InputError, match="version 3, which needs a newer graphsvd"):
        archive.load_archive(tmp_path / "model")
