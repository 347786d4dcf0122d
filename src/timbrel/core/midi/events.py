"""From the bytes of a Standard MIDI File to its events, as arrays."""

from __future__ import annotations

import struct
from typing import NamedTuple

import numpy as np

_META, _END_OF_TRACK, _TEMPO = 0xFF, 0x2F, 0x51
_TEMPO_BYTES = 6
_PADDING = bytes(16)
_DOUBLINGS = 4


class FormatError(ValueError):
    """Bytes that break the format. The caller adds the file's name and the remedy."""


class Header(NamedTuple):
    format: int
    division: int


class Events(NamedTuple):
    """Every event of a file, track after track."""

    track: np.ndarray
    tick: np.ndarray
    status: np.ndarray
    first: np.ndarray
    second: np.ndarray
    tempo: np.ndarray
    """Microseconds in a quarter note where the event sets that, and 0 elsewhere."""


def unwrapped(raw: bytes) -> bytes | None:
    """`raw` from its MIDI header on, or None if it has none."""
    if raw[:4] == b"RIFF" and raw[8:12] == b"RMID":
        return raw[at:] if (at := raw.find(b"MThd")) > 0 else None
    # Files from old Macs have 128 bytes of MacBinary in front.
    return next((raw[at:] for at in (0, 128) if raw[at : at + 4] == b"MThd"), None)


def read_events(raw: bytes) -> tuple[Header, Events]:
    if len(raw) < 14:
        raise FormatError("it is cut short in its header")
    size, kind, count, division = struct.unpack_from(">IHHH", raw, 4)
    padded = raw + _PADDING
    data = np.frombuffer(padded, np.uint8)
    bodies, jumps = _layout(data)
    spans = _tracks(raw, 8 + size, count)
    starts = _starts(padded, spans, bodies, jumps)
    lengths = np.diff(starts.searchsorted([stop for _, stop in spans]), prepend=0)
    track = np.repeat(np.arange(len(lengths)), lengths)
    body = starts + bodies[starts]

    delta = data[body - 1].astype(np.int64)
    for place in (1, 2, 3):
        longer = np.flatnonzero(body - starts > place)
        delta[longer] |= (data[body[longer] - 1 - place] & 0x7F).astype(np.int64) << 7 * place
    tick = np.cumsum(delta)
    tick -= np.append(0, tick)[np.cumsum([0, *lengths])[:-1]][track]

    lead = data[body]
    explicit = lead >= 0x80
    # Meta and system events ought to end running status, but real files carry it across them.
    source = np.maximum.accumulate(np.where(explicit & (lead < 0xF0), np.arange(len(lead)), 0))
    status = np.where(explicit, lead, lead[source])
    body += explicit
    first, second = data[body], data[body + 1]
    tempo = np.zeros(len(body), np.int64)
    sets = np.flatnonzero((status == _META) & (first == _TEMPO) & (second == 3))
    tempo[sets] = data[body[sets, None] + (2, 3, 4)] @ np.array([1 << 16, 1 << 8, 1])
    return Header(kind, division), Events(track, tick, status, first, second, tempo)


def _tracks(raw: bytes, position: int, count: int) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    while position + 8 <= len(raw):
        name, size = struct.unpack_from(">4sI", raw, position)
        start, position = position + 8, position + 8 + size
        if name == b"MTrk":
            # A length that overstates is harmless as long as the track is seen to end.
            if position > len(raw) and b"\xff\x2f" not in raw[max(start, len(raw) - 3) :]:
                raise FormatError(f"it is cut short in track {len(spans) + 1}")
            spans.append((start, min(position, len(raw))))
        elif len(spans) >= count:
            break
    if len(spans) < count:
        raise FormatError(f"it is cut short: {len(spans)} of its {count} tracks are there")
    return spans


def _layout(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For an event starting at any byte: the size of its delta time, and its whole size.

    Where events start can only be found one after another, and this table makes that a single
    look-up each. It covers messages with two data bytes, and tempo changes; others have size 0.
    """
    high = data >= 0x80
    two = ~(high[:-1] | high[1:])
    lead = data[:-2]
    sizes = np.zeros(len(data), np.uint8)
    message = high[:-2] & ((lead < 0xC0) | ((lead & 0xF0) == 0xE0)) & two[1:]
    tempo = (lead == _META) & (data[1:-1] == _TEMPO) & (data[2:] == 3)
    for size, found in ((2, two[:-1]), (3, message), (_TEMPO_BYTES, tempo)):
        sizes[:-2] += size * found.view(np.uint8)
    count = len(data) - 4
    bodies, jumps = np.zeros(count, np.uint8), np.zeros(count, np.uint8)
    going = np.ones(count, bool)
    for size in (1, 2, 3, 4):
        more = high[size - 1 : size - 1 + count]
        ends = (going & ~more).view(np.uint8)
        bodies += ends * np.uint8(size)
        jumps += ends * sizes[size : size + count]
        going &= more
    jumps += bodies * (jumps > 0)
    return bodies, jumps


def _starts(
    raw: bytes, spans: list[tuple[int, int]], bodies: np.ndarray, jumps: np.ndarray
) -> np.ndarray:
    """The place of every event. Runs of ordinary ones are leapt over, and filled in at the end."""
    leaps = np.arange(len(jumps))
    leaps += jumps
    for _ in range(_DOUBLINGS):
        leaps = leaps.take(leaps, mode="clip")
    is_start = np.zeros(len(jumps), bool)
    leapt: list[int] = []
    for start, stop in spans:
        found, left = _walk(raw, start, stop, bodies.data, jumps.data, leaps.data)
        is_start[found] = True
        leapt += left
    places = np.array(leapt, np.intp)
    for _ in range(2**_DOUBLINGS):
        is_start[places] = True
        places += jumps.take(places)
    return np.flatnonzero(is_start)


def _walk(
    raw: bytes, position: int, stop: int, bodies: memoryview, jumps: memoryview, leaps: memoryview
) -> tuple[list[int], list[int]]:
    """The places of the events of a track that were read singly, and those where a leap began."""
    found: list[int] = []
    leapt: list[int] = []
    add = found.append
    running = False  # whether a status with two data bytes is in force
    short = False  # or one with a single data byte
    while position < stop:
        if running:
            # A leap that meets an event of size 0 stays there, and must not be taken.
            while (landing := leaps[position]) < stop and jumps[landing]:
                leapt.append(position)
                position = landing
            while position < stop and (size := jumps[position]):
                add(position)
                position += size
        else:
            while position < stop and (size := jumps[position]) - bodies[position] == _TEMPO_BYTES:
                add(position)
                position += size
        if position >= stop:
            break
        if not bodies[position]:
            raise FormatError(f"the delta time at byte {position} is absurdly long")
        body = position + bodies[position]
        lead = raw[body]
        add(position)
        if lead == _META and raw[body + 1] == _END_OF_TRACK:
            return found, leapt
        if lead in (_META, 0xF0, 0xF7):
            position = _after_sized(raw, body + 1 + (lead == _META))
        elif lead > 0xF0:
            position = body + {0xF1: 2, 0xF2: 3, 0xF3: 2}.get(lead, 1)
        elif lead >= 0x80:
            short = 0xC0 <= lead < 0xE0
            running = not short
            position = body + (2 if short else 3)
        elif short or running:
            position = body + (1 if short else 2)
        else:
            raise FormatError(f"the event at byte {body} has no status")
    if position > stop:
        raise FormatError(f"the event at byte {found[-1]} runs past the end of its track")
    return found, leapt


def _after_sized(raw: bytes, position: int) -> int:
    size = 0
    for at in range(position, position + 4):
        size = size << 7 | raw[at] & 0x7F
        if raw[at] < 0x80:
            return at + 1 + size
    raise FormatError(f"the length at byte {position} is absurdly long")
