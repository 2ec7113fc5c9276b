/* Finds V8's table of flags in its data, where no symbol leads, and checks each row before using it. */
#include "v8.h"

/* The start of struct Flag, in src/flags/flags-impl.h. */
struct V8Flag {
    uint32_t type;
    const char *name;
    void *value;
    const void *default_value;
    const char *comment;
};

enum { BOOLEAN = 0, LAST_TYPE = 7, LARGEST_ROW = 16 * sizeof(void *), FEWEST_FLAGS = 200 };

static Module v8;
static char *first_row;
static size_t row_size, row_count;

static bool is_loaded(const void *address, uint32_t permissions) {
    const Elf64_Phdr *segment = segment_at(&v8, PT_LOAD, (uintptr_t)address);
    return segment && (segment->p_flags & permissions) == permissions;
}

/* A flag that was fixed when V8 was built has no value. */
static bool is_row(const V8Flag *row) {
    return is_loaded(row, PF_W) && is_loaded(&row->comment, PF_W) && row->type <= LAST_TYPE &&
           is_loaded(row->name, PF_R) && is_loaded(row->comment, PF_R) &&
           is_loaded(row->default_value, PF_R) && (!row->value || is_loaded(row->value, PF_W));
}

static bool is_sealed(const void *address) {
    return segment_at(&v8, PT_GNU_RELRO, (uintptr_t)address);
}

static bool is_row_of(const V8Flag *row, const char *name) {
    return is_row(row) && row->value && strcmp(row->name, name) == 0;
}

/* The size of a row differs between versions. The right one leads from row to row. */
static bool measure_table(char *known_row) {
    for (row_size = sizeof(V8Flag); row_size <= LARGEST_ROW; row_size += sizeof(void *)) {
        first_row = known_row;
        while (is_row((V8Flag *)(first_row - row_size))) first_row -= row_size;
        for (row_count = 0; is_row((V8Flag *)(first_row + row_count * row_size));) row_count++;
        if (row_count >= FEWEST_FLAGS) return true;
    }
    row_count = 0;
    return false;
}

bool find_flag_table(const Module *module) {
    v8 = *module;
    for (size_t index = 0; index < v8.segment_count; index++) {
        const Elf64_Phdr *segment = &v8.segments[index];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W)) continue;
        uintptr_t start = v8.bias + segment->p_vaddr, end = start + segment->p_filesz;
        const Elf64_Phdr *sealed = segment_at(&v8, PT_GNU_RELRO, start);
        if (sealed) start = v8.bias + sealed->p_vaddr + sealed->p_memsz;
        for (uintptr_t at = (start + 7) & ~7ul; at + sizeof(V8Flag) <= end; at += sizeof(void *)) {
            V8Flag *row = (V8Flag *)at;
            if (row->type == BOOLEAN && row->name && is_row_of(row, "log_code"))
                return measure_table((char *)row);
        }
    }
    return false;
}

V8Flag *flag_named(const char *name) {
    for (size_t index = 0; index < row_count; index++) {
        V8Flag *row = (V8Flag *)(first_row + index * row_size);
        if (row->value && strcmp(row->name, name) == 0) return row;
    }
    return NULL;
}

bool is_flag_on(const char *name) {
    const V8Flag *flag = flag_named(name);
    return flag && flag->type == BOOLEAN && *(const bool *)flag->value;
}

bool is_any_flag_switched_on(const char *prefix) {
    for (size_t index = 0; index < row_count; index++) {
        const V8Flag *row = (V8Flag *)(first_row + index * row_size);
        if (row->type == BOOLEAN && row->value && *(const bool *)row->value &&
            !*(const bool *)row->default_value && starts_with(row->name, prefix))
            return true;
    }
    return false;
}

/* The hash is of the flags that differ from their defaults, and this one now never does. */
void leave_out_of_flag_hash(V8Flag *flag) {
    if (flag && !is_sealed(flag)) flag->default_value = flag->value;
}
