"""The words for the shapes that an access has met, for every view."""

import dataclasses
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from truestack.analysis.deopts import DeoptSite
from truestack.model.shapes import SeenShapes, Shape

_SHAPES_SHOWN = 3
_PROPERTIES_SHOWN = 4
_LONGEST_NAME = 30


def shapes_sentence(seen: SeenShapes) -> str:
    texts = list(dict.fromkeys(shape_texts(seen.shapes)))
    listed = ", ".join(texts[:_SHAPES_SHOWN])
    lead = f"It met {seen.count:,} shapes"
    if seen.is_megamorphic:
        lead = f"Such uses of .{_short(seen.property or '')} met at least {seen.count:,} shapes"
    if len(seen.shapes) == 1:
        return f"{lead}, all {listed}: their prototypes or the types of their values differ."
    return f"{lead}{':' if len(texts[:_SHAPES_SHOWN]) == seen.count else ', such as'} {listed}."


def site_explanation(site: DeoptSite) -> str:
    return f"{shapes_sentence(site.shapes)} {site.explanation}" if site.shapes else site.explanation


def shape_texts(shapes: Sequence[Shape]) -> list[str]:
    """Long lists of properties are shown from about where they first differ."""
    lists = [each.properties for each in shapes if each.properties]
    shared = next((at for at, names in enumerate(zip_longest(*lists)) if len(set(names)) > 1), 0)
    return [_text(each, max(shared - 1, 0)) for each in shapes]


def shapes_document(seen: SeenShapes) -> dict[str, Any]:
    return {
        "property": seen.property,
        "shape_count": seen.count,
        "shapes": list(map(dataclasses.asdict, seen.shapes)),
    }


def _text(shape: Shape, start: int) -> str:
    name = "" if shape.constructor == "Object" else _short(shape.constructor)
    if shape.elements:
        return f"{name or 'array'} of {shape.elements}"
    if shape.is_dictionary:
        return f"{name or 'object'} as a hash table"
    if name and not shape.properties:
        return name
    start = min(start, max(len(shape.properties) - _PROPERTIES_SHOWN, 0))
    end = start + _PROPERTIES_SHOWN
    names = ["…"] * (start > 0) + list(map(_short, shape.properties[start:end]))
    names += ["…"] * (end < len(shape.properties) + shape.more)
    return f"{name} {{{', '.join(names)}}}".lstrip()


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
