"""How the frames of one Dask message travel.

A small message is one weft message. A large one is a layout, and then one post that lands in
buffers which the reader has made from that layout.
"""

from __future__ import annotations

import itertools
import json
import struct
from collections.abc import Callable, Sequence

from distributed.protocol.utils import address_of_memoryview, pack_frames_prelude, unpack_frames

LARGE_MESSAGE_BYTES = 1 << 20
_OWN_BUFFER_BYTES = 64 << 10

Layout = list[list[int]]
"""For each buffer at the reader, the sizes of the frames in it."""


def pack(frames: Sequence[memoryview]) -> list[bytes | memoryview]:
    """Gives the parts of a small message."""
    return [pack_frames_prelude(frames), *frames]


def unpack(message: memoryview) -> list[memoryview]:
    """Gives the frames of a small message, as views of it. Raises ValueError."""
    try:
        frames: list[memoryview] = unpack_frames(message)
    except (struct.error, AssertionError) as failure:
        raise ValueError("a message is not a list of frames") from failure
    if (
        not frames
        or 8 + sum(8 + frame.nbytes for frame in frames) != message.nbytes
        or (pack_frames_prelude(frames) != message[: 8 + 8 * len(frames)])
    ):
        raise ValueError("a message's frames do not add up")
    return frames


def lay_out(frames: Sequence[memoryview]) -> tuple[bytes, list[bytes | memoryview]]:
    """Gives the layout to send, and the buffers to post.

    A large frame gets a buffer of its own, which is aligned and can be freed alone. The shards that
    Dask cuts one array into share theirs, since Dask would otherwise copy them together.
    """
    groups: list[list[memoryview]] = []
    for frame in frames:
        if groups and _belongs_to(groups[-1], frame):
            groups[-1].append(frame)
        else:
            groups.append([frame])
    buffers: list[bytes | memoryview] = []
    for group in groups:
        if group[0].nbytes >= _OWN_BUFFER_BYTES:
            buffers += group
        else:
            buffers.append(b"".join(group))
    return json.dumps([[frame.nbytes for frame in group] for group in groups]).encode(), buffers


def _belongs_to(group: list[memoryview], frame: memoryview) -> bool:
    if group[0].nbytes < _OWN_BUFFER_BYTES:
        return frame.nbytes < _OWN_BUFFER_BYTES
    end: int = address_of_memoryview(group[-1]) + group[-1].nbytes
    return frame.nbytes > 0 and end == address_of_memoryview(frame)


def make_room(
    encoded: memoryview, allocate: Callable[[int], memoryview]
) -> tuple[list[memoryview], list[memoryview]]:
    """Gives the buffers to receive into, and the frames as views of them. Raises ValueError."""
    try:
        layout: Layout = json.loads(bytes(encoded))
    except RecursionError as failure:
        raise ValueError("the layout of a message is nested too deeply") from failure
    if not isinstance(layout, list) or not all(
        isinstance(sizes, list) and all(type(size) is int and size >= 0 for size in sizes)
        for sizes in layout
    ):
        raise ValueError("the layout of a message is not lists of sizes")
    buffers = [allocate(sum(sizes)) for sizes in layout]
    frames = [
        buffer[start:end]
        for buffer, sizes in zip(buffers, layout)
        for start, end in itertools.pairwise(itertools.accumulate(sizes, initial=0))
    ]
    return buffers, frames
