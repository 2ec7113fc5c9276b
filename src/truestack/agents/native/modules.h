/* The executable and the libraries that are loaded, read through their ELF dynamic sections.
 *
 * This stands in for dlsym, which glibc before 2.34 keeps in a library that a program may lack, and
 * whose failures the program would find in dlerror.
 */
#pragma once
#include "system.h"

#include <elf.h>

typedef struct {
    const char *path;
    /* Added to an ELF address, it gives the address in this process. */
    uintptr_t bias;
    const Elf64_Phdr *segments;
    size_t segment_count;
} Module;

/* One of a module's imports, and the function to call in its place. */
typedef struct {
    const char *name;
    void *replacement;
} Redirection;

/* Without segments if no module holds the address. */
Module module_at(const void *address);
Module main_module(void);
Module own_module(void);

/* The segment of this type that holds an address, or NULL. */
const Elf64_Phdr *segment_at(const Module *module, uint32_t type, uintptr_t address);

void *symbol_in(const Module *module, const char *name);
/* The first definition in any module. */
void *find_symbol(const char *name);
/* The definition that ours hides. */
void *next_symbol(const char *name);

/* Rewrites a module's global offset table, which leaves every other module's calls alone.
 * Returns how many slots it changed. */
int redirect_imports(const Module *module, const Redirection *redirections, size_t count);
