"""Assign integer codes to a table's ids in order of first appearance, with a hash table that persists across blocks.

Arrow's dictionary encoding starts a new table on each call, runs on one thread, and stalls on every cache miss.
"""

import secrets
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy import uint64

from graphsvd.backends.cpu.runtime.jit import inline_kernel, kernel
from graphsvd.errors import InputError
from graphsvd.formats.options import MAX_DIMENSION
from graphsvd.formats.scanners.intrinsics import PADDING_BYTES, load_word, multiply_high, prefetch

HASH_MULTIPLIER = uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ divided by the golden ratio
HASH_SEED = uint64(secrets.randbits(64))  # Prevents crafted collisions. The codes do not depend on it.
OFFSET_BITS = uint64(40)  # Addresses 8 TB of records.
OFFSET_MASK = uint64(2**40 - 1)
PREFETCH_DISTANCE = 16  # The number of ids between prefetching a cache line and using it.


class PartialCodes(NamedTuple):
    """The codes of some ids, with -1 for each of `unknown_ids`."""

    codes: np.ndarray
    unknown_ids: Any


class IdEncoder:
    """Any number of threads may call `look_up_ids` concurrently, but `assign_codes` needs exclusive access.

    Each id has a record: one 64-bit word with its length and its code, and then its text. The hash table uses linear
    probing. The high bits of a hash select the slot, which holds the hash's low bits and the record's offset.
    """

    def __init__(self) -> None:
        self._slots = np.zeros(1, uint64)
        self._records = np.zeros(1, uint64)
        self._id_count = 0
        self._records_end = 1  # No record has the offset 0, which marks an empty slot.
        self._id_chunks: list[Any] = []

    def look_up_ids(self, ids: Any) -> PartialCodes:
        """Look up an Arrow array of strings without nulls."""
        codes = self._encode(ids, np.empty(0, np.int64))
        return PartialCodes(codes, ids.take(np.flatnonzero(codes < 0)))

    def assign_codes(self, lookup: PartialCodes) -> np.ndarray:
        """Assign codes to the unknown ids of `lookup`, and return the codes of all its ids."""
        if unknown_count := len(lookup.unknown_ids):
            self._reserve_capacity(unknown_count, lookup.unknown_ids.nbytes)
            first_indices, previous_count = np.empty(unknown_count, np.int64), self._id_count
            lookup.codes[lookup.codes < 0] = self._encode(lookup.unknown_ids, first_indices)
            new_ids = lookup.unknown_ids.take(first_indices[: self._id_count - previous_count])
            self._id_chunks.append(new_ids.cast(pa.large_string()))
        return lookup.codes

    def get_ids(self) -> Any:
        """Return the ids, indexed by code."""
        return pa.chunked_array(self._id_chunks, pa.large_string()).combine_chunks()

    def _reserve_capacity(self, new_id_count: int, new_byte_count: int) -> None:
        id_count = self._id_count + new_id_count
        if id_count > MAX_DIMENSION:
            raise InputError(f"the table has more than the limit of {MAX_DIMENSION:,} distinct ids")
        if (word_count := self._records_end + 2 * new_id_count + new_byte_count // 8) > len(self._records):
            old_records, self._records = self._records, np.empty(2 * word_count, uint64)
            self._records[: self._records_end] = old_records[: self._records_end]
        if 2 * id_count > len(self._slots):
            self._slots = np.zeros(4 * id_count, uint64)
            _rehash_records(self._slots, self._records, self._records_end, HASH_SEED)

    def _encode(self, ids: Any, first_indices: np.ndarray) -> np.ndarray:
        """Return the codes of `ids`. Unknown ids are inserted, unless `first_indices` is empty."""
        _, offsets, data = ids.buffers()
        offsets = np.frombuffer(offsets, np.int32 if pa.types.is_string(ids.type) else np.int64)
        offsets = offsets[ids.offset : ids.offset + len(ids) + 1].astype(np.int64)
        text = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
        text = np.append(text, np.zeros(PADDING_BYTES, np.uint8))
        offsets -= offsets[0]
        hashes, codes = np.zeros(len(ids) + 2 * PREFETCH_DISTANCE, uint64), np.empty(len(ids), np.int32)
        _hash_ids(text, offsets, HASH_SEED, hashes)
        id_count, records_end = _probe_table(
            text, offsets, hashes, self._slots, self._records, self._id_count, self._records_end, codes, first_indices
        )
        if len(first_indices):
            self._id_count, self._records_end = id_count, records_end
        return codes


@inline_kernel
def _load_id_word(text: Any, cursor: int, end: int) -> Any:
    """Load the 8 bytes at `cursor`, with zeros in place of those from `end` on."""
    return load_word(text, cursor) & (~uint64(0) >> uint64(64 - 8 * min(8, end - cursor)))


@inline_kernel
def _mix_word(state: Any, word: Any) -> Any:
    return multiply_high(state ^ word, HASH_MULTIPLIER) ^ ((state ^ word) * HASH_MULTIPLIER)


@kernel
def _hash_ids(text: Any, offsets: Any, seed: Any, hashes: Any) -> None:
    for index in range(len(offsets) - 1):
        cursor, end = offsets[uint64(index)], offsets[uint64(index + 1)]
        state = seed * uint64(end - cursor)
        while cursor < end:
            state = _mix_word(state, _load_id_word(text, cursor, end))
            cursor += 8
        hashes[uint64(index)] = _mix_word(state, seed)


@kernel
def _rehash_records(slots: Any, records: Any, records_end: int, seed: Any) -> None:
    """Insert every record into the empty table `slots`."""
    offset = 1
    while offset < records_end:
        length = int(np.int64(records[offset] >> uint64(32)))
        word_count, state = (length + 7) // 8, seed * uint64(length)
        for word_index in range(word_count):
            state = _mix_word(state, records[offset + 1 + word_index])
        state = _mix_word(state, seed)
        slot = multiply_high(state, uint64(len(slots)))
        while slots[slot]:
            slot = slot + uint64(1) if slot + uint64(1) < uint64(len(slots)) else uint64(0)
        slots[slot] = state << OFFSET_BITS | uint64(offset)
        offset += 1 + word_count


@kernel
def _probe_table(
    text: Any,
    offsets: Any,
    hashes: Any,
    slots: Any,
    records: Any,
    id_count: int,
    records_end: int,
    codes: Any,
    first_indices: Any,
) -> tuple[int, int]:
    """Fill `codes`, and return the new `id_count` and `records_end`.

    Unless `first_indices` is empty, unknown ids are inserted, and it receives the index of each one's first occurrence.
    """
    slot_count, initial_id_count = uint64(len(slots)), id_count
    for index in range(len(codes)):
        prefetch(slots, np.int64(multiply_high(hashes[uint64(index + 2 * PREFETCH_DISTANCE)], slot_count)))
        upcoming_slot = multiply_high(hashes[uint64(index + PREFETCH_DISTANCE)], slot_count)
        prefetch(records, np.int64(slots[upcoming_slot] & OFFSET_MASK))
        start, end = offsets[uint64(index)], offsets[uint64(index + 1)]
        slot, tag = multiply_high(hashes[uint64(index)], slot_count), hashes[uint64(index)] << OFFSET_BITS
        code = -1
        while slots[slot]:
            offset = slots[slot] ^ tag  # At most OFFSET_MASK if the tags are equal.
            if offset <= OFFSET_MASK and records[offset] >> uint64(32) == uint64(end - start):
                cursor, word_offset = start, offset + uint64(1)
                while cursor < end and records[word_offset] == _load_id_word(text, cursor, end):
                    cursor, word_offset = cursor + 8, word_offset + uint64(1)
                if cursor >= end:
                    code = int(np.int64(records[offset] & uint64(2**32 - 1)))
                    break
            slot = slot + uint64(1) if slot + uint64(1) < slot_count else uint64(0)
        if code < 0 and len(first_indices):
            code = id_count
            first_indices[id_count - initial_id_count] = index
            slots[slot] = tag | uint64(records_end)
            records[records_end] = uint64(end - start) << uint64(32) | uint64(code)
            id_count += 1
            records_end += 1
            for cursor in range(start, end, 8):
                records[records_end] = _load_id_word(text, cursor, end)
                records_end += 1
        codes[uint64(index)] = code
    return id_count, records_end
