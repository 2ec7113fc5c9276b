/* Prints the fields of `Layout`, as the compiler finds them in an interpreter's headers. */
#define Py_BUILD_CORE
#include <Python.h>

#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#endif

#define SAY(name, value) printf("%s %ld\n", #name, (long)(value))
#define AT(name, type, field) SAY(name, offsetof(type, field))

int main(void) {
    AT(runtime_interpreters, _PyRuntimeState, interpreters.head);
    AT(interpreter_next, PyInterpreterState, next);
    AT(interpreter_threads, PyInterpreterState, threads.head);
    AT(thread_previous, PyThreadState, prev);
    AT(thread_next, PyThreadState, next);
    AT(thread_interpreter, PyThreadState, interp);
    AT(thread_id, PyThreadState, native_thread_id);
    AT(frame_previous, _PyInterpreterFrame, previous);
    AT(frame_owner, _PyInterpreterFrame, owner);
#if PY_MINOR_VERSION <= 12
    AT(thread_frame, PyThreadState, cframe);
    AT(cframe_frame, _PyCFrame, current_frame);
    AT(cframe_previous, _PyCFrame, previous);
    AT(frame_code, _PyInterpreterFrame, f_code);
    AT(frame_instruction, _PyInterpreterFrame, prev_instr);
#else
    AT(thread_frame, PyThreadState, current_frame);
    AT(frame_code, _PyInterpreterFrame, f_executable);
    AT(frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#ifdef Py_GIL_DISABLED
    AT(frame_copy, _PyInterpreterFrame, tlbc_index);
    AT(code_copies, PyCodeObject, co_tlbc);
#endif
    AT(code_file, PyCodeObject, co_filename);
    AT(code_name, PyCodeObject, co_qualname);
    AT(code_lines, PyCodeObject, co_linetable);
    AT(code_first_line, PyCodeObject, co_firstlineno);
    AT(code_bytecode, PyCodeObject, co_code_adaptive);
    SAY(text_ascii, sizeof(PyASCIIObject));
    SAY(text_compact, sizeof(PyCompactUnicodeObject));
    AT(text_length, PyASCIIObject, length);
    AT(text_state, PyASCIIObject, state);
    AT(object_type, PyObject, ob_type);
    AT(object_size, PyVarObject, ob_size);
    AT(type_name, PyTypeObject, tp_name);
    AT(bytes_data, PyBytesObject, ob_sval);

    PyASCIIObject text = {.state = {.kind = 1, .compact = 1, .ascii = 1}};
    uint32_t state;
    memcpy(&state, &text.state, sizeof(state));
    SAY(text_kind_shift, __builtin_ctz(state));
    /* What the reader takes for granted in every version. */
    bool holds = state >> __builtin_ctz(state) == (1 | 8 | 16) && FRAME_OWNED_BY_FRAME_OBJECT == 2;
    return !holds;
}
