import pytest

from graphsvd.formats import assembly, files
from graphsvd.formats.scanners import number_lines


@pytest.fixture
def saved(tmp_path):
    """Return a function that writes text or bytes to a temporary file and returns its path."""

    def save_file(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save_file


@pytest.fixture
def small_blocks(monkeypatch):
    """Make small files take the code paths of large ones: many blocks, many buckets and the compiled kernels."""
    monkeypatch.setattr(files, "BLOCK_BYTES", 256)
    monkeypatch.setattr(number_lines, "KERNEL_BYTES", 0)
    monkeypatch.setattr(assembly, "ONE_BUCKET_ENTRIES", 0)
    monkeypatch.setattr(assembly, "BUCKET_ENTRIES", 16)
