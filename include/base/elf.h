/* What an ELF program or library asks of the dynamic loader, read without loading it. */
#ifndef BASE_ELF_H
#define BASE_ELF_H

#include <stdint.h>

#include "base/strbuf.h"
#include "base/strvec.h"

/* Start it as {0}. */
struct elf_needs {
    int machine;             /* EM_X86_64 or the like */
    struct strvec libraries; /* DT_NEEDED, in order */
    char *run_path;          /* as written, with any $ORIGIN; NULL if there is none */
    bool is_rpath;           /* the run path is a DT_RPATH, and not a DT_RUNPATH */
    uint64_t names_offset;   /* where the file has its DT_STRTAB */
    uint64_t names_size;
};

/* Returns false, and leaves `needs` empty, unless `path` is an ELF file of this process's word size
 * and byte order. A static program needs nothing. Any contents are safe to read. */
bool elf_read_needs(const char *path, struct elf_needs *needs);

/* Appends the table of the names by which the file is linked at run time, each ended by a NUL. */
void elf_read_names(const char *path, struct strbuf *names);

void elf_needs_release(struct elf_needs *needs);

#endif
