/* Its arguments are numbered from 1, and its pairs from 0. */
#include "launch/pmi/spawn.h"

#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"

/* -1 if there is none. */
static int read_count(const struct strvec *fields, const char *name)
{
    const char *text = env_get(fields, name);
    int count = -1;
    if (text)
        text_to_int(text, 0, INT_MAX, &count);
    return count;
}

static const char *read_numbered(const struct strvec *fields, const char *stem, const char *part,
                                 int number)
{
    AUTO_FREE char *name = xformat("%s%s%d", stem, part, number);
    return env_get(fields, name);
}

/* `stem` is "preput" or "info". */
static void read_pairs(const struct strvec *fields, const char *stem, struct strvec *pairs)
{
    const char *key = NULL;
    const char *value = NULL;
    for (int i = 0; (key = read_numbered(fields, stem, "_key_", i)) &&
                    (value = read_numbered(fields, stem, "_val_", i));
         i++)
        env_set(pairs, key, value);
}

int pmi_spawn_add(struct world *world, const struct strvec *fields)
{
    const char *name = env_get_nonempty(fields, "execname");
    const int size = read_count(fields, "nprocs");
    const int total = read_count(fields, "totspawns");
    if (!name || size < 0 || (int)world->programs.count >= total)
        return -1;
    AUTO_STRVEC struct strvec info = {0};
    read_pairs(fields, "info", &info);
    read_pairs(fields, "preput", &world->pairs);
    world->protocol = MPI_PROTOCOL_PMI;
    world->uses_mpi = true;
    world->names_host_file |= env_get(&info, "hostfile") != NULL;

    const char *folder = strchr(name, '/') ? NULL : env_get_nonempty(&info, "path");
    const char *hosts = env_get(&info, env_get(&info, "hosts") ? "hosts" : "host");
    struct program *program = world_add_program(world, hosts);
    program->ranks = size;
    program->wdir = xstrdup(env_get_nonempty(&info, "wdir"));
    strvec_pushf(&program->argv, "%s%s%s", folder ? folder : "", folder ? "/" : "", name);
    for (const char *word; (word = read_numbered(fields, "arg", "", (int)program->argv.count));)
        strvec_push(&program->argv, word);
    return total - (int)world->programs.count;
}
