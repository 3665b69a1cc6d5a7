/* Reads an ELF file's dynamic segment, through its program headers as the loader does. Only a few
 * hundred bytes are read, however large the file. libelf is not used because the launcher is linked
 * statically, which its licence and its compression libraries make awkward. */
#include "base/elf.h"

#include <fcntl.h>
#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/limits.h"

enum { MAX_SEGMENTS = 256, MAX_ENTRIES = 2048, MAX_STRING = 64 << 10 };

static bool read_at(int fd, void *data, size_t length, uint64_t offset)
{
    return offset <= INT64_MAX && pread(fd, data, length, (off_t)offset) == (ssize_t)length;
}

/* NULL if the string has no end. */
static char *read_string(int fd, uint64_t offset)
{
    AUTO_STRBUF struct strbuf text = {0};
    while (text.length < MAX_STRING && offset < INT64_MAX - MAX_STRING) {
        char block[256];
        const ssize_t count = pread(fd, block, sizeof block, (off_t)(offset + text.length));
        if (count <= 0)
            break;
        const size_t length = strnlen(block, (size_t)count);
        strbuf_add(&text, block, length);
        if (length < (size_t)count)
            return strbuf_detach(&text);
    }
    return NULL;
}

static bool is_native(const ElfW(Ehdr) * header)
{
    return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == (sizeof(void *) == 8 ? ELFCLASS64 : ELFCLASS32) &&
           header->e_ident[EI_DATA] ==
               (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ELFDATA2LSB : ELFDATA2MSB) &&
           header->e_phentsize == sizeof(ElfW(Phdr)) && header->e_phnum <= MAX_SEGMENTS;
}

/* Where the byte that is loaded at `address` lies in the file; 0 if none is. */
static uint64_t offset_of(const ElfW(Phdr) * segments, size_t count, uint64_t address)
{
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_LOAD && address >= segments[i].p_vaddr &&
            address - segments[i].p_vaddr < segments[i].p_filesz)
            return address - segments[i].p_vaddr + segments[i].p_offset;
    return 0;
}

static void take_entry(int fd, const ElfW(Dyn) * entry, uint64_t strings, struct elf_needs *needs)
{
    /* The loader ignores a DT_RPATH beside a DT_RUNPATH. */
    const bool is_path =
        entry->d_tag == DT_RUNPATH || (entry->d_tag == DT_RPATH && !needs->run_path);
    char *text =
        is_path || entry->d_tag == DT_NEEDED ? read_string(fd, strings + entry->d_un.d_val) : NULL;
    if (text && is_path) {
        free(needs->run_path);
        needs->run_path = text;
        needs->is_rpath = entry->d_tag == DT_RPATH;
    } else if (text) {
        strvec_push_owned(&needs->libraries, text);
    }
}

static void read_dynamic(int fd, const ElfW(Phdr) * segments, size_t segment_count,
                         const ElfW(Phdr) * dynamic, struct elf_needs *needs)
{
    const uint64_t claimed = dynamic->p_filesz / sizeof(ElfW(Dyn));
    const size_t room = claimed < MAX_ENTRIES ? (size_t)claimed : MAX_ENTRIES;
    AUTO_FREE ElfW(Dyn) *entries = xcalloc(room + 1, sizeof *entries);
    if (!read_at(fd, entries, room * sizeof *entries, dynamic->p_offset))
        return;
    uint64_t strings = 0;
    for (size_t i = 0; entries[i].d_tag != DT_NULL; i++) {
        if (entries[i].d_tag == DT_STRTAB)
            strings = needs->names_offset =
                offset_of(segments, segment_count, entries[i].d_un.d_ptr);
        if (entries[i].d_tag == DT_STRSZ)
            needs->names_size = entries[i].d_un.d_val;
    }
    for (size_t i = 0; strings && entries[i].d_tag != DT_NULL; i++)
        take_entry(fd, &entries[i], strings, needs);
}

bool elf_read_needs(const char *path, struct elf_needs *needs)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ElfW(Ehdr) header;
    if (fd < 0 || !read_at(fd, &header, sizeof header, 0) || !is_native(&header))
        return false;
    AUTO_FREE ElfW(Phdr) *segments = xcalloc(header.e_phnum + 1U, sizeof *segments);
    if (!read_at(fd, segments, header.e_phnum * sizeof *segments, header.e_phoff))
        return false;
    needs->machine = header.e_machine;
    size_t dynamic = 0;
    while (dynamic < header.e_phnum && segments[dynamic].p_type != PT_DYNAMIC)
        dynamic++;
    if (dynamic < header.e_phnum)
        read_dynamic(fd, segments, header.e_phnum, &segments[dynamic], needs);
    return true;
}

void elf_read_names(const char *path, struct strbuf *names)
{
    AUTO(elf_needs_release) struct elf_needs needs = {0};
    if (!elf_read_needs(path, &needs) || !needs.names_offset || needs.names_size > MAX_FILE_BYTES)
        return;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    AUTO_FREE char *table = xcalloc(needs.names_size + 1, 1);
    if (read_at(fd, table, needs.names_size, needs.names_offset))
        strbuf_add(names, table, needs.names_size);
}

void elf_needs_release(struct elf_needs *needs)
{
    strvec_release(&needs->libraries);
    free(needs->run_path);
    *needs = (struct elf_needs){0};
}
