"""Looks up stacks by their ids, with their frames and the source text of those."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from truestack.fleet import layout, schema
from truestack.fleet.engine import EngineError, batches, give, lists_of, scan
from truestack.fleet.frame_columns import frame_of
from truestack.fleet.reading.choice import Choice
from truestack.fleet.reading.rows import Rows
from truestack.model.builder import ProfileBuilder
from truestack.model.source_versions import unversioned
from truestack.model.stack_tree import StackTree

_FILE, _SOURCE_ID = map(list(schema.FRAME).index, ("file", "source_id"))


def add_stacks(
    choice: Choice, rows: Rows, builder: ProfileBuilder, stack_ids: NDArray[np.int64]
) -> NDArray[np.int32]:
    """Gives the node of each of the ids, which are distinct and in order."""
    give(choice.connection, "wanted_stacks", stack_id=stack_ids)
    tree, nodes = StackTree(), np.full(len(stack_ids), -1, np.int32)
    numbers: dict[int, int] = {}
    found = f"FROM ({rows.dictionary('stacks')}) SEMI JOIN wanted_stacks USING (stack_id)"
    for batch in batches(choice.connection, f"SELECT stack_id, frame_ids {found}"):
        bounds, items = lists_of(batch, "frame_ids")
        ids, listed = np.unique(items, return_inverse=True)
        frames = np.array([numbers.setdefault(id_, len(numbers)) for id_ in ids.tolist()], np.int32)
        nodes[stack_ids.searchsorted(batch["stack_id"].to_numpy())] = tree.graft_expanded(
            np.full(batch.num_rows, -1, np.int32),
            np.arange(batch.num_rows, dtype=np.int32),
            bounds,
            frames[listed],
        )
    frames = _add_frames(choice, rows, builder, np.array(list(numbers), np.int64))
    if (nodes < 0).any() or (frames < 0).any():
        raise LookupError("a stack or a frame is missing")
    return builder.stacks.graft(tree.parents, tree.frames, frames)[nodes]


def _add_frames(
    choice: Choice, rows: Rows, builder: ProfileBuilder, frame_ids: NDArray[np.int64]
) -> NDArray[np.int32]:
    give(choice.connection, "wanted_frames", frame_id=frame_ids, number=np.arange(len(frame_ids)))
    found = choice.fetch(
        f"""SELECT DISTINCT {", ".join(schema.FRAME)}, number
            FROM ({rows.dictionary("frames")}) JOIN wanted_frames USING (frame_id) ORDER BY ALL"""
    )
    names = _add_sources(choice, builder, ((row[_FILE], row[_SOURCE_ID]) for row in found))
    frames = np.full(len(frame_ids), -1, np.int32)
    for *row, number in found:
        file = names.get((row[_FILE], row[_SOURCE_ID]), row[_FILE])
        frames[number] = builder.frame(frame_of(row, file))
    return frames


def _add_sources(
    choice: Choice, builder: ProfileBuilder, files: Iterable[tuple[str, str | None]]
) -> dict[tuple[str, str], str]:
    """The name of each text. One that is not in the place leaves its file's name as it is."""
    versions = sorted({(file, id_) for file, id_ in files if id_})
    texts = _texts(choice, {id_ for _, id_ in versions})
    return {
        (file, id_): builder.texts.keep(unversioned(file), texts[id_])
        for file, id_ in versions
        if id_ in texts
    }


def _texts(choice: Choice, ids: set[str]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for service in sorted({dict(each).get("service", "") for each in choice.origins.values()}):
        folder = layout.service_folder(service)
        keys = [layout.SourceKey(folder, id_).key for id_ in sorted(ids - texts.keys())]
        with choice.place.as_files(keys) as paths:
            found = {key: path for key, path in zip(keys, paths, strict=True) if path}
            texts |= _read(choice, found)
    return texts


def _read(choice: Choice, files: dict[str, Path]) -> dict[str, str]:
    """A text's id is its checksum. A file that fails is found by halving."""
    if not files:
        return {}
    with suppress(EngineError, UnicodeDecodeError):
        found = choice.fetch(f"SELECT text FROM {scan(files.values())} WHERE text IS NOT NULL")
        texts = {layout.content_id(text.encode()): text for (text,) in found}
        if texts.keys() == {path.stem for path in files.values()}:
            return texts
    if len(files) == 1:
        choice.skipped |= dict.fromkeys(files, "it does not hold the text that it is named for")
        return {}
    items, half = list(files.items()), len(files) // 2
    return _read(choice, dict(items[:half])) | _read(choice, dict(items[half:]))
