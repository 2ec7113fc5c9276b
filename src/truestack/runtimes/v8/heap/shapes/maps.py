"""What a map says of its objects: their constructor, and their properties' names in order."""

from collections.abc import Sequence
from contextlib import suppress

from truestack.formats.v8_log import join_surrogates
from truestack.model.shapes import Shape
from truestack.runtimes.v8.heap.memory import ARRAY_HEADER, Memory, UnreadableError, half, smi
from truestack.runtimes.v8.heap.objects import Objects

_MOST_PROPERTIES = 32
_LONGEST_NAME, _LONGEST_KEPT = 1 << 16, 80
# V8 allows an object 1,020 properties that have a map, and each adds one to the chain.
_LONGEST_CHAIN = 1100
_MAP_BYTES = 48
_FIRST_NOT_STRING = 0x80
# Map::Bits2::NewTargetIsBaseBit, and an object's field for the properties that do not fit in it.
_IS_OF_BASE_CLASS, _MORE_PROPERTIES = 1, 8
# From src/objects/elements-kind.h. Each is followed by its kind with holes.
_ELEMENTS = ("small integers", "any values", "doubles")


class MapReader:
    """For one heap in one epoch. Every method raises UnreadableError."""

    def __init__(self, memory: Memory, objects: Objects) -> None:
        self._memory, self._objects = memory, objects
        self._known = memory.constant
        self._names: dict[int, str] = {}

    def shape(self, pointer: int) -> Shape:
        fields, kind = self._map(pointer), self._memory.type_by_map(pointer)
        if kind < _FIRST_NOT_STRING or kind == self._known("type_HeapNumber"):
            return Shape("string" if kind < _FIRST_NOT_STRING else "number")
        constructor = self._constructor(fields)
        if kind == self._known("type_JSArray"):
            elements = self._bits(self._byte(fields, "bit_field2"), "bit_field2_elements_kind")
            held = _ELEMENTS[elements // 2] if elements < 2 * len(_ELEMENTS) else None
            holes = " with holes" * (elements % 2)
            return Shape(constructor, elements=held + holes if held else "frozen or sparse values")
        if self._is_dictionary(fields):
            return Shape(constructor, is_dictionary=True)
        keys = [key for key, _, _ in self._descriptors(fields)]
        names = tuple(map(self.name, keys[:_MOST_PROPERTIES]))
        return Shape(constructor, names, len(keys) - len(names))

    def name(self, pointer: int) -> str:
        if pointer not in self._names:
            memory = self._memory
            if (text := memory.string(pointer, _LONGEST_NAME)) is None:
                at = self._known("class_Symbol__name")
                fields = memory.fields(pointer, self._known("type_Symbol"), at + 8)
                text = memory.string(fields[at // 8], _LONGEST_NAME) or "symbol"
                text = text if text.startswith("#") else f"[{text}]"
            self._names[pointer] = join_surrogates(text[:_LONGEST_KEPT])
        return self._names[pointer]

    def _map(self, pointer: int) -> Sequence[int]:
        return self._memory.fields(pointer, self._memory.build.map_type, _MAP_BYTES)

    def _word(self, fields: Sequence[int], name: str) -> int:
        return fields[self._known(f"class_Map__{name}") // 8]

    def _byte(self, fields: Sequence[int], name: str) -> int:
        return half(fields, self._known(f"class_Map__{name}")) & 0xFF

    def _bits(self, value: int, name: str) -> int:
        return (value & self._known(f"{name}_mask")) >> self._known(f"{name}_shift")

    def _is_dictionary(self, fields: Sequence[int]) -> bool:
        flags = half(fields, self._known("class_Map__bit_field3"))
        return bool(flags >> self._known("bit_field3_is_dictionary_map_shift") & 1)

    def _descriptors(self, fields: Sequence[int]) -> list[tuple[int, int, int]]:
        """The name, the details and the value of each property."""
        flags = half(fields, self._known("class_Map__bit_field3"))
        count = self._bits(flags, "bit_field3_number_of_own_descriptors")
        header = self._known("class_DescriptorArray__header_size")
        array = self._word(fields, "instance_descriptors")
        if not count:
            return []
        words = self._memory.fields(array, self._known("type_DescriptorArray"), header + 24 * count)
        rows = words[header // 8 :]
        return list(zip(rows[::3], map(smi, rows[1::3]), rows[2::3], strict=True))

    def _constructor(self, fields: Sequence[int]) -> str:
        """A subclass's map names its base, so the prototype has to tell."""
        with suppress(UnreadableError):
            if not self._byte(fields, "bit_field2") & _IS_OF_BASE_CLASS:
                return self._function_name(
                    self._own(self._word(fields, "prototype"), "constructor")
                )
            for _ in range(_LONGEST_CHAIN):
                earlier = self._word(fields, "constructor_or_back_pointer")
                if self._memory.type_of(earlier) != self._memory.build.map_type:
                    return self._function_name(earlier)
                fields = self._map(earlier)
        return ""

    def _own(self, holder: int, name: str) -> int:
        """Used only for a prototype's constructor."""
        fields = self._map(self._memory.word(holder - 1))
        for key, details, value in self._descriptors(fields):
            if self.name(key) != name:
                continue
            if self._bits(details, "prop_location") != self._known("prop_location_Field"):
                return value
            index = self._bits(details, "prop_index")
            first = self._byte(fields, "inobject_properties_start_or_constructor_function_index")
            inside = self._byte(fields, "instance_size_in_words") - first
            if index < inside:
                return self._memory.word(holder - 1 + 8 * (first + index))
            more = self._memory.word(holder - 1 + _MORE_PROPERTIES)
            return self._memory.word(more - 1 + ARRAY_HEADER + 8 * (index - inside))
        raise UnreadableError("no such property")

    def _function_name(self, closure: int) -> str:
        memory, at = self._memory, self._memory.layout.shared_name
        shared = self._objects.shared_by(closure)
        plain = memory.fields(shared, memory.build.shared_type, at + 8)[at // 8]
        name = memory.string(plain, _LONGEST_NAME) or self._objects.function(shared).name
        return name[:_LONGEST_KEPT]
