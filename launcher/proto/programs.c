/* A list of programs, and the division of ranks among them. */
#include "proto/programs.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"

struct program *programs_add(struct programs *programs)
{
    programs->items = xreallocarray(programs->items, programs->count + 1, sizeof *programs->items);
    programs->items[programs->count] = (struct program){0};
    return &programs->items[programs->count++];
}

void programs_copy(struct programs *copy, const struct programs *programs)
{
    for (size_t i = 0; i < programs->count; i++) {
        const struct program *from = &programs->items[i];
        struct program *to = programs_add(copy);
        strvec_extend(&to->argv, &from->argv);
        strvec_extend(&to->exports, &from->exports);
        to->ranks = from->ranks;
        to->wdir = xstrdup(from->wdir);
    }
}

void programs_wire(struct wire *wire, struct programs *programs)
{
    programs->items = wire_array(wire, programs->items, &programs->count, sizeof *programs->items);
    for (size_t i = 0; i < programs->count; i++) {
        struct program *program = &programs->items[i];
        wire_strvec(wire, &program->argv);
        wire_range(wire, &program->ranks, 0, MAX_RANKS);
        wire_strvec(wire, &program->exports);
        wire_optional_string(wire, &program->wdir);
        wire->failed |= program->argv.count == 0;
    }
}

void programs_release(struct programs *programs)
{
    for (size_t i = 0; i < programs->count; i++) {
        strvec_release(&programs->items[i].argv);
        strvec_release(&programs->items[i].exports);
        free(programs->items[i].wdir);
    }
    free(programs->items);
    *programs = (struct programs){0};
}

char *program_directory(const struct program *program, const char *of_step)
{
    if (!program->wdir)
        return xstrdup(of_step);
    return *program->wdir == '/' ? xstrdup(program->wdir)
                                 : xformat("%s/%s", of_step, program->wdir);
}

bool programs_move(const struct programs *programs, const char *from, const char *to)
{
    bool has_changed = false;
    for (size_t i = 0; i < programs->count && strcmp(from, "/") != 0; i++) {
        has_changed |= file_move_mentions(&programs->items[i].wdir, from, to);
        has_changed |= file_move_all_mentions(&programs->items[i].argv, from, to);
    }
    return has_changed;
}

int programs_count(struct programs *programs, int total, struct error *error)
{
    long left = total;
    long open = 0;
    for (size_t i = 0; i < programs->count; i++) {
        left -= programs->items[i].ranks;
        open += programs->items[i].ranks == 0;
    }
    if (left < open || (left > 0 && open == 0 && programs->count > 0))
        return error_set_status(error, STATUS_USAGE,
                                "the step has %d ranks, which its %zu programs cannot divide as "
                                "they ask; give each a count with -n, and no other count",
                                total, programs->count);
    for (size_t i = 0; i < programs->count && open > 0; i++) {
        if (programs->items[i].ranks > 0)
            continue;
        programs->items[i].ranks = (int)(left / open--);
        left -= programs->items[i].ranks;
    }
    return 0;
}

size_t programs_find(const struct programs *programs, int rank)
{
    size_t index = 0;
    while (index + 1 < programs->count && rank >= programs->items[index].ranks)
        rank -= programs->items[index++].ranks;
    return index;
}
