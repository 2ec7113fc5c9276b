/* Makes the calls that tests/emit/header_calls.py lists on standard input, and prints what came of
 * each. The header's implementation is in another translation unit. */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "truestack_jit.h"

static tsj_dump *dump;
static tsj_cfi *cfi;
static const tsj_script *scripts[64];
static const tsj_function *functions[64];

/* Freed after each call, so that a sanitizer sees it if the header keeps a pointer. */
static void *temporaries[1 << 14];
static size_t temporary_count;

static void *temporary(size_t size) { return temporaries[temporary_count++] = calloc(1, size + !size); }

static int64_t number(void) {
    uint64_t value;
    if (scanf("%" SCNu64, &value) != 1) abort();
    return (int64_t)value;
}

static int small(void) { return (int)number(); }
static const void *address(void) { return (const void *)(uintptr_t)number(); }

/* A length, or -1 for null, then a colon and the bytes. */
static char *bytes(size_t *size, int terminator) {
    int64_t length = number();
    getchar();
    if (length < 0) return NULL;
    char *data = temporary((size_t)(length + terminator));
    *size = fread(data, 1, (size_t)length, stdin);
    return data;
}

static char *text(void) {
    size_t size;
    return bytes(&size, 1);
}

static tsj_position *position(void) {
    int depth = small();
    tsj_position *chain = temporary((size_t)depth * sizeof *chain);
    for (int i = 0; i < depth; i++) {
        chain[i].function = functions[small()];
        chain[i].line = (uint32_t)number();
        chain[i].column = (uint32_t)number();
        chain[i].inlined_at = i + 1 < depth ? &chain[i + 1] : NULL;
    }
    return chain;
}

static void report_to_cfi(const char *name) {
    int first = small(), second = small();
    if (!strcmp(name, "new")) tsj_cfi_delete(cfi), cfi = first ? tsj_cfi_new() : NULL;
    else if (!strcmp(name, "at")) tsj_cfi_at(cfi, (size_t)first);
    else if (!strcmp(name, "push")) tsj_cfi_push(cfi, first);
    else if (!strcmp(name, "pop")) tsj_cfi_pop(cfi, first);
    else if (!strcmp(name, "push_pair")) tsj_cfi_push_pair(cfi, first, second);
    else if (!strcmp(name, "pop_pair")) tsj_cfi_pop_pair(cfi, first, second);
    else if (!strcmp(name, "adjust_stack")) tsj_cfi_adjust_stack(cfi, first);
    else if (!strcmp(name, "set_frame")) tsj_cfi_set_frame(cfi, first, second);
    else if (!strcmp(name, "leave_frame")) tsj_cfi_leave_frame(cfi, first);
    else if (!strcmp(name, "save")) tsj_cfi_save(cfi, first, second);
    else if (!strcmp(name, "save_in")) tsj_cfi_save_in(cfi, first, second);
    else if (!strcmp(name, "restore")) tsj_cfi_restore(cfi, first);
    else if (!strcmp(name, "remember_state")) tsj_cfi_remember_state(cfi);
    else if (!strcmp(name, "restore_state")) tsj_cfi_restore_state(cfi);
    else if (!strcmp(name, "ret")) tsj_cfi_ret(cfi);
    else if (!strcmp(name, "never_returns")) tsj_cfi_never_returns(cfi);
    else abort();
}

static const char *load(void) {
    tsj_code code = {0};
    const void *at = address();
    code.function = functions[small()];
    code.instructions = bytes(&code.size, 0);
    code.metadata_size = (size_t)number();
    code.tier = text();
    code.cfi = cfi;
    code.row_count = (size_t)number();
    tsj_row *rows = temporary(code.row_count * sizeof *rows);
    for (size_t i = 0; i < code.row_count; i++) {
        rows[i].offset = (size_t)number();
        rows[i].position = *position();
    }
    code.rows = rows;
    const char *error = tsj_load(dump, &code, at);
    if (error) return error;
    unsigned char *object = temporary(tsj_object_size(&code));
    memset(object, 0xee, tsj_object_size(&code));
    error = tsj_write_tables(&code, object);
    printf("%zu ", tsj_unwinding_offset(&code));
    for (size_t i = code.size; i < tsj_object_size(&code); i++) printf("%02x", object[i]);
    return error;
}

static int is_refused(const char *name) {
    if (!strcmp(name, "open")) {
        const char *folder = text();
        return !(dump = tsj_open(folder, TSJ_QUIET | (small() ? 0 : TSJ_NO_UNWINDING)));
    }
    if (!strcmp(name, "script")) {
        int slot = small();
        const char *path = text();
        return !(scripts[slot] = tsj_define_script(dump, path, text()));
    }
    if (!strcmp(name, "function")) {
        int slot = small(), script = small(), internal = small();
        uint32_t line = (uint32_t)number(), column = (uint32_t)number();
        const char *title = text(), *kind = text();
        return !(functions[slot] = tsj_define_function(dump, title, script < 0 ? NULL : scripts[script],
                                                       line, column, kind, internal));
    }
    if (!strcmp(name, "move")) {
        const void *from = address(), *to = address();
        return !!tsj_move(dump, from, to, text());
    }
    if (!strcmp(name, "deopt")) {
        const void *at = address();
        const tsj_position *check = position();
        const char *reason = text(), *kind = text();
        return !!tsj_deopt(dump, at, check, reason, kind, text());
    }
    if (!strcmp(name, "load")) return !!load();
    if (!strcmp(name, "unload")) return !!tsj_unload(dump, address());
    if (!strcmp(name, "warn")) return !!tsj_warn(dump, text());
    if (!strcmp(name, "close")) return tsj_close(dump), 0;
    report_to_cfi(name);
    return !!tsj_cfi_error(cfi, NULL);
}

int main(void) {
    for (char name[32]; scanf("%31s", name) == 1;) {
        puts(is_refused(name) ? "refused" : "");
        while (temporary_count) free(temporaries[--temporary_count]);
    }
    tsj_cfi_delete(cfi);
    return 0;
}
