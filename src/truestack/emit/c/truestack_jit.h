/* truestack_jit.h: describes a JIT's code to truestack and perf. MIT licence.
 *
 * It writes jit-<pid>.dump and jit-<pid>.positions, with the same bytes as Python's truestack.emit.
 * C99 or C++, Linux on x86-64 or AArch64, and nothing but libc. truestack's docs/jit-authors-c.md
 * is the guide, and `truestack header --example` names a whole JIT that uses it.
 *
 * Include it anywhere. In one source file, define TRUESTACK_JIT_IMPLEMENTATION and include it first.
 *
 * Failing open  Nothing aborts, or changes errno (but for a tsj_open that fails). A null dump or
 *               CFI builder is accepted everywhere, so a JIT that is not profiled passes null.
 *               A call that returns `const char *` gives null, or a static sentence on why it
 *               was refused. The first misuse and the first failure also go to standard error.
 * Ownership     Every call copies what it needs. Scripts and functions last as long as their dump.
 * Threads       Any thread may use a dump; one lock orders the records. A CFI builder is for one
 *               thread at a time. No call is safe in a signal handler.
 * Forks         A child starts its own files at its first record, and does not repeat inherited
 *               code. Its scripts and functions stay valid. After exec, tsj_open continues the dump.
 * Kills         Nothing is buffered, so every call that has returned is in the file.
 */

/* Under -std=c99 and the like, libc hides what the implementation needs. */
#if defined(TRUESTACK_JIT_IMPLEMENTATION) && !defined(_GNU_SOURCE) && \
    (defined(__STRICT_ANSI__) || defined(_POSIX_C_SOURCE) || defined(_XOPEN_SOURCE))
#define _GNU_SOURCE
#endif

#ifndef TRUESTACK_JIT_H
#define TRUESTACK_JIT_H

#include <stddef.h>
#include <stdint.h>

/* Hidden, so that two libraries with different versions of this file do not mix them. */
#ifndef TSJ_API
#define TSJ_API __attribute__((visibility("hidden")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Call frame information -------------------------------------------------------------------
 * Report each instruction's effect after appending it:
 *     tsj_cfi_push(tsj_cfi_at(cfi, size_so_far), TSJ_RBX);
 * A builder keeps its first mistake, for tsj_cfi_error and tsj_load to return. */

typedef struct tsj_cfi tsj_cfi;

/* Registers go by their DWARF numbers. */
#if defined(__x86_64__)
enum {
    TSJ_RAX, TSJ_RDX, TSJ_RCX, TSJ_RBX, TSJ_RSI, TSJ_RDI, TSJ_RBP, TSJ_RSP,
    TSJ_R8, TSJ_R9, TSJ_R10, TSJ_R11, TSJ_R12, TSJ_R13, TSJ_R14, TSJ_R15, TSJ_RIP,
    TSJ_FP = TSJ_RBP, TSJ_SP = TSJ_RSP
};
#elif defined(__aarch64__)
enum { TSJ_FP = 29, TSJ_LR, TSJ_SP };
#define TSJ_X(number) (number)
#define TSJ_D(number) (64 + (number))
#endif

TSJ_API tsj_cfi *tsj_cfi_new(void);
TSJ_API void tsj_cfi_delete(tsj_cfi *cfi);
/* What is reported next holds from this code offset: the end of the instruction. Returns `cfi`. */
TSJ_API tsj_cfi *tsj_cfi_at(tsj_cfi *cfi, size_t offset);
/* `push rbx`, or `str x19, [sp, #-16]!`. It also serves for spills. */
TSJ_API void tsj_cfi_push(tsj_cfi *cfi, int reg);
TSJ_API void tsj_cfi_pop(tsj_cfi *cfi, int reg);
/* `stp x29, x30, [sp, #-16]!` and `ldp x29, x30, [sp], #16`. */
TSJ_API void tsj_cfi_push_pair(tsj_cfi *cfi, int first, int second);
TSJ_API void tsj_cfi_pop_pair(tsj_cfi *cfi, int first, int second);
/* The stack grows by `size` bytes, or shrinks if that is negative. */
TSJ_API void tsj_cfi_adjust_stack(tsj_cfi *cfi, int size);
/* The register becomes the stack pointer plus `offset`, which may then change unreported. */
TSJ_API void tsj_cfi_set_frame(tsj_cfi *cfi, int reg, int offset);
/* The stack pointer becomes the frame register minus `offset`. */
TSJ_API void tsj_cfi_leave_frame(tsj_cfi *cfi, int offset);
/* The caller's value is stored at the stack pointer plus `offset`, or copied to `holder`. */
TSJ_API void tsj_cfi_save(tsj_cfi *cfi, int reg, int offset);
TSJ_API void tsj_cfi_save_in(tsj_cfi *cfi, int reg, int holder);
TSJ_API void tsj_cfi_restore(tsj_cfi *cfi, int reg);
/* Around an epilogue that has more code after it. */
TSJ_API void tsj_cfi_remember_state(tsj_cfi *cfi);
TSJ_API void tsj_cfi_restore_state(tsj_cfi *cfi);
/* A return or a tail call. Adds no rule, but checks that the frame is gone. */
TSJ_API void tsj_cfi_ret(tsj_cfi *cfi);
/* Declares that the function has no epilogue. */
TSJ_API void tsj_cfi_never_returns(tsj_cfi *cfi);
/* The first mistake so far, or null. If there is one and `offset` is given, it says where. */
TSJ_API const char *tsj_cfi_error(const tsj_cfi *cfi, size_t *offset);

/* ---- Code and its source ----------------------------------------------------------------------
 * Text is UTF-8. Lines and columns count from 1, and 0 is unknown. */

typedef struct tsj_dump tsj_dump;
typedef struct tsj_script tsj_script;
typedef struct tsj_function tsj_function;

/* A place in a function. If that was inlined, `inlined_at` is the call. The chain must end in the
 * function that was compiled. */
typedef struct tsj_position {
    const tsj_function *function;
    uint32_t line, column;
    const struct tsj_position *inlined_at;
} tsj_position;

/* It holds from its offset until the next row's. Of several at one offset, the last holds. */
typedef struct tsj_row {
    size_t offset;
    tsj_position position;
} tsj_row;

/* All but the first two may be zero. In memory, the object is laid out like this:
 *     | instructions | metadata | padding to 8 | length: u64 | .eh_frame | .eh_frame_hdr |
 * Without CFI it ends after the metadata. */
typedef struct tsj_code {
    const tsj_function *function;
    /* The one code size, of the load record and the FDE: the instructions, without metadata. */
    size_t size;
    const tsj_cfi *cfi;
    const tsj_row *rows;
    size_t row_count;
    const char *tier;
    size_t metadata_size;
    /* A copy of the instructions, if they cannot be read at the address where they run. */
    const void *instructions;
} tsj_code;

/* The room to give it, which includes the gap that stock perf needs after the instructions. */
TSJ_API size_t tsj_object_size(const tsj_code *code);
/* Where .eh_frame starts in the object. */
TSJ_API size_t tsj_unwinding_offset(const tsj_code *code);
/* Fills in what follows the metadata, as for __register_frame. Profilers do not need it. */
TSJ_API const char *tsj_write_tables(const tsj_code *code, void *object);

/* ---- The dump -------------------------------------------------------------------------------- */

enum {
    TSJ_NO_UNWINDING = 1, /* leave out record 4, for which old versions of perf reject a dump */
    TSJ_IN_MEMORY = 2,    /* no file on disk: it serves `truestack record`, but not perf */
    TSJ_QUIET = 4         /* nothing on standard error */
};

/* Writes to `folder`, or else $JITDUMPDIR, or else the current folder. Opening a folder again gives
 * the same dump. Returns null with errno set if it cannot; EBUSY says that the folder is open with
 * other flags, or that another JIT in this process writes there. */
TSJ_API tsj_dump *tsj_open(const char *folder, unsigned flags);
/* Optional. The last close frees the dump with its scripts and functions. */
TSJ_API void tsj_close(tsj_dump *dump);

/* Give `text` only if a profiler could not read the source from `name`. Equal arguments give the
 * same result, in these two; wrong ones give null. */
TSJ_API const tsj_script *tsj_define_script(tsj_dump *dump, const char *name, const char *text);
/* `kind` is null for "jit", or "js", "python", "wasm", "regexp", "builtin" or "native". `internal`
 * is for the JIT's own machinery, which reports fold into its caller. */
TSJ_API const tsj_function *tsj_define_function(tsj_dump *dump, const char *name,
                                                const tsj_script *script, uint32_t line,
                                                uint32_t column, const char *kind, int internal);

/* Call it once the code is in place and relocated, and before it first runs. If this or a move is
 * refused, the profile gets a warning, and any code that it overlaps is unloaded. */
TSJ_API const char *tsj_load(tsj_dump *dump, const tsj_code *code, const void *address);
/* The code was copied, and nothing runs at its old address. `instructions` is as in tsj_code. */
TSJ_API const char *tsj_move(tsj_dump *dump, const void *old_address, const void *new_address,
                             const void *instructions);
/* The code is gone, and its address may be used again. */
TSJ_API const char *tsj_unload(tsj_dump *dump, const void *address);
/* The code is given up. `position` is that of the check that failed. `kind` is null for "eager",
 * and `explanation` may be null. */
TSJ_API const char *tsj_deopt(tsj_dump *dump, const void *address, const tsj_position *position,
                              const char *reason, const char *kind, const char *explanation);
/* Adds a sentence to the warnings of truestack's profile. */
TSJ_API const char *tsj_warn(tsj_dump *dump, const char *text);

#ifdef __cplusplus
}
#endif
#endif /* TRUESTACK_JIT_H. All that follows is private. */

#if defined(TRUESTACK_JIT_IMPLEMENTATION) && !defined(TRUESTACK_JIT_IMPLEMENTED)
#define TRUESTACK_JIT_IMPLEMENTED

#if !defined(__linux__) || !defined(__LP64__) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || \
    !(defined(__x86_64__) || defined(__aarch64__))
#error "truestack_jit.h supports Linux on x86-64 and AArch64"
#endif

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#if !defined(MAP_ANONYMOUS) || !defined(CLOCK_MONOTONIC)
#error "with TRUESTACK_JIT_IMPLEMENTATION, include truestack_jit.h before any other header"
#endif

/* ---- The processor: the x86-64 psABI, and Arm's aapcs64 and aadwarf64 ---- */

#if defined(__x86_64__)
enum {
    TSJ_ELF_MACHINE = 62, TSJ_REGISTERS = 17, TSJ_RETURN_COLUMN = 16,
    TSJ_CODE_ALIGNMENT = 1, TSJ_ENTRY_HEIGHT = 8, TSJ_PUSH_SIZE = 8, TSJ_MEMFD_CREATE = 319
};
static int tsj_is_register(int reg) { return reg >= 0 && reg < TSJ_REGISTERS; }
static int tsj_is_preserved(int reg) {
    return reg == TSJ_RBX || reg == TSJ_RBP || (reg >= TSJ_R12 && reg <= TSJ_R15);
}
#else
enum {
    TSJ_ELF_MACHINE = 183, TSJ_REGISTERS = 96, TSJ_RETURN_COLUMN = 30,
    TSJ_CODE_ALIGNMENT = 4, TSJ_ENTRY_HEIGHT = 0, TSJ_PUSH_SIZE = 16, TSJ_MEMFD_CREATE = 279
};
static int tsj_is_register(int reg) {
    return (reg >= 0 && reg <= TSJ_SP) || (reg >= TSJ_D(0) && reg < TSJ_REGISTERS);
}
static int tsj_is_preserved(int reg) {
    return (reg >= TSJ_X(19) && reg <= TSJ_LR) || (reg >= TSJ_D(8) && reg <= TSJ_D(15));
}
#endif

enum {
    TSJ_SLOT = 8, TSJ_MAX_REMEMBERED = 4096, TSJ_MAX_INLINING = 1000,
    TSJ_MAX_RECORD = 1 << 30, TSJ_MAX_CODE = 1 << 29, TSJ_MAX_NAME = 1 << 20, TSJ_MAX_PATH = 4096
};

static const char tsj_no_memory[] = "out of memory";

/* ---- Bytes that grow. Once memory has run out, they take no more and say so. ---- */

typedef struct {
    unsigned char *data;
    size_t size, capacity;
    int failed;
} tsj_bytes;

static void tsj_put(tsj_bytes *out, const void *data, size_t size) {
    if (out->failed || !size) return;
    if (size > out->capacity - out->size) {
        int error = errno;
        size_t capacity = out->size + size + out->size / 2 + 64;
        void *larger = realloc(out->data, capacity);
        errno = error;
        if (!larger) {
            out->failed = 1;
            return;
        }
        out->data = (unsigned char *)larger;
        out->capacity = capacity;
    }
    memcpy(out->data + out->size, data, size);
    out->size += size;
}

static void tsj_put_int(tsj_bytes *out, uint64_t value, size_t size) { tsj_put(out, &value, size); }
static void tsj_put_text(tsj_bytes *out, const char *text) { tsj_put(out, text, strlen(text)); }

static void tsj_put_uleb(tsj_bytes *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7) tsj_put_int(out, value | 0x80, 1);
    tsj_put_int(out, value, 1);
}

static void tsj_put_sleb(tsj_bytes *out, int64_t value) {
    for (; value < -0x40 || value >= 0x40; value >>= 7) tsj_put_int(out, (uint64_t)value | 0x80, 1);
    tsj_put_int(out, (uint64_t)value & 0x7f, 1);
}

static size_t tsj_padded(size_t size) { return (size + 7) / 8 * 8; }

/* ---- CFI: sections 6.4.2 and 7.24 of DWARF 5 ---- */

enum {
    TSJ_DW_ADVANCE = 0x40, TSJ_DW_OFFSET = 0x80, TSJ_DW_RESTORE = 0xc0, TSJ_DW_SHORT = 0x40,
    TSJ_DW_ADVANCE1 = 2, TSJ_DW_ADVANCE2 = 3, TSJ_DW_ADVANCE4 = 4, TSJ_DW_RESTORE_EXTENDED = 6,
    TSJ_DW_REGISTER = 9, TSJ_DW_REMEMBER_STATE = 0x0a, TSJ_DW_RESTORE_STATE = 0x0b,
    TSJ_DW_DEF_CFA = 0x0c, TSJ_DW_DEF_CFA_OFFSET = 0x0e, TSJ_DW_OFFSET_EXTENDED_SF = 0x11
};
enum { TSJ_UNSAVED, TSJ_IN_SLOT, TSJ_IN_REGISTER };

/* Distances count down from the CFA: to the stack pointer, to where the frame register points, and
 * to the slot of each saved register. */
typedef struct {
    int64_t height, frame_depth, depths[TSJ_REGISTERS];
    int has_frame, frame_register;
    unsigned char saved[TSJ_REGISTERS];
} tsj_frame;

/* Until there is an error, the rules in `program` say what `frame` says. */
struct tsj_cfi {
    tsj_frame frame;
    tsj_bytes program, remembered;
    size_t offset, written_offset, error_offset;
    int has_exit;
    const char *error;
};

tsj_cfi *tsj_cfi_new(void) {
    /* Null would mean "no CFI", and so promise a frame pointer. This one is never written. */
    static tsj_cfi without_memory = {
        {0, 0, {0}, 0, 0, {0}}, {NULL, 0, 0, 0}, {NULL, 0, 0, 0}, 0, 0, 0, 0, tsj_no_memory};
    int error = errno;
    tsj_cfi *cfi = (tsj_cfi *)calloc(1, sizeof *cfi);
    errno = error;
    if (!cfi) return &without_memory;
    cfi->frame.height = TSJ_ENTRY_HEIGHT;
    return cfi;
}

void tsj_cfi_delete(tsj_cfi *cfi) {
    if (!cfi || cfi->error == tsj_no_memory) return;
    free(cfi->program.data);
    free(cfi->remembered.data);
    free(cfi);
}

const char *tsj_cfi_error(const tsj_cfi *cfi, size_t *offset) {
    if (!cfi || !(cfi->error || cfi->program.failed || cfi->remembered.failed)) return NULL;
    if (offset) *offset = cfi->error_offset;
    return cfi->program.failed || cfi->remembered.failed ? tsj_no_memory : cfi->error;
}

/* Whether the builder may go on. */
static int tsj_require(tsj_cfi *cfi, int holds, const char *error) {
    if (!cfi || cfi->error) return 0;
    if (!holds) {
        cfi->error = error;
        cfi->error_offset = cfi->offset;
    }
    return holds;
}

static int tsj_is_sound(const tsj_cfi *cfi) { return cfi && !cfi->error; }

static int tsj_require_register(tsj_cfi *cfi, int reg) {
    return tsj_require(cfi, tsj_is_register(reg), "this processor has no such register");
}

static void tsj_rule(tsj_cfi *cfi, int operation) {
    size_t steps = (cfi->offset - cfi->written_offset) / TSJ_CODE_ALIGNMENT;
    if (steps >= TSJ_DW_SHORT) {
        size_t width = steps < 0x100 ? 1 : steps < 0x10000 ? 2 : 4;
        tsj_put_int(&cfi->program, TSJ_DW_ADVANCE1 + width / 2, 1);
        tsj_put_int(&cfi->program, steps, width);
    } else if (steps) {
        tsj_put_int(&cfi->program, TSJ_DW_ADVANCE + steps, 1);
    }
    cfi->written_offset = cfi->offset;
    tsj_put_int(&cfi->program, (uint64_t)operation, 1);
}

static void tsj_rule_of(tsj_cfi *cfi, int operation, int64_t operand) {
    tsj_rule(cfi, operation);
    tsj_put_uleb(&cfi->program, (uint64_t)operand);
}

static void tsj_define_cfa(tsj_cfi *cfi, int reg, int64_t offset) {
    tsj_rule_of(cfi, TSJ_DW_DEF_CFA, reg);
    tsj_put_uleb(&cfi->program, (uint64_t)offset);
}

static void tsj_set_height(tsj_cfi *cfi, int64_t height) {
    tsj_frame *frame = &cfi->frame;
    tsj_require(cfi, height >= TSJ_ENTRY_HEIGHT,
                "unbalanced CFI: more is taken off the stack than was put on it");
    for (int reg = 0; reg < TSJ_REGISTERS; reg++) {
        int64_t depth = frame->depths[reg];
        tsj_require(cfi, frame->saved[reg] != TSJ_IN_SLOT || depth <= height || depth > frame->height,
                    "unbalanced CFI: a slot is released before its register is restored");
    }
    frame->height = height;
    if (!frame->has_frame) tsj_rule_of(cfi, TSJ_DW_DEF_CFA_OFFSET, height);
}

static void tsj_drop_frame(tsj_cfi *cfi) {
    cfi->frame.has_frame = 0;
    tsj_define_cfa(cfi, TSJ_SP, cfi->frame.height);
}

static void tsj_record_slot(tsj_cfi *cfi, int reg, int64_t depth) {
    tsj_require(cfi, depth % TSJ_SLOT == 0, "a register's slot is not aligned to 8 bytes");
    cfi->frame.saved[reg] = TSJ_IN_SLOT;
    cfi->frame.depths[reg] = depth;
    if (reg < TSJ_DW_SHORT && depth >= 0) {
        tsj_rule_of(cfi, TSJ_DW_OFFSET + reg, depth / TSJ_SLOT);
    } else {
        tsj_rule_of(cfi, TSJ_DW_OFFSET_EXTENDED_SF, reg);
        tsj_put_sleb(&cfi->program, depth / TSJ_SLOT);
    }
}

static void tsj_record_restored(tsj_cfi *cfi, int reg) {
    cfi->frame.saved[reg] = TSJ_UNSAVED;
    if (cfi->frame.has_frame && cfi->frame.frame_register == reg) tsj_drop_frame(cfi);
    if (reg < TSJ_DW_SHORT) tsj_rule(cfi, TSJ_DW_RESTORE + reg);
    else tsj_rule_of(cfi, TSJ_DW_RESTORE_EXTENDED, reg);
}

static int tsj_is_gone(const tsj_frame *frame) {
    for (int reg = 0; reg < TSJ_REGISTERS; reg++)
        if (frame->saved[reg]) return 0;
    return !frame->has_frame && frame->height == TSJ_ENTRY_HEIGHT;
}

static int tsj_require_operands(tsj_cfi *cfi, int first, int second, int count) {
    return tsj_require(cfi, count * TSJ_SLOT <= TSJ_PUSH_SIZE, "x86-64 pushes and pops no pairs") &&
           tsj_require_register(cfi, first) && tsj_require_register(cfi, second);
}

static void tsj_push(tsj_cfi *cfi, int first, int second, int count) {
    if (!tsj_require_operands(cfi, first, second, count)) return;
    tsj_set_height(cfi, cfi->frame.height + TSJ_PUSH_SIZE);
    for (int i = 0; i < count; i++) {
        int reg = i ? second : first;
        /* A second push of a register spills our value, not the caller's. */
        if (tsj_is_preserved(reg) && !cfi->frame.saved[reg])
            tsj_record_slot(cfi, reg, cfi->frame.height - i * TSJ_SLOT);
    }
}

static void tsj_pop(tsj_cfi *cfi, int first, int second, int count) {
    if (!tsj_require_operands(cfi, first, second, count)) return;
    for (int i = 0; i < count; i++) {
        int reg = i ? second : first;
        if (cfi->frame.saved[reg] == TSJ_IN_SLOT &&
            cfi->frame.depths[reg] == cfi->frame.height - i * TSJ_SLOT)
            tsj_record_restored(cfi, reg);
    }
    tsj_set_height(cfi, cfi->frame.height - TSJ_PUSH_SIZE);
}

void tsj_cfi_push(tsj_cfi *cfi, int reg) { tsj_push(cfi, reg, reg, 1); }
void tsj_cfi_pop(tsj_cfi *cfi, int reg) { tsj_pop(cfi, reg, reg, 1); }
void tsj_cfi_push_pair(tsj_cfi *cfi, int first, int second) { tsj_push(cfi, first, second, 2); }
void tsj_cfi_pop_pair(tsj_cfi *cfi, int first, int second) { tsj_pop(cfi, first, second, 2); }

tsj_cfi *tsj_cfi_at(tsj_cfi *cfi, size_t offset) {
    if (cfi && tsj_require(cfi, offset >= cfi->offset, "CFI goes back to an earlier offset") &&
        tsj_require(cfi, offset % TSJ_CODE_ALIGNMENT == 0 && offset <= TSJ_MAX_RECORD,
                    "no instruction can start at this offset"))
        cfi->offset = offset;
    return cfi;
}

void tsj_cfi_adjust_stack(tsj_cfi *cfi, int size) {
    if (tsj_is_sound(cfi)) tsj_set_height(cfi, cfi->frame.height + size);
}

void tsj_cfi_set_frame(tsj_cfi *cfi, int reg, int offset) {
    if (!tsj_require_register(cfi, reg)) return;
    tsj_require(cfi, reg != TSJ_SP, "the stack pointer cannot be the frame register");
    tsj_require(cfi, !tsj_is_preserved(reg) || cfi->frame.saved[reg],
                "a register becomes the frame register before it is saved");
    tsj_require(cfi, offset <= cfi->frame.height, "the frame lies in the caller's stack");
    cfi->frame.has_frame = 1;
    cfi->frame.frame_register = reg;
    cfi->frame.frame_depth = cfi->frame.height - offset;
    tsj_define_cfa(cfi, reg, cfi->frame.frame_depth);
}

void tsj_cfi_leave_frame(tsj_cfi *cfi, int offset) {
    if (!cfi || !tsj_require(cfi, cfi->frame.has_frame, "unbalanced CFI: there is no frame to leave"))
        return;
    tsj_set_height(cfi, cfi->frame.frame_depth + offset);
    tsj_drop_frame(cfi);
}

void tsj_cfi_save(tsj_cfi *cfi, int reg, int offset) {
    if (!tsj_require_register(cfi, reg)) return;
    int64_t depth = cfi->frame.height - offset;
    tsj_require(cfi, cfi->frame.saved[reg] != TSJ_IN_SLOT, "unbalanced CFI: a register is saved twice");
    for (int other = 0; other < TSJ_REGISTERS; other++)
        tsj_require(cfi, cfi->frame.saved[other] != TSJ_IN_SLOT || cfi->frame.depths[other] != depth,
                    "a register is saved over the slot of another");
    tsj_require(cfi, depth <= 0 || depth > TSJ_ENTRY_HEIGHT,
                "a register is saved over the return address");
    tsj_record_slot(cfi, reg, depth);
}

void tsj_cfi_save_in(tsj_cfi *cfi, int reg, int holder) {
    if (!tsj_require_register(cfi, reg) || !tsj_require_register(cfi, holder)) return;
    cfi->frame.saved[reg] = TSJ_IN_REGISTER;
    tsj_rule_of(cfi, TSJ_DW_REGISTER, reg);
    tsj_put_uleb(&cfi->program, (uint64_t)holder);
}

void tsj_cfi_restore(tsj_cfi *cfi, int reg) {
    if (tsj_require_register(cfi, reg) &&
        tsj_require(cfi, cfi->frame.saved[reg], "unbalanced CFI: a register is restored but was not saved"))
        tsj_record_restored(cfi, reg);
}

void tsj_cfi_remember_state(tsj_cfi *cfi) {
    if (!cfi || !tsj_require(cfi, cfi->remembered.size < TSJ_MAX_REMEMBERED * sizeof cfi->frame,
                             "CFI remembers over 4096 states"))
        return;
    tsj_put(&cfi->remembered, &cfi->frame, sizeof cfi->frame);
    tsj_rule(cfi, TSJ_DW_REMEMBER_STATE);
}

void tsj_cfi_restore_state(tsj_cfi *cfi) {
    if (!cfi || !tsj_require(cfi, cfi->remembered.size != 0, "unbalanced CFI: no state is remembered"))
        return;
    cfi->has_exit |= tsj_is_gone(&cfi->frame);
    cfi->remembered.size -= sizeof cfi->frame;
    memcpy(&cfi->frame, cfi->remembered.data + cfi->remembered.size, sizeof cfi->frame);
    tsj_rule(cfi, TSJ_DW_RESTORE_STATE);
}

void tsj_cfi_ret(tsj_cfi *cfi) {
    if (cfi && tsj_require(cfi, tsj_is_gone(&cfi->frame), "unbalanced CFI: a frame is left at a return"))
        cfi->has_exit = 1;
}

void tsj_cfi_never_returns(tsj_cfi *cfi) {
    if (tsj_is_sound(cfi)) cfi->has_exit = 1;
}

/* ---- .eh_frame and .eh_frame_hdr: "Exception Frames" in the Linux Standard Base ---- */

enum { TSJ_CIE_SIZE = 24, TSJ_FDE_HEAD_SIZE = 17, TSJ_TERMINATOR_SIZE = 4, TSJ_HDR_SIZE = 20 };
/* Version 1; pcrel|sdata4 for the pointer, udata4 for the count, datarel|sdata4 for the table. */
enum { TSJ_HDR_ENCODINGS = 0x3b031b01 };

static size_t tsj_tables_size(const tsj_bytes *program) {
    return TSJ_CIE_SIZE + tsj_padded(TSJ_FDE_HEAD_SIZE + program->size) + TSJ_TERMINATOR_SIZE +
           TSJ_HDR_SIZE;
}

/* For a place `distance` bytes after the code's start. Perf reads the header last. */
static void tsj_put_tables(tsj_bytes *out, const tsj_bytes *program, size_t code_size, size_t distance) {
    static const unsigned char cie[TSJ_CIE_SIZE] = {
        TSJ_CIE_SIZE - 4, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0,
        TSJ_CODE_ALIGNMENT, 0x78 /* -8 */, TSJ_RETURN_COLUMN, 1, 0x1b /* pcrel|sdata4 */,
        TSJ_DW_DEF_CFA, TSJ_SP, TSJ_ENTRY_HEIGHT,
#if defined(__x86_64__)
        TSJ_DW_OFFSET + (int)TSJ_RETURN_COLUMN, 1
#endif
    };
    size_t fde_size = tsj_padded(TSJ_FDE_HEAD_SIZE + program->size);
    size_t frame_size = tsj_tables_size(program) - TSJ_HDR_SIZE;
    tsj_put(out, cie, sizeof cie);
    tsj_put_int(out, fde_size - 4, 4);
    tsj_put_int(out, TSJ_CIE_SIZE + 4, 4);
    tsj_put_int(out, 0 - (distance + TSJ_CIE_SIZE + 8), 4);
    tsj_put_int(out, code_size, 4);
    tsj_put_int(out, 0, 1);
    tsj_put(out, program->data, program->size);
    tsj_put_int(out, 0, fde_size - TSJ_FDE_HEAD_SIZE - program->size);
    tsj_put_int(out, 0, TSJ_TERMINATOR_SIZE);
    tsj_put_int(out, TSJ_HDR_ENCODINGS, 4);
    tsj_put_int(out, 0 - (frame_size + 4), 4);
    tsj_put_int(out, 1, 4);
    tsj_put_int(out, 0 - (distance + frame_size), 4);
    tsj_put_int(out, TSJ_CIE_SIZE - frame_size, 4);
}

static const char *tsj_check_object(const tsj_code *code) {
    if (!code || !code->size || code->size > TSJ_MAX_CODE ||
        code->metadata_size > TSJ_MAX_CODE - code->size)
        return "code needs instructions, and at most 512 MiB";
    const tsj_cfi *cfi = code->cfi;
    if (!cfi || tsj_cfi_error(cfi, NULL)) return tsj_cfi_error(cfi, NULL);
    if (cfi->offset > code->size) return "CFI has a rule past the code's end";
    if (cfi->remembered.size) return "unbalanced CFI: a state is remembered and never restored";
    if (!cfi->has_exit && !tsj_is_gone(&cfi->frame))
        return "unbalanced CFI: a frame is left at the end; report the epilogue, or never_returns";
    return NULL;
}

size_t tsj_unwinding_offset(const tsj_code *code) {
    return tsj_padded(code->size + code->metadata_size) + 8;
}

size_t tsj_object_size(const tsj_code *code) {
    if (!code->cfi) return code->size + code->metadata_size;
    return tsj_unwinding_offset(code) + tsj_tables_size(&code->cfi->program);
}

const char *tsj_write_tables(const tsj_code *code, void *object) {
    const char *error = tsj_check_object(code);
    if (error || !code->cfi) return error;
    size_t end = code->size + code->metadata_size;
    tsj_bytes out = {NULL, 0, 0, 0};
    tsj_put_int(&out, 0, tsj_padded(end) - end);
    tsj_put_int(&out, tsj_tables_size(&code->cfi->program), 8);
    tsj_put_tables(&out, &code->cfi->program, code->size, tsj_unwinding_offset(code));
    if (!out.failed) memcpy((char *)object + end, out.data, out.size);
    free(out.data);
    return out.failed ? tsj_no_memory : NULL;
}

/* ---- An ordered map: a treap whose priorities are hashes of its keys ---- */

typedef struct tsj_node {
    uint64_t key;
    struct tsj_node *lower, *higher;
} tsj_node;

static uint64_t tsj_priority(const tsj_node *node) {
    uint64_t mixed = (node->key ^ node->key >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 32) * UINT64_C(0xbf58476d1ce4e5b9);
    return mixed ^ mixed >> 32;
}

static tsj_node **tsj_link_to(tsj_node **link, uint64_t key) {
    while (*link && (*link)->key != key) link = key < (*link)->key ? &(*link)->lower : &(*link)->higher;
    return link;
}

static void tsj_insert(tsj_node **link, tsj_node *node) {
    while (*link && tsj_priority(*link) > tsj_priority(node))
        link = node->key < (*link)->key ? &(*link)->lower : &(*link)->higher;
    tsj_node *rest = *link, **lower = &node->lower, **higher = &node->higher;
    *link = node;
    while (rest) {
        if (rest->key < node->key) *lower = rest, lower = &rest->higher, rest = rest->higher;
        else *higher = rest, higher = &rest->lower, rest = rest->lower;
    }
    *lower = *higher = NULL;
}

static tsj_node *tsj_remove(tsj_node **link) {
    tsj_node *node = *link, *lower = node->lower, *higher = node->higher;
    while (lower && higher) {
        if (tsj_priority(lower) > tsj_priority(higher))
            *link = lower, link = &lower->higher, lower = lower->higher;
        else
            *link = higher, link = &higher->lower, higher = higher->lower;
    }
    *link = lower ? lower : higher;
    return node;
}

/* ---- A dump's state. All of it is under the one lock. ---- */

/* Scripts and functions are keyed by a hash. `id` is valid while `epoch` is the dump's. */
struct tsj_script {
    tsj_node node;
    const tsj_dump *dump;
    uint64_t id, epoch;
    const char *name, *text;
};

struct tsj_function {
    tsj_node node;
    const tsj_dump *dump;
    uint64_t id, epoch;
    const char *name, *kind;
    const tsj_script *script;
    uint32_t line, column;
    int internal;
};

/* An inlining is an index into a code's inlinings, or -1 for the compiled function. */
typedef struct {
    uint32_t line, column;
    int32_t inlining;
} tsj_place;

typedef struct {
    uint32_t offset;
    tsj_place place;
} tsj_kept_row;

typedef struct {
    const tsj_function *function;
    tsj_place call;
    int32_t first_callee, next_sibling;
} tsj_inlining;

/* Keyed by address, with all that is needed to load it again when it moves. */
typedef struct {
    tsj_node node;
    const tsj_function *function;
    size_t size;
    int has_cfi;
    tsj_bytes tier, program, rows, inlinings;
    /* The files that have its load: after a fork, not ours. */
    uint64_t index, generation;
} tsj_loaded;

/* The program may close our descriptor and reuse its number, so each use checks whose it is. The
 * mapping holds the file, so that no other can be given its inode. It is null while closed. */
typedef struct {
    int descriptor;
    dev_t device;
    ino_t inode;
    void *mapping;
    char path[PATH_MAX + 32];
} tsj_file;

enum { TSJ_POSITIONS_FILE, TSJ_DUMP_FILE, TSJ_FILES };
enum { TSJ_MISUSE = 1, TSJ_FAILURE = 2, TSJ_REFUSAL = 4 };

struct tsj_dump {
    tsj_dump *next;
    char folder[PATH_MAX];
    unsigned flags, users, told;
    int has_stopped;
    tsj_file files[TSJ_FILES];
    /* `generation` counts pairs of files, and `epoch` the times that all ids were forgotten. */
    uint64_t last_index, generation, epoch, script_count, function_count;
    tsj_node *scripts, *functions, *loaded;
    /* What the current call will write to each file. */
    tsj_bytes lines, records;
};

static pthread_mutex_t tsj_lock = PTHREAD_MUTEX_INITIALIZER;
static tsj_dump *tsj_dumps;

typedef struct {
    int error, cancel_state;
} tsj_caller;

static tsj_caller tsj_enter(void) {
    tsj_caller caller = {errno, 0};
    /* A thread that is cancelled in a write would keep the lock. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller.cancel_state);
    pthread_mutex_lock(&tsj_lock);
    return caller;
}

static void tsj_leave(tsj_caller caller) {
    pthread_mutex_unlock(&tsj_lock);
    pthread_setcancelstate(caller.cancel_state, &caller.cancel_state);
    errno = caller.error;
}

static const char *tsj_tell(tsj_dump *dump, unsigned kind, const char *what, const char *why) {
    if (!(dump->flags & TSJ_QUIET) && !(dump->told & kind))
        dprintf(STDERR_FILENO, "truestack_jit: %.200s: %s\n", what, why);
    dump->told |= kind;
    return why;
}

static uint64_t tsj_clock(clockid_t clock) {
    struct timespec now = {0, 0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* ---- The two files. These return 0, or an error number. ---- */

enum { TSJ_LOAD, TSJ_MOVE, TSJ_DEBUG_INFO, TSJ_CLOSE, TSJ_UNWINDING_INFO };
enum { TSJ_FILE_HEADER_SIZE = 40, TSJ_PREFIX_SIZE = 16, TSJ_LOAD_HEAD_SIZE = 56 };
enum { TSJ_OPEN_FLAGS = O_RDWR | O_APPEND | O_NOFOLLOW | O_CLOEXEC };

static int tsj_is_file(const tsj_file *file, const struct stat *status) {
    return status->st_dev == file->device && status->st_ino == file->inode;
}

static int tsj_holds(const tsj_file *file) {
    struct stat status;
    return file->mapping && !fstat(file->descriptor, &status) && tsj_is_file(file, &status);
}

/* Leaves the low numbers to the program, which may count on getting them. */
static int tsj_moved_up(int descriptor) {
    struct rlimit limit;
    if (descriptor < 0) return -1;
    int top = !getrlimit(RLIMIT_NOFILE, &limit) && limit.rlim_cur < 1024 ? (int)limit.rlim_cur : 1024;
    int moved = -1;
    for (int headroom = 16; headroom <= 64 && moved < 0; headroom *= 4) {
        int lowest = top - headroom > top / 2 ? top - headroom : top / 2;
        moved = fcntl(descriptor, F_DUPFD_CLOEXEC, lowest > 3 ? lowest : 3);
    }
    close(descriptor);
    if (moved < 0) errno = EMFILE;
    return moved;
}

/* A write that reaches the limit on file size is cut short. One that starts there kills. */
static int tsj_append(int descriptor, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        struct rlimit limit;
        struct stat status;
        if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur != RLIM_INFINITY &&
            !fstat(descriptor, &status) && (rlim_t)status.st_size >= limit.rlim_cur)
            return EFBIG;
        ssize_t written = write(descriptor, (const char *)data + done, size - done);
        if (written > 0) done += (size_t)written;
        else if (written == 0 || errno != EINTR) return written ? errno : EIO;
    }
    return 0;
}

/* Opens the file again if the program has closed it. */
static int tsj_reach(tsj_file *file) {
    struct stat status;
    if (tsj_holds(file)) return 0;
    /* Merely opening and closing a file of the program's would drop its locks on it. */
    if (!*file->path || lstat(file->path, &status) || !tsj_is_file(file, &status)) return EBADF;
    file->descriptor = tsj_moved_up(open(file->path, TSJ_OPEN_FLAGS));
    return file->descriptor < 0 ? errno : tsj_holds(file) ? 0 : EBADF;
}

static void tsj_forget_ids(tsj_dump *dump) {
    dump->epoch++;
    dump->script_count = dump->function_count = 0;
}

static void tsj_close_files(tsj_dump *dump) {
    for (tsj_file *file = dump->files; file < dump->files + TSJ_FILES; file++) {
        if (tsj_holds(file)) close(file->descriptor);
        if (file->mapping) munmap(file->mapping, 1);
        file->mapping = NULL;
    }
    dump->generation++;
    tsj_forget_ids(dump);
}

static int tsj_is_mapped(const char *path) {
    char line[PATH_MAX + 256];
    size_t length = strlen(path);
    int found = 0;
    FILE *maps = fopen("/proc/self/maps", "re");
    while (maps && !found && fgets(line, sizeof line, maps)) {
        const char *name = strchr(line, '/');
        found = name && !strncmp(name, path, length) && name[length] == '\n';
    }
    if (maps) fclose(maps);
    return found;
}

static int tsj_is_since_our_start(const struct stat *status) {
    char line[1024];
    FILE *file = fopen("/proc/self/stat", "re");
    if (!file) return 0;
    line[fread(line, 1, sizeof line - 1, file)] = '\0';
    fclose(file);
    /* The start time is field 22, and the name is field 2. */
    const char *field = strrchr(line, ')');
    for (int number = 2; field && number < 22; number++) field = strchr(field + 1, ' ');
    if (!field) return 0;
    uint64_t started = strtoull(field, NULL, 10) * (1000000000 / (uint64_t)sysconf(_SC_CLK_TCK));
    uint64_t changed = (uint64_t)status->st_mtim.tv_sec * 1000000000 + (uint64_t)status->st_mtim.tv_nsec;
    /* In this order, a delay between the clocks cannot make our own file look too old. */
    uint64_t now = tsj_clock(CLOCK_REALTIME);
    uint64_t age = tsj_clock(CLOCK_BOOTTIME) - started;
    /* A file's time is rounded down to a tick of up to 10 ms. */
    return changed + 10000000 + age >= now;
}

/* Whether this process wrote a whole dump here, before a close or an exec. */
static int tsj_can_resume(tsj_dump *dump) {
    const char *path = dump->files[TSJ_DUMP_FILE].path;
    struct stat status;
    if (lstat(dump->files[TSJ_POSITIONS_FILE].path, &status) || !S_ISREG(status.st_mode) ||
        lstat(path, &status) || !S_ISREG(status.st_mode) || !tsj_is_since_our_start(&status))
        return 0;
    int descriptor = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (descriptor < 0) return 0;
    uint64_t head[TSJ_LOAD_HEAD_SIZE / 8] = {0};
    off_t at = TSJ_FILE_HEADER_SIZE;
    int is_dump = pread(descriptor, head, 4, 0) == 4 && !memcmp(head, "DTiJ", 4);
    while (is_dump && pread(descriptor, head, sizeof head, at) >= TSJ_PREFIX_SIZE &&
           head[0] >> 32 >= TSJ_PREFIX_SIZE) {
        if ((uint32_t)head[0] == TSJ_LOAD && head[6] > dump->last_index) dump->last_index = head[6];
        at += (off_t)(head[0] >> 32);
    }
    close(descriptor);
    return is_dump && at == status.st_size;
}

/* Takes over the descriptor. Profilers learn of a dump from the report of an executable mapping. */
static int tsj_adopt(tsj_dump *dump, tsj_file *file, int descriptor, const void *header, size_t size) {
    struct stat status;
    if ((file->descriptor = tsj_moved_up(descriptor)) < 0) return errno;
    void *mapping = MAP_FAILED;
    int error = tsj_append(file->descriptor, header, size);
    if (!error && file == &dump->files[TSJ_DUMP_FILE]) {
        mapping = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file->descriptor, 0);
        if (mapping == MAP_FAILED)
            tsj_tell(dump, TSJ_FAILURE, dump->folder,
                     "profilers may not find a dump that cannot be mapped as executable;"
                     " set JITDUMPDIR to another file system");
    }
    if (!error && mapping == MAP_FAILED)
        mapping = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    if (error || mapping == MAP_FAILED || fstat(file->descriptor, &status)) {
        error = error ? error : errno;
        if (mapping != MAP_FAILED) munmap(mapping, 1);
        close(file->descriptor);
        return error;
    }
    file->device = status.st_dev;
    file->inode = status.st_ino;
    file->mapping = mapping;
    return 0;
}

static int tsj_create(tsj_dump *dump, int in_memory) {
    static const char first_line[] = "{\"format\":\"truestack-positions\",\"version\":1}\n";
    uint64_t now = tsj_clock(CLOCK_MONOTONIC);
    uint32_t header[TSJ_FILE_HEADER_SIZE / 4] = {
        0x4a695444, 1, TSJ_FILE_HEADER_SIZE, TSJ_ELF_MACHINE, 0, (uint32_t)getpid(),
        (uint32_t)now, (uint32_t)(now >> 32), 0, 0};
    char names[TSJ_FILES][32];
    for (int i = 0; i < TSJ_FILES; i++) {
        char *path = dump->files[i].path;
        snprintf(names[i], sizeof names[i], "jit-%d.%s", (int)getpid(), i ? "dump" : "positions");
        *path = '\0';
        if (!in_memory) stpcpy(stpcpy(stpcpy(path, dump->folder), dump->folder[1] ? "/" : ""), names[i]);
    }
    const char *path = dump->files[TSJ_DUMP_FILE].path;
    if (!in_memory && !access(path, F_OK) && tsj_is_mapped(path)) return EBUSY;
    int resumes = !in_memory && tsj_can_resume(dump), error = 0;
    for (int i = 0; i < TSJ_FILES && !error; i++) {
        tsj_file *file = &dump->files[i];
        /* It replaces what an earlier process with our id left, without following a link. */
        if (!in_memory && !resumes) unlink(file->path);
        int flags = TSJ_OPEN_FLAGS | (resumes ? 0 : O_CREAT | O_EXCL);
        int descriptor = in_memory ? (int)syscall(TSJ_MEMFD_CREATE, names[i], 1 /* MFD_CLOEXEC */)
                                   : open(file->path, flags, 0666);
        error = i ? tsj_adopt(dump, file, descriptor, header, resumes ? 0 : sizeof header)
                  : tsj_adopt(dump, file, descriptor, first_line, resumes ? 0 : strlen(first_line));
    }
    if (error) tsj_close_files(dump);
    /* One empty dump makes perf refuse the whole recording. */
    for (int i = 0; i < TSJ_FILES && error && !in_memory && !resumes; i++) unlink(dump->files[i].path);
    return error;
}

static const char tsj_stopped[] = "the dump cannot be written, so code from here on has no names";

static const char *tsj_stop(tsj_dump *dump, int error) {
    dump->has_stopped = 1;
    return tsj_tell(dump, TSJ_FAILURE, strerror(error), tsj_stopped);
}

/* The index that is passed over tells a reader of the gap. */
static const char *tsj_lose_record(tsj_dump *dump, const char *why) {
    dump->last_index++;
    return tsj_tell(dump, TSJ_FAILURE, "a record is lost", why);
}

/* Call it before anything is put into `lines` or `records`. */
static const char *tsj_prepare(tsj_dump *dump) {
    if (dump->has_stopped) return tsj_stopped;
    int error = EBADF, wants_disk = !(dump->flags & TSJ_IN_MEMORY);
    if (dump->files[TSJ_DUMP_FILE].mapping) {
        if (!(error = tsj_reach(&dump->files[TSJ_POSITIONS_FILE])))
            error = tsj_reach(&dump->files[TSJ_DUMP_FILE]);
    } else if (wants_disk) {
        error = tsj_create(dump, 0);
    }
    if (error && error != EMFILE && error != ENFILE) {
        tsj_close_files(dump);
        if (!(error = tsj_create(dump, 1)) && wants_disk)
            tsj_tell(dump, TSJ_FAILURE, dump->folder,
                     "out of reach, so code from here on is described in memory, and not to perf");
    }
    if (error == EMFILE || error == ENFILE) return tsj_lose_record(dump, "no descriptor is free");
    return error ? tsj_stop(dump, error) : NULL;
}

/* The positions go first, so that a reader has them when it meets the load. */
static const char *tsj_write(tsj_dump *dump) {
    tsj_bytes *parts[TSJ_FILES] = {&dump->lines, &dump->records};
    int is_lost = dump->lines.failed || dump->records.failed, error = 0;
    for (int i = 0; i < TSJ_FILES; i++) {
        if (!is_lost && !error && parts[i]->size)
            error = tsj_holds(&dump->files[i])
                        ? tsj_append(dump->files[i].descriptor, parts[i]->data, parts[i]->size)
                        : EBADF;
        free(parts[i]->data);
        memset(parts[i], 0, sizeof *parts[i]);
    }
    if (!is_lost) return error ? tsj_stop(dump, error) : NULL;
    tsj_forget_ids(dump);
    return tsj_lose_record(dump, tsj_no_memory);
}

/* ---- The positions file: truestack's docs/positions-file.md ---- */

/* Steps over one character. Each byte that is not UTF-8 counts as U+FFFD. */
static uint32_t tsj_next_character(const char **text) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)(*text)++;
    if (*bytes < 0x80) return *bytes;
    if (*bytes < 0xc0 || *bytes > 0xf4) return 0xfffd;
    int more = *bytes < 0xe0 ? 1 : *bytes < 0xf0 ? 2 : 3;
    uint32_t character = *bytes & (0x3fu >> more);
    for (int i = 1; i <= more; i++) {
        if ((bytes[i] & 0xc0) != 0x80) return 0xfffd;
        character = character << 6 | (bytes[i] & 0x3fu);
    }
    if (character < least[more] || character > 0x10ffff || character >> 11 == 0x1b) return 0xfffd;
    *text += more;
    return character;
}

/* The length in bytes of the first `count` characters. */
static size_t tsj_prefix_length(const char *text, size_t count) {
    const char *end = text;
    while (*end && count--) tsj_next_character(&end);
    return (size_t)(end - text);
}

static void tsj_json_unit(tsj_bytes *out, uint32_t unit) {
    tsj_put_text(out, "\\u");
    for (int shift = 12; shift >= 0; shift -= 4) tsj_put(out, &"0123456789abcdef"[unit >> shift & 15], 1);
}

/* These three write `before`, and then a value. */
static void tsj_json_text(tsj_bytes *out, const char *before, const char *text) {
    static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    tsj_put_text(out, before);
    tsj_put_text(out, text ? "\"" : "null");
    while (text && *text) {
        const char *found = strchr(special, *text);
        uint32_t character = tsj_next_character(&text);
        if (found) {
            tsj_put_text(out, "\\");
            tsj_put(out, &letters[found - special], 1);
        } else if (character >= ' ' && character <= '~') {
            tsj_put_int(out, character, 1);
        } else if (character < 0x10000) {
            tsj_json_unit(out, character);
        } else {
            tsj_json_unit(out, 0xd800 + ((character - 0x10000) >> 10));
            tsj_json_unit(out, 0xdc00 + (character & 0x3ff));
        }
    }
    if (text) tsj_put_text(out, "\"");
}

static void tsj_json_number(tsj_bytes *out, const char *before, int64_t number) {
    char digits[24];
    snprintf(digits, sizeof digits, "%ld", (long)number);
    tsj_put_text(out, before);
    tsj_put_text(out, digits);
}

static void tsj_json_counted(tsj_bytes *out, const char *before, uint32_t number) {
    if (number) tsj_json_number(out, before, number);
    else tsj_json_text(out, before, NULL);
}

static void tsj_json_id(tsj_bytes *out, const char *before, uint64_t id) {
    tsj_json_number(out, before, (int64_t)id);
}

static void tsj_json_place(tsj_bytes *out, tsj_place place) {
    tsj_json_counted(out, ",", place.line);
    tsj_json_counted(out, ",", place.column);
    tsj_json_number(out, ",", place.inlining);
    tsj_put_text(out, "]");
}

/* The dump's own, writable, entry for what a caller holds. */
static void *tsj_own(tsj_node **map, const tsj_node *node) { return *tsj_link_to(map, node->key); }

/* Gives the function and its script their ids and lines, unless the file has them. */
static void tsj_introduce(tsj_dump *dump, const tsj_function *given) {
    tsj_bytes *out = &dump->lines;
    if (given->epoch == dump->epoch) return;
    if (given->script && given->script->epoch != dump->epoch) {
        tsj_script *script = (tsj_script *)tsj_own(&dump->scripts, &given->script->node);
        script->epoch = dump->epoch;
        script->id = dump->script_count++;
        tsj_json_id(out, "{\"type\":\"script\",\"id\":", script->id);
        tsj_json_text(out, ",\"name\":", script->name);
        tsj_json_text(out, ",\"text\":", script->text);
        tsj_put_text(out, "}\n");
    }
    tsj_function *function = (tsj_function *)tsj_own(&dump->functions, &given->node);
    function->epoch = dump->epoch;
    function->id = dump->function_count++;
    tsj_json_id(out, "{\"type\":\"function\",\"id\":", function->id);
    tsj_json_text(out, ",\"name\":", function->name);
    if (function->script) tsj_json_id(out, ",\"script\":", function->script->id);
    else tsj_put_text(out, ",\"script\":null");
    tsj_json_counted(out, ",\"line\":", function->line);
    tsj_json_counted(out, ",\"column\":", function->column);
    tsj_json_text(out, ",\"kind\":", function->kind);
    tsj_put_text(out, function->internal ? ",\"internal\":true}\n" : ",\"internal\":false}\n");
}

static const tsj_kept_row *tsj_rows(const tsj_loaded *code, size_t *count) {
    *count = code->rows.size / sizeof(tsj_kept_row);
    return (const tsj_kept_row *)(void *)code->rows.data;
}

static tsj_inlining *tsj_inlinings(const tsj_loaded *code) {
    return (tsj_inlining *)(void *)code->inlinings.data;
}

static void tsj_put_code_line(tsj_dump *dump, const tsj_loaded *code, int moved) {
    tsj_bytes *out = &dump->lines;
    size_t row_count, inlining_count = code->inlinings.size / sizeof(tsj_inlining);
    const tsj_kept_row *rows = tsj_rows(code, &row_count);
    const tsj_inlining *inlinings = tsj_inlinings(code);
    const tsj_function *function = code->function;
    const char *tier = code->tier.size > 1 ? (const char *)code->tier.data : NULL;
    if (!(row_count || moved || tier || function->script || function->line || function->column ||
          function->internal || strcmp(function->kind, "jit")))
        return;
    for (size_t i = 0; i < inlining_count; i++) tsj_introduce(dump, inlinings[i].function);
    tsj_introduce(dump, function);
    tsj_json_id(out, "{\"type\":\"code\",\"index\":", code->index);
    tsj_json_id(out, ",\"function\":", function->id);
    tsj_json_text(out, ",\"tier\":", tier);
    tsj_put_text(out, ",\"positions\":[");
    for (size_t i = 0; i < row_count; i++) {
        tsj_json_number(out, i ? ",[" : "[", rows[i].offset);
        tsj_json_place(out, rows[i].place);
    }
    tsj_put_text(out, "],\"inlinings\":[");
    for (size_t i = 0; i < inlining_count; i++) {
        tsj_json_id(out, i ? ",[" : "[", inlinings[i].function->id);
        tsj_json_place(out, inlinings[i].call);
    }
    tsj_put_text(out, moved ? "],\"moved\":true}\n" : "],\"moved\":false}\n");
}

/* ---- The dump's records: Linux's tools/perf/Documentation/jitdump-specification.txt ---- */

static size_t tsj_begin_record(tsj_bytes *out, unsigned id, uint64_t now) {
    size_t start = out->size;
    tsj_put_int(out, id, 8);
    tsj_put_int(out, now, 8);
    return start;
}

static void tsj_end_record(tsj_bytes *out, size_t start) {
    uint32_t length = (uint32_t)(out->size - start);
    if (out->size - start > TSJ_MAX_RECORD) out->failed = 1;
    if (!out->failed) memcpy(out->data + start + 4, &length, 4);
}

static void tsj_put_thread(tsj_bytes *out) {
    tsj_put_int(out, (uint64_t)getpid(), 4);
    tsj_put_int(out, (uint64_t)syscall(SYS_gettid), 4);
}

/* The innermost line of each position, passing over internal functions. */
static void tsj_put_debug_info(tsj_bytes *out, const tsj_loaded *code, uint64_t now) {
    size_t count;
    const tsj_kept_row *rows = tsj_rows(code, &count);
    const tsj_inlining *inlinings = tsj_inlinings(code);
    if (!count) return;
    size_t start = tsj_begin_record(out, TSJ_DEBUG_INFO, now);
    tsj_put_int(out, code->node.key, 8);
    /* The last row covers no bytes, so one more marks the code's end. */
    tsj_put_int(out, count + 1, 8);
    for (size_t i = 0; i <= count; i++) {
        tsj_place place = rows[i < count ? i : i - 1].place;
        while (place.inlining >= 0 && inlinings[place.inlining].function->internal)
            place = inlinings[place.inlining].call;
        const tsj_function *function =
            place.inlining < 0 ? code->function : inlinings[place.inlining].function;
        tsj_put_int(out, code->node.key + (i < count ? rows[i].offset : code->size), 8);
        tsj_put_int(out, place.line, 4);
        tsj_put_int(out, place.column, 4);
        if (function->script) tsj_put_text(out, function->script->name);
        else tsj_put(out, function->name, tsj_prefix_length(function->name, 256));
        tsj_put_int(out, 0, 1);
    }
    tsj_end_record(out, start);
}

static void tsj_put_unwinding(tsj_bytes *out, const tsj_loaded *code, uint64_t room, uint64_t now) {
    size_t size = code->has_cfi ? tsj_tables_size(&code->program) : (size_t)TSJ_HDR_SIZE;
    size_t start = tsj_begin_record(out, TSJ_UNWINDING_INFO, now);
    tsj_put_int(out, size, 8);
    tsj_put_int(out, TSJ_HDR_SIZE, 8);
    /* Perf maps the tables after the code. Over a neighbour, they would hide even its name. */
    tsj_put_int(out, code->has_cfi && tsj_padded(code->size) + size <= room ? size : 0, 8);
    if (code->has_cfi) {
        tsj_put_tables(out, &code->program, code->size, tsj_padded(code->size));
    } else { /* An empty table, which asks perf to follow frame pointers. */
        tsj_put_int(out, TSJ_HDR_ENCODINGS, 4);
        tsj_put_int(out, 0, 8);
        tsj_put_int(out, 0, 8);
    }
    tsj_end_record(out, start);
}

static const char *tsj_write_load(tsj_dump *dump, tsj_loaded *code, const void *instructions,
                                  uint64_t room, int moved) {
    tsj_bytes *out = &dump->records;
    const char *error = tsj_prepare(dump);
    code->index = code->generation = 0;
    if (error) return error;
    uint64_t now = tsj_clock(CLOCK_MONOTONIC);
    code->index = ++dump->last_index;
    tsj_put_code_line(dump, code, moved);
    /* Perf attaches line and unwinding records to the load that follows them. */
    tsj_put_debug_info(out, code, now);
    if (!(dump->flags & TSJ_NO_UNWINDING)) tsj_put_unwinding(out, code, room, now);
    size_t start = tsj_begin_record(out, TSJ_LOAD, now);
    tsj_put_thread(out);
    tsj_put_int(out, code->node.key, 8);
    tsj_put_int(out, code->node.key, 8);
    tsj_put_int(out, code->size, 8);
    tsj_put_int(out, code->index, 8);
    tsj_put(out, code->function->name, strlen(code->function->name) + 1);
    tsj_put(out, instructions, code->size);
    tsj_end_record(out, start);
    if (!(error = tsj_write(dump))) code->generation = dump->generation;
    return error;
}

static const char *tsj_write_move(tsj_dump *dump, const tsj_loaded *code, uint64_t address) {
    tsj_bytes *out = &dump->records;
    size_t start = tsj_begin_record(out, TSJ_MOVE, tsj_clock(CLOCK_MONOTONIC));
    tsj_put_thread(out);
    tsj_put_int(out, address, 8);
    tsj_put_int(out, code->node.key, 8);
    tsj_put_int(out, address, 8);
    tsj_put_int(out, code->size, 8);
    tsj_put_int(out, code->index, 8);
    tsj_end_record(out, start);
    return tsj_write(dump);
}

static const char *tsj_write_free(tsj_dump *dump, const tsj_loaded *code) {
    const char *error = tsj_prepare(dump);
    if (error) return error;
    tsj_json_id(&dump->lines, "{\"type\":\"free\",\"time\":", tsj_clock(CLOCK_MONOTONIC));
    tsj_json_id(&dump->lines, ",\"index\":", code->index);
    tsj_json_id(&dump->lines, ",\"address\":", code->node.key);
    tsj_json_id(&dump->lines, ",\"size\":", code->size);
    tsj_put_text(&dump->lines, "}\n");
    return tsj_write(dump);
}

static const char *tsj_write_deopt(tsj_dump *dump, const tsj_loaded *code, const tsj_position *position,
                                   const char *reason, const char *kind, const char *explanation) {
    tsj_bytes *out = &dump->lines;
    const char *error = tsj_prepare(dump);
    if (error) return error;
    tsj_introduce(dump, code->function);
    for (const tsj_position *at = position; at; at = at->inlined_at) tsj_introduce(dump, at->function);
    tsj_json_id(out, "{\"type\":\"deopt\",\"time\":", tsj_clock(CLOCK_MONOTONIC));
    tsj_json_id(out, ",\"index\":", code->index);
    tsj_json_id(out, ",\"function\":", code->function->id);
    tsj_json_text(out, ",\"tier\":", (const char *)code->tier.data);
    tsj_json_text(out, ",\"kind\":", kind ? kind : "eager");
    tsj_json_text(out, ",\"reason\":", reason);
    tsj_json_text(out, ",\"explanation\":", explanation);
    for (const tsj_position *at = position; at; at = at->inlined_at) {
        tsj_json_id(out, at == position ? ",\"stack\":[[" : "],[", at->function->id);
        tsj_json_counted(out, ",", at->line);
        tsj_json_counted(out, ",", at->column);
    }
    tsj_put_text(out, "]]}\n");
    return tsj_write(dump);
}

static const char *tsj_write_warning(tsj_dump *dump, const char *text) {
    const char *error = tsj_prepare(dump);
    if (error) return error;
    tsj_json_text(&dump->lines, "{\"type\":\"warning\",\"text\":", text);
    tsj_put_text(&dump->lines, "}\n");
    return tsj_write(dump);
}

/* ---- Checking what a caller gives, and keeping it ---- */

static const char tsj_not_loaded[] = "no loaded code starts at this address";
static const char tsj_bad_place[] = "lines and columns must be below 2^31";

static const char *tsj_check_position(const tsj_dump *dump, const tsj_position *position,
                                      const tsj_function *compiled) {
    for (int depth = 0; depth < TSJ_MAX_INLINING; depth++, position = position->inlined_at) {
        if (!position || !position->function || position->function->dump != dump)
            return "a position needs a function of this dump";
        if ((position->line | position->column) >> 31) return tsj_bad_place;
        if (!position->inlined_at)
            return position->function == compiled
                       ? NULL
                       : "a position is in another function than its code, and has no inlined_at";
    }
    return "a position is inlined over 1000 deep";
}

static const char *tsj_check_code(const tsj_dump *dump, const tsj_code *code) {
    const char *error = tsj_check_object(code);
    if (error) return error;
    if (!code->function || code->function->dump != dump) return "code needs a function of this dump";
    if (code->row_count && !code->rows) return "code has a count of rows, but none";
    for (size_t i = 0; i < code->row_count && !error; i++) {
        if (code->rows[i].offset > code->size) return "a position is past the code's end";
        if (i && code->rows[i].offset < code->rows[i - 1].offset) return "the positions go backwards";
        error = tsj_check_position(dump, &code->rows[i].position, code->function);
    }
    return error;
}

/* The lowest loaded code in a range, or null. `room` is the distance to the next that starts. */
static const tsj_node *tsj_overlapped(const tsj_dump *dump, uint64_t address, size_t size, uint64_t *room) {
    const tsj_node *below = NULL, *above = NULL;
    for (const tsj_node *node = dump->loaded; node;) {
        if (node->key < address) below = node, node = node->higher;
        else above = node, node = node->lower;
    }
    *room = (above ? above->key : 0) - address;
    if (size && below && below->key + ((const tsj_loaded *)below)->size > address) return below;
    return *room < size ? above : NULL;
}

static const char *tsj_check_address(const tsj_dump *dump, uint64_t address, size_t size, uint64_t *room) {
    if (!address || address > (UINT64_C(1) << 63) - size) return "code cannot be at this address";
    return tsj_overlapped(dump, address, size, room) ? "it overlaps loaded code; unload that first" : NULL;
}

/* Adds the inlinings that the position needs, outermost first. `calls` is room to turn its chain
 * round, and `first` heads the list of the compiled function's callees. */
static tsj_place tsj_keep_place(tsj_loaded *code, const tsj_position *position, tsj_bytes *calls,
                                int32_t *first) {
    tsj_place place = {position->line, position->column, -1};
    calls->size = 0;
    for (; position->inlined_at; position = position->inlined_at)
        tsj_put(calls, &position, sizeof position);
    for (size_t at = calls->size; at && !code->inlinings.failed; at -= sizeof position) {
        memcpy(&position, calls->data + at - sizeof position, sizeof position);
        tsj_inlining *all = tsj_inlinings(code);
        int32_t *head = place.inlining < 0 ? first : &all[place.inlining].first_callee, found = *head;
        tsj_inlining wanted = {position->function,
                               {position->inlined_at->line, position->inlined_at->column, place.inlining},
                               -1, *head};
        while (found >= 0 && !(all[found].function == wanted.function &&
                               !memcmp(&all[found].call, &wanted.call, sizeof wanted.call)))
            found = all[found].next_sibling;
        if (found < 0) {
            *head = found = (int32_t)(code->inlinings.size / sizeof wanted);
            tsj_put(&code->inlinings, &wanted, sizeof wanted);
        }
        place.inlining = found;
    }
    return place;
}

static void tsj_discard(tsj_loaded *code) {
    free(code->tier.data);
    free(code->program.data);
    free(code->rows.data);
    free(code->inlinings.data);
    free(code);
}

static tsj_loaded *tsj_keep(const tsj_code *given) {
    tsj_loaded *code = (tsj_loaded *)calloc(1, sizeof *code);
    tsj_bytes calls = {NULL, 0, 0, 0};
    int32_t first = -1;
    if (!code) return NULL;
    code->function = given->function;
    code->size = given->size;
    code->has_cfi = given->cfi != NULL;
    if (given->tier) tsj_put(&code->tier, given->tier, strlen(given->tier) + 1);
    if (given->cfi) tsj_put(&code->program, given->cfi->program.data, given->cfi->program.size);
    for (size_t i = 0; i < given->row_count; i++) {
        const tsj_row *row = &given->rows[i];
        if (row->offset == (i + 1 < given->row_count ? row[1].offset : given->size)) continue;
        tsj_kept_row kept = {(uint32_t)row->offset, tsj_keep_place(code, &row->position, &calls, &first)};
        tsj_put(&code->rows, &kept, sizeof kept);
    }
    free(calls.data);
    if (!calls.failed && !code->tier.failed && !code->program.failed && !code->rows.failed &&
        !code->inlinings.failed)
        return code;
    tsj_discard(code);
    return NULL;
}

/* FNV-1a. */
static uint64_t tsj_hash(uint64_t hash, const char *text) {
    for (hash ^= UINT64_C(0xcbf29ce484222325); text && *text; text++)
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    return hash;
}

static const tsj_script *tsj_keep_script(tsj_dump *dump, const char *name, const char *text) {
    uint64_t key = tsj_hash(tsj_hash(0, name), text);
    tsj_script *script;
    for (; (script = (tsj_script *)*tsj_link_to(&dump->scripts, key)); key++)
        if (!strcmp(script->name, name) &&
            (script->text && text ? !strcmp(script->text, text) : script->text == text))
            return script;
    script = (tsj_script *)calloc(1, sizeof *script + strlen(name) + (text ? strlen(text) : 0) + 2);
    if (!script) return NULL;
    script->node.key = key;
    script->dump = dump;
    script->name = strcpy((char *)(script + 1), name);
    script->text = text ? strcpy((char *)(script + 1) + strlen(name) + 1, text) : NULL;
    tsj_insert(&dump->scripts, &script->node);
    return script;
}

static const tsj_function *tsj_keep_function(tsj_dump *dump, tsj_function wanted) {
    uint64_t place = (uintptr_t)wanted.script ^ (uint64_t)wanted.line << 32 ^ wanted.column;
    uint64_t key = tsj_hash(place, wanted.name);
    tsj_function *function;
    for (; (function = (tsj_function *)*tsj_link_to(&dump->functions, key)); key++)
        if (!strcmp(function->name, wanted.name) && function->script == wanted.script &&
            function->line == wanted.line && function->column == wanted.column &&
            function->kind == wanted.kind && function->internal == wanted.internal)
            return function;
    if (!(function = (tsj_function *)malloc(sizeof *function + strlen(wanted.name) + 1))) return NULL;
    *function = wanted;
    function->node.key = key;
    function->name = strcpy((char *)(function + 1), wanted.name);
    tsj_insert(&dump->functions, &function->node);
    return function;
}

static const char *tsj_known_kind(const char *kind) {
    static const char *const kinds[] = {"jit", "js", "python", "wasm", "regexp", "builtin", "native"};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (!kind || !strcmp(kind, kinds[i])) return kinds[i];
    return NULL;
}

/* ---- The calls on a dump ---- */

/* The lock is held across a fork, so that the child never inherits a change that is half made. */
static void tsj_before_fork(void) { pthread_mutex_lock(&tsj_lock); }
static void tsj_in_parent(void) { pthread_mutex_unlock(&tsj_lock); }

static void tsj_in_child(void) {
    int error = errno;
    for (tsj_dump *dump = tsj_dumps; dump; dump = dump->next) tsj_close_files(dump);
    errno = error;
    pthread_mutex_unlock(&tsj_lock);
}

static int tsj_fork_error;

static void tsj_watch_forks(void) {
    tsj_fork_error = pthread_atfork(tsj_before_fork, tsj_in_parent, tsj_in_child);
}

/* Gives `fresh`, or the dump that is open in its folder, or null with errno set. */
static tsj_dump *tsj_acquire(tsj_dump *fresh, const char *folder) {
    if (!(fresh->flags & TSJ_IN_MEMORY) && !realpath(folder, fresh->folder)) return NULL;
    for (tsj_dump *dump = tsj_dumps; dump; dump = dump->next) {
        if (strcmp(dump->folder, fresh->folder)) continue;
        errno = EBUSY;
        return dump->flags == fresh->flags ? dump : NULL;
    }
    fresh->generation = fresh->epoch = 1;
    if ((errno = tsj_fork_error) || (errno = tsj_create(fresh, fresh->flags & TSJ_IN_MEMORY))) return NULL;
    fresh->next = tsj_dumps;
    return tsj_dumps = fresh;
}

tsj_dump *tsj_open(const char *folder, unsigned flags) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, tsj_watch_forks);
    tsj_caller caller = tsj_enter();
    tsj_dump *fresh = (tsj_dump *)calloc(1, sizeof *fresh), *dump = NULL;
    if (!folder || !*folder) folder = getenv("JITDUMPDIR");
    if (!folder || !*folder) folder = ".";
    if (fresh) {
        fresh->flags = flags;
        dump = tsj_acquire(fresh, folder);
    }
    if (dump) dump->users++;
    else caller.error = errno;
    if (!dump && !(flags & TSJ_QUIET))
        dprintf(STDERR_FILENO, "truestack_jit: cannot write a dump in %s: %s\n", folder,
                caller.error == EBUSY ? "another writer in this process has it" : strerror(caller.error));
    if (dump != fresh) free(fresh);
    tsj_leave(caller);
    return dump;
}

void tsj_close(tsj_dump *dump) {
    if (!dump) return;
    tsj_caller caller = tsj_enter();
    if (!--dump->users) {
        tsj_file *file = &dump->files[TSJ_DUMP_FILE];
        if (!dump->has_stopped && file->mapping && !tsj_reach(file)) {
            size_t start = tsj_begin_record(&dump->records, TSJ_CLOSE, tsj_clock(CLOCK_MONOTONIC));
            /* Perf stops reading at a record without a payload, and the dump may be opened again. */
            tsj_put_int(&dump->records, 0, 8);
            tsj_end_record(&dump->records, start);
            tsj_write(dump);
        }
        tsj_close_files(dump);
        while (dump->loaded) tsj_discard((tsj_loaded *)tsj_remove(&dump->loaded));
        while (dump->functions) free(tsj_remove(&dump->functions));
        while (dump->scripts) free(tsj_remove(&dump->scripts));
        tsj_dump **link = &tsj_dumps;
        while (*link != dump) link = &(*link)->next;
        *link = dump->next;
        free(dump);
    }
    tsj_leave(caller);
}

const tsj_script *tsj_define_script(tsj_dump *dump, const char *name, const char *text) {
    if (!dump) return NULL;
    tsj_caller caller = tsj_enter();
    const tsj_script *script = NULL;
    if (!name || strlen(name) > TSJ_MAX_PATH)
        tsj_tell(dump, TSJ_MISUSE, "tsj_define_script", "a script needs a name of up to 4096 bytes");
    else if (!(script = tsj_keep_script(dump, name, text)))
        tsj_tell(dump, TSJ_FAILURE, name, tsj_no_memory);
    tsj_leave(caller);
    return script;
}

const tsj_function *tsj_define_function(tsj_dump *dump, const char *name, const tsj_script *script,
                                        uint32_t line, uint32_t column, const char *kind, int internal) {
    if (!dump) return NULL;
    tsj_caller caller = tsj_enter();
    tsj_function wanted = {
        {0, NULL, NULL}, dump, 0, 0, name, tsj_known_kind(kind), script, line, column, !!internal};
    const tsj_function *function = NULL;
    /* A character takes up to four bytes. */
    if (!name || !*name || name[tsj_prefix_length(name, TSJ_MAX_NAME / 4 - 1)])
        tsj_tell(dump, TSJ_MISUSE, "tsj_define_function", "a name has 1 to 262143 characters");
    else if ((line | column) >> 31) tsj_tell(dump, TSJ_MISUSE, name, tsj_bad_place);
    else if (!wanted.kind) tsj_tell(dump, TSJ_MISUSE, name, "its kind is unknown");
    else if (script && script->dump != dump)
        tsj_tell(dump, TSJ_MISUSE, name, "its script is another dump's");
    else if (!(function = tsj_keep_function(dump, wanted)))
        tsj_tell(dump, TSJ_FAILURE, name, tsj_no_memory);
    tsj_leave(caller);
    return function;
}

/* The JIT runs its code whether or not it was refused, which must not be under another's name. */
static const char *tsj_refuse(tsj_dump *dump, const char *what, const char *why, uint64_t address,
                              size_t size) {
    uint64_t room;
    if (!(dump->told & TSJ_REFUSAL))
        tsj_write_warning(dump, "Some code has no name, since tsj_load or tsj_move refused it.");
    dump->told |= TSJ_REFUSAL;
    for (const tsj_node *old; size <= TSJ_MAX_CODE && (old = tsj_overlapped(dump, address, size, &room));) {
        tsj_write_free(dump, (const tsj_loaded *)old);
        tsj_discard((tsj_loaded *)tsj_remove(tsj_link_to(&dump->loaded, old->key)));
    }
    return tsj_tell(dump, TSJ_MISUSE, what, why);
}

const char *tsj_load(tsj_dump *dump, const tsj_code *code, const void *address) {
    if (!dump) return NULL;
    tsj_caller caller = tsj_enter();
    tsj_loaded *kept;
    uint64_t room = 0;
    const char *error = tsj_check_code(dump, code);
    if (!error) error = tsj_check_address(dump, (uintptr_t)address, code->size, &room);
    if (error && error != tsj_no_memory) {
        const char *name = code && code->function ? code->function->name : "tsj_load";
        tsj_refuse(dump, name, error, (uintptr_t)address, code ? code->size : 0);
    } else if (error || !(kept = tsj_keep(code))) {
        error = tsj_lose_record(dump, tsj_no_memory);
    } else {
        kept->node.key = (uintptr_t)address;
        tsj_insert(&dump->loaded, &kept->node);
        error = tsj_write_load(dump, kept, code->instructions ? code->instructions : address, room, 0);
    }
    tsj_leave(caller);
    return error;
}

/* `code` is out of the map meanwhile, so that it may overlap its own old place. */
static const char *tsj_move_code(tsj_dump *dump, tsj_loaded *code, uint64_t address,
                                 const void *instructions) {
    uint64_t room = 0;
    const char *error = tsj_check_address(dump, address, code->size, &room);
    if (error) return tsj_refuse(dump, code->function->name, error, address, code->size);
    error = tsj_prepare(dump);
    /* Perf loses the tables of code that a move record moves, and a child's dump has no load for
     * such a record to refer to. */
    int loads_anew = code->generation != dump->generation ||
                     (code->has_cfi && !(dump->flags & TSJ_NO_UNWINDING));
    if (!error) error = loads_anew ? tsj_write_free(dump, code) : tsj_write_move(dump, code, address);
    code->node.key = address;
    if (error) code->generation = 0;
    return error || !loads_anew ? error : tsj_write_load(dump, code, instructions, room, 1);
}

const char *tsj_move(tsj_dump *dump, const void *old_address, const void *new_address,
                     const void *instructions) {
    if (!dump) return NULL;
    tsj_caller caller = tsj_enter();
    tsj_node **link = tsj_link_to(&dump->loaded, (uintptr_t)old_address);
    const char *error;
    if (*link) {
        tsj_loaded *code = (tsj_loaded *)tsj_remove(link);
        if (!instructions) instructions = new_address;
        error = tsj_move_code(dump, code, (uintptr_t)new_address, instructions);
        tsj_insert(&dump->loaded, &code->node);
    } else {
        error = tsj_refuse(dump, "tsj_move", tsj_not_loaded, (uintptr_t)new_address, 1);
    }
    tsj_leave(caller);
    return error;
}

const char *tsj_unload(tsj_dump *dump, const void *address) {
    if (!dump) return NULL;
    tsj_caller caller = tsj_enter();
    tsj_node **link = tsj_link_to(&dump->loaded, (uintptr_t)address);
    const char *error = *link ? tsj_write_free(dump, (tsj_loaded *)*link)
                              : tsj_tell(dump, TSJ_MISUSE, "tsj_unload", tsj_not_loaded);
    if (*link) tsj_discard((tsj_loaded *)tsj_remove(link));
    tsj_leave(caller);
    return error;
}

const char *tsj_deopt(tsj_dump *dump, const void *address, const tsj_position *position,
                      const char *reason, const char *kind, const char *explanation) {
    if (!dump) return NULL;
    tsj_caller caller = tsj_enter();
    const tsj_loaded *code = (tsj_loaded *)*tsj_link_to(&dump->loaded, (uintptr_t)address);
    const char *error = !code     ? tsj_not_loaded
                        : !reason ? "a deopt needs a reason"
                                  : tsj_check_position(dump, position, code->function);
    if (error) tsj_tell(dump, TSJ_MISUSE, "tsj_deopt", error);
    else error = tsj_write_deopt(dump, code, position, reason, kind, explanation);
    tsj_leave(caller);
    return error;
}

const char *tsj_warn(tsj_dump *dump, const char *text) {
    if (!dump) return NULL;
    tsj_caller caller = tsj_enter();
    const char *error = text ? tsj_write_warning(dump, text)
                             : tsj_tell(dump, TSJ_MISUSE, "tsj_warn", "a warning needs text");
    tsj_leave(caller);
    return error;
}

#endif /* TRUESTACK_JIT_IMPLEMENTATION */
