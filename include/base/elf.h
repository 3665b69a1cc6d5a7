/* What a compiled program or library asks of the dynamic loader, read with libelf. */
#ifndef BASE_ELF_H
#define BASE_ELF_H

#include "base/strvec.h"

/* Start it as {0}. A static program has neither. */
struct elf_needs {
    char *loader;            /* PT_INTERP; or NULL, as in most libraries */
    struct strvec libraries; /* DT_NEEDED, in order */
};

/* Returns false, and leaves `needs` empty, unless `path` is an ELF file. */
bool elf_read_needs(const char *path, struct elf_needs *needs);

void elf_needs_release(struct elf_needs *needs);

/* Whether the file takes a symbol from another, whose name begins with one of the `prefixes` in
 * either case. The list ends with NULL. */
bool elf_imports(const char *path, const char *const *prefixes);

#endif
