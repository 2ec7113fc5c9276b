#include "modules.h"

#include <link.h>
#include <sys/auxv.h>

#if defined(__x86_64__)
enum { JUMP_SLOT = R_X86_64_JUMP_SLOT, GLOBAL_DATA = R_X86_64_GLOB_DAT };
#else
enum { JUMP_SLOT = R_AARCH64_JUMP_SLOT, GLOBAL_DATA = R_AARCH64_GLOB_DAT };
#endif
/* Marks a version of a symbol that is kept only for old programs. */
enum { HIDDEN_VERSION = 0x8000 };

typedef struct {
    /* True ends the search. */
    bool (*wants)(const Module *module, void *context);
    void *context;
    Module found;
} Search;

static int visit(struct dl_phdr_info *info, size_t size, void *data) {
    Search *search = data;
    Module module = {info->dlpi_name, info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum};
    if (!search->wants(&module, search->context)) return 0;
    search->found = module;
    return 1;
}

/* Goes in the order of loading, which starts with the executable and the preloaded libraries. */
static Module first_module(bool (*wants)(const Module *, void *), void *context) {
    Search search = {wants, context};
    dl_iterate_phdr(visit, &search);
    return search.found;
}

const Elf64_Phdr *segment_at(const Module *module, uint32_t type, uintptr_t address) {
    for (size_t index = 0; index < module->segment_count; index++) {
        const Elf64_Phdr *segment = &module->segments[index];
        if (segment->p_type == type && address - module->bias - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

static bool holds(const Module *module, void *address) {
    return segment_at(module, PT_LOAD, (uintptr_t)address);
}

static bool is_any(const Module *module, void *context) { return true; }

Module module_at(const void *address) { return first_module(holds, (void *)address); }
Module main_module(void) { return first_module(is_any, NULL); }
Module own_module(void) { return module_at(own_module); }

static uintptr_t dynamic_value(const Module *module, Elf64_Sxword tag) {
    for (size_t index = 0; index < module->segment_count; index++) {
        if (module->segments[index].p_type != PT_DYNAMIC) continue;
        const Elf64_Dyn *entry = (const void *)(module->bias + module->segments[index].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
}

/* glibc adds the bias to most of these entries, and musl to none. */
static const void *dynamic_table(const Module *module, Elf64_Sxword tag) {
    uintptr_t value = dynamic_value(module, tag);
    if (!value || holds(module, (void *)value)) return (const void *)value;
    return holds(module, (void *)(module->bias + value)) ? (const void *)(module->bias + value) : NULL;
}

typedef struct {
    const Elf64_Sym *symbols;
    const char *names;
    const Elf64_Half *versions;
} SymbolTable;

static bool defines(const SymbolTable *table, uint32_t index, const char *name) {
    const Elf64_Sym *symbol = &table->symbols[index];
    int type = ELF64_ST_TYPE(symbol->st_info);
    return symbol->st_shndx != SHN_UNDEF && type != STT_GNU_IFUNC && type != STT_TLS &&
           !(table->versions && table->versions[index] & HIDDEN_VERSION) &&
           strcmp(table->names + symbol->st_name, name) == 0;
}

/* Both give the symbol's index, or 0. */
static uint32_t by_gnu_hash(const SymbolTable *table, const uint32_t *header, const char *name) {
    uint32_t hash = 5381, bucket_count = header[0], first_hashed = header[1];
    for (const unsigned char *byte = (const void *)name; *byte; byte++) hash = hash * 33 + *byte;
    const uint32_t *buckets = header + 4 + 2 * header[2], *hashes = buckets + bucket_count;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        uint32_t other = hashes[index - first_hashed];
        if ((other | 1) == (hash | 1) && defines(table, index, name)) return index;
        if (other & 1) break; /* ends the bucket */
    }
    return 0;
}

static uint32_t by_elf_hash(const SymbolTable *table, const uint32_t *header, const char *name) {
    uint32_t hash = 0, bucket_count = header[0];
    for (const unsigned char *byte = (const void *)name; *byte; byte++) {
        hash = hash * 16 + *byte;
        hash = (hash ^ (hash >> 24 & 0xF0)) & 0x0FFFFFFF;
    }
    const uint32_t *buckets = header + 2, *chains = buckets + bucket_count;
    uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0;
    while (index && !defines(table, index, name)) index = chains[index];
    return index;
}

static SymbolTable symbol_table(const Module *module) {
    return (SymbolTable){dynamic_table(module, DT_SYMTAB), dynamic_table(module, DT_STRTAB),
                         dynamic_table(module, DT_VERSYM)};
}

void *symbol_in(const Module *module, const char *name) {
    SymbolTable table = symbol_table(module);
    if (!table.symbols || !table.names) return NULL;
    const uint32_t *hashes = dynamic_table(module, DT_GNU_HASH);
    uint32_t index = hashes                                     ? by_gnu_hash(&table, hashes, name)
                     : (hashes = dynamic_table(module, DT_HASH)) ? by_elf_hash(&table, hashes, name)
                                                                 : 0;
    return index ? (void *)(module->bias + table.symbols[index].st_value) : NULL;
}

typedef struct {
    const char *name;
    bool is_before_ours;
    void *address;
} Lookup;

static bool has_symbol(const Module *module, void *context) {
    Lookup *lookup = context;
    if (!lookup->is_before_ours) return (lookup->address = symbol_in(module, lookup->name));
    lookup->is_before_ours = !holds(module, own_module);
    return false;
}

static void *look_up(Lookup lookup) {
    first_module(has_symbol, &lookup);
    return lookup.address;
}

void *find_symbol(const char *name) { return look_up((Lookup){name, false}); }
void *next_symbol(const char *name) { return look_up((Lookup){name, true}); }

/* The loader has taken the right to write from the whole pages of PT_GNU_RELRO. */
static bool write_slot(const Module *module, void **slot, void *value) {
    uintptr_t page_size = getauxval(AT_PAGESZ), page = (uintptr_t)slot & -page_size;
    const Elf64_Phdr *segment = segment_at(module, PT_LOAD, (uintptr_t)slot);
    bool is_sealed = segment_at(module, PT_GNU_RELRO, page + page_size - 1);
    if (!segment || !(segment->p_flags & PF_W)) return false;
    if (is_sealed && SYSTEM_CALL(SYS_mprotect, page, page_size, PROT_READ | PROT_WRITE) < 0)
        return false;
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    if (is_sealed) SYSTEM_CALL(SYS_mprotect, page, page_size, PROT_READ);
    return true;
}

int redirect_imports(const Module *module, const Redirection *redirections, size_t count) {
    const Elf64_Sxword tables[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    SymbolTable table = symbol_table(module);
    int changed = 0;
    for (size_t which = 0; which < COUNT(tables) && table.symbols && table.names; which++) {
        const Elf64_Rela *rows = dynamic_table(module, tables[which][0]);
        size_t row_count = rows ? dynamic_value(module, tables[which][1]) / sizeof *rows : 0;
        /* Relative relocations come first, and are nearly all. */
        size_t row = tables[which][0] == DT_RELA ? dynamic_value(module, DT_RELACOUNT) : 0;
        for (; row < row_count; row++) {
            uint32_t type = ELF64_R_TYPE(rows[row].r_info);
            if (type != JUMP_SLOT && type != GLOBAL_DATA) continue;
            const Elf64_Sym *symbol = &table.symbols[ELF64_R_SYM(rows[row].r_info)];
            for (size_t index = 0; index < count && symbol->st_shndx == SHN_UNDEF; index++)
                if (strcmp(table.names + symbol->st_name, redirections[index].name) == 0)
                    changed += write_slot(module, (void **)(module->bias + rows[row].r_offset),
                                          redirections[index].replacement);
        }
    }
    return changed;
}
