/* libdw gets the registers and the stack from the copy, since a worker may not be allowed to read
 * the process itself. */
#include "inspect/unwind.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"

enum { MOST_FRAMES = 256 };

typedef char *demangler(const char *name, char *buffer, size_t *length, int *status);

struct unwinder {
    bool wants_places;
    json_t *known; /* by module and offset: its [function, place] pairs, innermost first */
    demangler *demangle;

    /* The process at hand, and its thread. */
    pid_t id;
    Dwfl *dwfl;
    char *vdso;
    const struct thread_state *state;
    struct frame *frames;
    size_t count;
};

/* Files */

/* All processes of one kernel have the same. */
static int find_vdso(struct unwinder *unwinder, Elf **elf)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel gives it */
    const ElfW(Ehdr) *own = (const void *)getauxval(AT_SYSINFO_EHDR);
    const size_t size = own ? own->e_shoff + (size_t)own->e_shnum * own->e_shentsize : 0;
    if (own && !unwinder->vdso)
        unwinder->vdso = memcpy(xcalloc(size, 1), own, size);
    *elf = own ? elf_memory(unwinder->vdso, size) : NULL;
    return -1;
}

/* A path is one of the process's own, which may be in a container. The program's file may have been
 * replaced since it was started. */
static int find_elf(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                    char **path, Elf **elf)
{
    struct unwinder *unwinder = *data;
    (void)module, (void)base;
    if (text_after(name, "[vdso"))
        return find_vdso(unwinder, elf);
    AUTO_FREE char *link = xformat("/proc/%d/exe", (int)unwinder->id);
    char program[PATH_MAX] = "";
    if (readlink(link, program, sizeof program - 1) > 0 && text_equal(name, program) &&
        text_matches(name, "* (deleted)"))
        *path = xstrdup(link);
    else if (!text_matches(name, "/dev/*"))
        *path = xformat("/proc/%d/root%s", (int)unwinder->id, name);
    return *path ? open(*path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
}

static int find_debuginfo(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                          const char *file, const char *link, GElf_Word crc, char **path)
{
    const struct unwinder *unwinder = *data;
    return unwinder->wants_places
               ? dwfl_standard_find_debuginfo(module, data, name, base, file, link, crc, path)
               : -1;
}

static int tag_module(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                      void *unwinder)
{
    (void)module, (void)name, (void)base;
    *data = unwinder;
    return DWARF_CB_OK;
}

/* The thread */

static pid_t next_thread(Dwfl *dwfl, void *unwinder, void **thread)
{
    const bool is_first = !*thread;
    (void)dwfl;
    *thread = unwinder;
    return is_first ? ((const struct unwinder *)unwinder)->id : 0;
}

/* Only large arrays on the stack lead beyond the copy. */
static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *data)
{
    const struct unwinder *unwinder = data;
    const struct strbuf *copy = &unwinder->state->stack;
    const uint64_t offset = address - unwinder->state->sp;
    (void)dwfl;
    if (offset < copy->length && offset + sizeof *word <= copy->length)
        return memcpy(word, copy->data + offset, sizeof *word);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process */
    const struct iovec theirs = {(void *)address, sizeof *word};
    return process_vm_readv(unwinder->id, &(struct iovec){word, sizeof *word}, 1, &theirs, 1, 0) >
           0;
}

static bool set_registers(Dwfl_Thread *thread, void *data)
{
    const struct thread_state *state = ((const struct unwinder *)data)->state;
    dwfl_thread_state_register_pc(thread, state->pc);
    return dwfl_thread_state_registers(thread, 0, state->register_count, state->registers);
}

static void close_process(struct unwinder *unwinder)
{
    dwfl_end(unwinder->dwfl);
    free(unwinder->vdso);
    unwinder->dwfl = NULL;
    unwinder->vdso = NULL;
}

static void open_process(struct unwinder *unwinder, pid_t id)
{
    static const Dwfl_Callbacks files = {find_elf, find_debuginfo};
    static const Dwfl_Thread_Callbacks thread = {.next_thread = next_thread,
                                                 .memory_read = read_word,
                                                 .set_initial_registers = set_registers};
    close_process(unwinder);
    unwinder->id = id;
    unwinder->dwfl = xcheck(dwfl_begin(&files));
    dwfl_linux_proc_report(unwinder->dwfl, id);
    dwfl_report_end(unwinder->dwfl, NULL, NULL);
    dwfl_getmodules(unwinder->dwfl, tag_module, unwinder, 0);
    dwfl_attach_state(unwinder->dwfl, NULL, id, &thread, unwinder);
}

/* Names */

/* Without the symbol's version, or the compiler's suffix for a copy of the function. */
static json_t *name_json(const struct unwinder *unwinder, const char *symbol)
{
    if (!symbol)
        return json_null();
    AUTO_FREE char *bare = xstrndup(symbol, strcspn(symbol, "@."));
    AUTO_FREE char *plain = unwinder->demangle && text_after(bare, "_Z")
                                ? unwinder->demangle(bare, NULL, NULL, NULL)
                                : NULL;
    return json_string_nocheck(plain ? plain : bare);
}

static void add_call(const struct unwinder *unwinder, json_t *calls, const char *symbol,
                     const char *file, int line)
{
    AUTO_FREE char *place = file && line > 0 ? xformat("%s:%d", basename(file), line) : NULL;
    json_array_append_new(calls, json_pack("[oo]", name_json(unwinder, symbol),
                                           place ? json_string_nocheck(place) : json_null()));
}

static Dwarf_Word number_of(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(entry, name, &attribute), &number);
    return number;
}

/* Only the linkage name has a C++ function's class. */
static const char *symbol_of(Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;
    const char *symbol =
        dwarf_formstring(dwarf_attr_integrate(entry, DW_AT_linkage_name, &attribute));
    return symbol ? symbol : dwarf_diename(entry);
}

/* libdw finds a unit only through .debug_aranges, which clang leaves out. */
static Dwarf_Die *find_unit(Dwfl_Module *module, Dwarf_Addr pc, Dwarf_Addr *bias)
{
    Dwarf_Die *unit = dwfl_module_addrdie(module, pc, bias);
    if (unit && dwarf_haspc(unit, pc - *bias) > 0)
        return unit;
    for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));)
        if (dwarf_haspc(unit, pc - *bias) > 0)
            break;
    return unit;
}

/* Each inlined function has the line at which the next inner one was called. */
static void add_calls_with_places(const struct unwinder *unwinder, json_t *calls, Dwarf_Die *unit,
                                  Dwarf_Addr pc, const char *symbol)
{
    Dwarf_Line *row = dwarf_getsrc_die(unit, pc);
    const char *file = row ? dwarf_linesrc(row, NULL, NULL) : NULL;
    int line = 0;
    dwarf_lineno(row, &line);
    Dwarf_Files *files = NULL;
    AUTO_FREE Dwarf_Die *innermost = NULL;
    AUTO_FREE Dwarf_Die *scopes = NULL;
    const bool has_scopes =
        dwarf_getsrcfiles(unit, &files, NULL) == 0 && dwarf_getscopes(unit, pc, &innermost) > 0;
    const int count = has_scopes ? dwarf_getscopes_die(innermost, &scopes) : 0;
    for (int i = 0; i < count && dwarf_tag(&scopes[i]) != DW_TAG_subprogram; i++) {
        if (dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
            continue;
        add_call(unwinder, calls, symbol_of(&scopes[i]), file, line);
        file = dwarf_filesrc(files, number_of(&scopes[i], DW_AT_call_file), NULL, NULL);
        line = (int)number_of(&scopes[i], DW_AT_call_line);
    }
    add_call(unwinder, calls, symbol, file, line);
}

/* libdw gives the nearest symbol without a size even where that is another function's. */
static json_t *look_up(const struct unwinder *unwinder, Dwfl_Module *module, Dwarf_Addr pc)
{
    json_t *calls = xcheck(json_array());
    GElf_Off offset = 0;
    GElf_Sym entry = {0};
    const char *symbol = dwfl_module_addrinfo(module, pc, &offset, &entry, NULL, NULL, NULL);
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = module && unwinder->wants_places ? find_unit(module, pc, &bias) : NULL;
    if (offset >= entry.st_size)
        symbol = NULL;
    if (unit)
        add_calls_with_places(unwinder, calls, unit, pc - bias, symbol);
    else
        add_call(unwinder, calls, symbol, NULL, 0);
    return calls;
}

/* A return address may already belong to the next line or function. */
static int add_frames(Dwfl_Frame *raw, void *data)
{
    struct unwinder *unwinder = data;
    Dwarf_Addr pc = 0;
    Dwarf_Addr start = 0;
    bool is_exact = false;
    if (!dwfl_frame_pc(raw, &pc, &is_exact))
        return DWARF_CB_ABORT;
    const Dwarf_Addr within = pc - !is_exact;
    Dwfl_Module *module = dwfl_addrmodule(unwinder->dwfl, within);
    const char *path = dwfl_module_info(module, NULL, &start, NULL, NULL, NULL, NULL, NULL);
    const char *name = !path ? "?" : text_after(path, "[vdso") ? "vdso" : path;
    AUTO_FREE char *key = xformat("%" PRIx64 " %s", within - start, name);
    if (!json_object_get(unwinder->known, key))
        json_object_set_new_nocheck(unwinder->known, key,
                                    json_pack("[oo]", json_string_nocheck(basename(name)),
                                              look_up(unwinder, module, within)));
    const json_t *entry = json_object_get(unwinder->known, key);
    const json_t *calls = json_array_get(entry, 1);
    for (size_t i = 0; i < json_array_size(calls) && unwinder->count < MOST_FRAMES; i++)
        unwinder->frames[unwinder->count++] =
            (struct frame){pc, within - start, json_string_value(json_array_get(entry, 0)),
                           json_string_value(json_array_get(json_array_get(calls, i), 0)),
                           json_string_value(json_array_get(json_array_get(calls, i), 1))};
    return unwinder->count < MOST_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

struct frame *unwinder_walk(struct unwinder *unwinder, pid_t id, const struct thread_state *state,
                            size_t *count)
{
    if (id != unwinder->id)
        open_process(unwinder, id);
    unwinder->state = state;
    unwinder->frames = xcalloc(MOST_FRAMES, sizeof *unwinder->frames);
    unwinder->count = 0;
    dwfl_getthread_frames(unwinder->dwfl, id, add_frames, unwinder);
    *count = unwinder->count;
    return unwinder->frames;
}

/* A host that runs C++ programs has their library, and with it a demangler. libdw would download
 * debugging information from the servers in DEBUGINFOD_URLS. */
struct unwinder *unwinder_create(bool wants_places)
{
    struct unwinder *unwinder = xcalloc(1, sizeof *unwinder);
    *unwinder = (struct unwinder){wants_places, xcheck(json_object())};
    void *library = wants_places ? dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL) : NULL;
    if (library)
        *(void **)&unwinder->demangle = dlsym(library, "__cxa_demangle");
    unsetenv("DEBUGINFOD_URLS");
    return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
    close_process(unwinder);
    json_decref(unwinder->known);
    free(unwinder);
}
