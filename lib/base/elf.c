/* The file is mapped, so only the few pages that are looked at are read. */
#include "base/elf.h"

#include <fcntl.h>
#include <gelf.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

struct elf_file {
    int fd;
    Elf *elf;
};

static bool elf_file_open(struct elf_file *file, const char *path)
{
    elf_version(EV_CURRENT);
    file->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    file->elf = file->fd < 0 ? NULL : elf_begin(file->fd, ELF_C_READ_MMAP, NULL);
    return elf_kind(file->elf) == ELF_K_ELF;
}

static void elf_file_close(struct elf_file *file)
{
    elf_end(file->elf);
    fd_close(&file->fd);
}

/* The first section of that type, or NULL. Its header's sh_link is the section of its strings. */
static Elf_Data *find_section(Elf *elf, GElf_Word type, GElf_Shdr *header)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, header) && header->sh_type == type)
            return elf_getdata(section, NULL);
    return NULL;
}

static char *read_loader(Elf *elf)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        const Elf_Data *path =
            segment.p_type == PT_INTERP
                ? elf_getdata_rawchunk(elf, (int64_t)segment.p_offset, segment.p_filesz, ELF_T_BYTE)
                : NULL;
        if (path && path->d_buf)
            return xstrndup(path->d_buf, path->d_size);
    }
    return NULL;
}

bool elf_read_needs(const char *path, struct elf_needs *needs)
{
    AUTO(elf_file_close) struct elf_file file;
    if (!elf_file_open(&file, path))
        return false;
    GElf_Shdr header = {0};
    GElf_Dyn entry;
    Elf_Data *entries = find_section(file.elf, SHT_DYNAMIC, &header);
    for (int i = 0; gelf_getdyn(entries, i, &entry); i++) {
        const char *name = entry.d_tag == DT_NEEDED
                               ? elf_strptr(file.elf, header.sh_link, entry.d_un.d_val)
                               : NULL;
        if (name)
            strvec_push(&needs->libraries, name);
    }
    needs->loader = read_loader(file.elf);
    return true;
}

void elf_needs_release(struct elf_needs *needs)
{
    strvec_release(&needs->libraries);
    free(needs->loader);
    *needs = (struct elf_needs){0};
}

bool elf_imports(const char *path, const char *const *prefixes)
{
    AUTO(elf_file_close) struct elf_file file;
    GElf_Shdr header = {0};
    GElf_Sym symbol;
    Elf_Data *symbols =
        elf_file_open(&file, path) ? find_section(file.elf, SHT_DYNSYM, &header) : NULL;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        const char *name = symbol.st_shndx == SHN_UNDEF
                               ? elf_strptr(file.elf, header.sh_link, symbol.st_name)
                               : NULL;
        for (const char *const *prefix = prefixes; name && *prefix; prefix++)
            if (strncasecmp(name, *prefix, strlen(*prefix)) == 0)
                return true;
    }
    return false;
}
