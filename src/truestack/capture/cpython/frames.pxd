cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from truestack.capture.plumbing cimport Space

# As `layouts.Layout`.
cdef struct Layout:
    int32_t runtime_interpreters, interpreter_next, interpreter_threads
    int32_t thread_previous, thread_next, thread_interpreter, thread_id, thread_frame
    int32_t frame_previous, frame_code, frame_instruction, frame_owner
    int32_t code_file, code_name, code_lines, code_first_line, code_bytecode
    int32_t text_ascii, text_compact, text_length, text_state, text_kind_shift
    int32_t object_type, object_size, type_name, bytes_data
    int32_t cframe_frame, cframe_previous, frame_copy, code_copies

cdef struct Site:
    Layout layout
    uint64_t runtime
    # A word of the interpreter's own code, and its address. An exec takes it away.
    uint64_t proof, proof_at
    # Its threads know themselves by other ids than we do.
    bint is_nested

cdef enum Outcome:
    READ
    # The process no longer has that interpreter.
    GONE

cdef struct Work


@cython.final
cdef class Interpreter:
    cdef Site site


@cython.final
cdef class FrameReader:
    cdef Work* work
    # The last reading, as model/described.pxd has it. Empty for a thread that runs no Python.
    cdef Space result

    cdef Outcome read_site(self, const Site* site, uint32_t pid, uint32_t tid, uint64_t sp) noexcept nogil
