"""Registers code through gdb's JIT interface: a list of ELF files in our memory."""

import ctypes
import functools
import os

from truestack.emit import elf_images
from truestack.emit.code_object import Code, check_address, check_architecture
from truestack.emit.emit_error import EmitError
from truestack.emit.guarded_file import memory_file, moved_up
from truestack.emit.lock import LOCK
from truestack.emit.registration import Registration
from truestack.emit.targets import target

# These and the two structs are jit_actions_t, jit_code_entry and jit_descriptor, in gdb/jit.h.
_REGISTER, _UNREGISTER = 1, 2


class _Entry(ctypes.Structure):
    _fields_ = (
        ("next", ctypes.c_void_p),
        ("previous", ctypes.c_void_p),
        ("image", ctypes.c_char_p),
        ("image_size", ctypes.c_uint64),
    )


class Descriptor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32),
        ("action", ctypes.c_uint32),
        ("relevant", ctypes.c_void_p),
        ("first", ctypes.c_void_p),
    )


def register_with_gdb(code: Code, address: int) -> Registration:
    """For code outside an `Arena`. A debugger that attaches later finds it too."""
    check_address(code, address)
    check_architecture(code, target().architecture.name)
    image = elf_images.symbol_file(code, address, target())
    entry = _Entry(None, None, image, len(image))
    with LOCK:
        descriptor = _descriptor()
        entry.next = descriptor.first
        if entry.next:
            _Entry.from_address(entry.next).previous = ctypes.addressof(entry)
        descriptor.first = ctypes.addressof(entry)
        _notify(_REGISTER, entry)
    return Registration(functools.partial(_unregister, entry))


def _unregister(entry: _Entry) -> None:
    if entry.next:
        _Entry.from_address(entry.next).previous = entry.previous
    if entry.previous:
        _Entry.from_address(entry.previous).next = entry.next
    else:
        _descriptor().first = entry.next
    _notify(_UNREGISTER, entry)


def _notify(action: int, entry: _Entry) -> None:
    """Calls the empty function on which gdb keeps a breakpoint."""
    descriptor = _descriptor()
    descriptor.action, descriptor.relevant = action, ctypes.addressof(entry)
    getattr(_library(), elf_images.REGISTER_FUNCTION)()


@functools.cache
def _descriptor() -> Descriptor:
    return Descriptor.in_dll(_library(), elf_images.DESCRIPTOR)


@functools.cache
def _library() -> ctypes.PyDLL:
    try:
        file = moved_up(memory_file("truestack-gdb", elf_images.interface_library(target())))
        # gdb opens the same path, so the descriptor stays open and the path cannot say "self".
        return ctypes.PyDLL(f"/proc/{os.readlink('/proc/self')}/fd/{file}")
    except (OSError, AttributeError) as error:
        raise EmitError(f"cannot load the library that gdb looks for: {error}") from None
