/* Has CPython run each Python function through its trampoline, by the hook of PEP 523.
 *
 * CPython's own support for perf does the same, but cannot fail open: it writes to a descriptor that
 * the program may have reused, crashes on a name that is not UTF-8 and, in some versions, after a fork,
 * and runs deep recursion out of C stack. This uses only exported functions, and no layout.
 */
#include "python.h"

#include <pthread.h>
#include <sys/resource.h>
#include <time.h>

#include "modules.h"
#include "notices.h"
#include "settings.h"

/* Under the hook each call takes C stack, and in some versions counts against a limit of C calls.
 * We give up after this much, and after a quarter of a small stack. */
enum { STACK_BUDGET = 1280 << 10, SMALL_STACK_BUDGET = 64 << 10, ONE_ARGUMENT = 0x0008 };
enum { PAUSE_NS = 50 * 1000, MOST_PAUSES = 2000 };

/* PyMethodDef */
typedef struct {
    const char *name;
    PyObject *(*call)(PyObject *self, PyObject *argument);
    int flags;
    const char *documentation;
} Method;

#define FUNCTIONS(X)                                                           \
    X(PyObject *, _PyEval_EvalFrameDefault, void *, void *, int)               \
    X(Evaluator *, _PyInterpreterState_GetEvalFrameFunc, void *)               \
    X(void, _PyInterpreterState_SetEvalFrameFunc, void *, Evaluator *)         \
    X(void *, PyInterpreterState_Get, void)                                    \
    X(void *, PyInterpreterState_Main, void)                                   \
    X(PyObject *, PyUnstable_InterpreterFrame_GetCode, void *)                 \
    X(ssize_t, PyUnstable_Eval_RequestCodeExtraIndex, void *)                  \
    X(int, PyUnstable_Code_GetExtra, PyObject *, ssize_t, void *)              \
    X(int, PyUnstable_Code_SetExtra, PyObject *, ssize_t, void *)              \
    X(PyObject *, PyErr_GetRaisedException, void)                              \
    X(void, PyErr_SetRaisedException, PyObject *)                              \
    X(PyObject *, PyObject_GetAttrString, PyObject *, const char *)            \
    X(PyObject *, PyObject_CallOneArg, PyObject *, PyObject *)                 \
    X(PyObject *, PyUnicode_AsEncodedString, PyObject *, const char *, const char *) \
    X(const char *, PyBytes_AsString, PyObject *)                              \
    X(PyObject *, PySys_GetObject, const char *)                               \
    X(int, PySys_SetObject, const char *, PyObject *)                          \
    X(PyObject *, PyCFunction_NewEx, Method *, PyObject *, PyObject *)         \
    X(void, Py_DecRef, PyObject *)

#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
FUNCTIONS(DECLARE)

static void *interpreter;
static ssize_t extra_index;
static size_t stack_budget;
/* For a function that cannot have its own. The recorder shows it as a gap. */
static Trampoline *unnamed;
static bool is_naming, can_name = true;
static __thread uintptr_t stack_floor;

static Evaluator evaluate;

static void stop(void) {
    if (_PyInterpreterState_GetEvalFrameFunc(interpreter) == evaluate)
        _PyInterpreterState_SetEvalFrameFunc(interpreter, _PyEval_EvalFrameDefault);
}

static size_t size_of_stack(void) {
    struct rlimit limit = {0};
    if (SYSTEM_CALL(SYS_gettid) == SYSTEM_CALL(SYS_getpid) &&
        SYSTEM_CALL(SYS_getrlimit, RLIMIT_STACK, &limit) == 0)
        return limit.rlim_cur;
    /* An old glibc has these in another library than its main one. */
    int (*get)(pthread_t, pthread_attr_t *) = find_symbol("pthread_getattr_np");
    int (*get_size)(pthread_attr_t *, size_t *) = find_symbol("pthread_attr_getstacksize");
    pthread_attr_t attributes;
    size_t size = SMALL_STACK_BUDGET;
    if (get && get_size && get(pthread_self(), &attributes) == 0) {
        get_size(&attributes, &size);
        pthread_attr_destroy(&attributes);
    }
    return size;
}

static bool is_too_deep(void) {
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if (!stack_floor) {
        int programs_error = errno;
        size_t quarter = size_of_stack() / 4;
        stack_floor = here - (quarter < stack_budget ? quarter : stack_budget);
        errno = programs_error;
    }
    return here < stack_floor;
}

static PyObject *encoded_attribute(PyObject *code, const char *name) {
    PyObject *text = PyObject_GetAttrString(code, name);
    PyObject *bytes = text ? PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace") : NULL;
    Py_DecRef(text);
    return bytes;
}

/* Without the GIL another thread may be naming, and a call that went without a name might run for
 * hours. But that thread may be lost in a fork, or be waiting for this one, so we give up once. */
static bool begin_naming(void) {
    static bool is_stuck;
    for (int pauses = 0; __atomic_test_and_set(&is_naming, __ATOMIC_ACQUIRE); pauses++) {
        if (is_stuck || (is_stuck = pauses == MOST_PAUSES)) return false;
        SYSTEM_CALL(SYS_nanosleep, &(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
    }
    return is_stuck = false, true;
}

static __attribute__((noinline)) Trampoline *first_trampoline_of(PyObject *code) {
    if (!can_name || !begin_naming()) return unnamed;
    int programs_error = errno;
    PyObject *being_thrown = PyErr_GetRaisedException();
    PyObject *function = encoded_attribute(code, "co_qualname");
    PyObject *file = function ? encoded_attribute(code, "co_filename") : NULL;
    Trampoline *made = NULL;
    if (file) can_name = (made = new_trampoline(PyBytes_AsString(function), PyBytes_AsString(file)));
    if (made) PyUnstable_Code_SetExtra(code, extra_index, made);
    Py_DecRef(function), Py_DecRef(file);
    PyErr_SetRaisedException(being_thrown);
    errno = programs_error;
    __atomic_clear(&is_naming, __ATOMIC_RELEASE);
    return made ? made : unnamed;
}

static Trampoline *trampoline_of(void *frame) {
    PyObject *code = PyUnstable_InterpreterFrame_GetCode(frame);
    Trampoline *known = NULL;
    PyUnstable_Code_GetExtra(code, extra_index, &known);
    if (!known) known = first_trampoline_of(code);
    Py_DecRef(code);
    return known;
}

static PyObject *evaluate(void *thread, void *frame, int throws) {
    if (!is_too_deep()) return trampoline_of(frame)(thread, frame, throws, _PyEval_EvalFrameDefault);
    /* From here on, calls from Python to Python take no C stack. */
    post_notice(PYTHON_TOO_DEEP);
    stop();
    return unnamed(thread, frame, throws, _PyEval_EvalFrameDefault);
}

/* CPython refuses to switch its own trampolines on while another hook is set. */
static PyObject *activate_stack_trampoline(PyObject *original, PyObject *backend) {
    bool was_ours = _PyInterpreterState_GetEvalFrameFunc(interpreter) == evaluate;
    stop();
    PyObject *result = PyObject_CallOneArg(original, backend);
    if (was_ours && !result) _PyInterpreterState_SetEvalFrameFunc(interpreter, evaluate);
    return result;
}

static void give_way_when_asked(void) {
    static Method method = {"activate_stack_trampoline", activate_stack_trampoline, ONE_ARGUMENT};
    PyObject *original = PySys_GetObject(method.name);
    PyObject *wrapper = original ? PyCFunction_NewEx(&method, original, NULL) : NULL;
    if (wrapper) PySys_SetObject(method.name, wrapper);
    Py_DecRef(wrapper);
}

static bool has_functions(void) {
    Module python = module_at(find_symbol("Py_Version"));
#define FIND(result, name, ...) (name = symbol_in(&python, #name)) &&
    return FUNCTIONS(FIND) true;
}

static bool is_set(const char *name, bool counts_zero) {
    const char *value = variable_in(environ, name);
    return value && *value && (counts_zero || *value != '0');
}

static void start(void) {
    Version version = python_version();
    bool lacks_gil = find_symbol("_Py_DecRefShared");
    if (!has_trait(version, lacks_gil ? PYTHON_TAKES_TRAMPOLINES_WITHOUT_GIL : PYTHON_TAKES_TRAMPOLINES) ||
        !has_functions())
        return post_notice(PYTHON_UNKNOWN_VERSION);
    void *current = PyInterpreterState_Get();
    if (current != PyInterpreterState_Main() ||
        _PyInterpreterState_GetEvalFrameFunc(current) != _PyEval_EvalFrameDefault)
        return;
    if (is_set("PYTHONPERFSUPPORT", true)) return post_notice(PYTHON_SWITCHED_OFF);
    if (has_trait(version, PYTHON_MAY_HAVE_JIT) && is_set("PYTHON_JIT", false))
        return post_notice(PYTHON_JIT_IS_ON);
    if (!unnamed && !(unnamed = new_trampoline("", ""))) return;
    if ((extra_index = PyUnstable_Eval_RequestCodeExtraIndex(NULL)) < 0) return;
    interpreter = current;
    stack_budget = has_trait(version, PYTHON_HAS_LITTLE_C_RECURSION) ? SMALL_STACK_BUDGET : STACK_BUDGET;
    give_way_when_asked();
    _PyInterpreterState_SetEvalFrameFunc(interpreter, evaluate);
}

/* sitecustomize.py gets here by importing this library. No module is made, since the layout of its
 * definition differs between builds; the import fails, as that file expects. */
EXPORTED PyObject *PyInit_truestack_calls(void) {
    if (*settings.folder) start();
    return NULL;
}
