/* The format of a script's facts, and the files beside them. */
#include "proto/script_facts.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/limits.h"

void script_facts_wire(struct wire *wire, struct script_facts *facts)
{
    WIRE_ENUM(wire, &facts->mpi, MPI_KIND_NONE);
    wire_optional_string(wire, &facts->prefix);
    wire_optional_string(wire, &facts->knob);
    wire_optional_string(wire, &facts->path_before_setup);
    wire_strvec(wire, &facts->exports);
    wire_u64(wire, &facts->input);
    wire_bool(wire, &facts->has_copies);
}

void script_facts_read(struct script_facts *facts, const struct callback_file *file)
{
    struct wire wire = wire_reader(file->launch.data, file->launch.length);
    script_facts_wire(&wire, facts);
}

void script_facts_release(struct script_facts *facts)
{
    free(facts->prefix);
    free(facts->knob);
    free(facts->path_before_setup);
    strvec_release(&facts->exports);
}

static char *beside(const char *key_file, const char *name)
{
    return xformat("%.*s%s", (int)(basename(key_file) - key_file), key_file, name);
}

int script_read_nodes(struct node_table *table, const struct strvec *env, struct error *error)
{
    AUTO_FREE char *path = beside(env_get(env, STEP_VARIABLE), SCRIPT_NODES);
    AUTO_STRBUF struct strbuf contents = {0};
    if (file_read(path, MAX_FILE_BYTES, &contents, error) < 0)
        return -1;
    struct wire wire = wire_reader(contents.data, contents.length);
    node_table_wire(&wire, table);
    return wire_done(&wire) ? 0 : error_set(error, "%s has been changed; leave it alone", path);
}

void script_copy_without_links(struct strvec *copy, const struct strvec *env, const char *key_file)
{
    AUTO_FREE char *bin = beside(key_file, "bin");
    AUTO_FREE char *path = xstrdup(env_get(env, "PATH"));
    AUTO_STRVEC struct strvec kept = {0};
    strvec_extend(copy, env);
    for (char *rest = path, *entry; (entry = strsep(&rest, ":"));)
        if (strcmp(entry, bin) != 0)
            strvec_push(&kept, entry);
    AUTO_FREE char *rest = strvec_join(&kept, ":");
    if (path)
        env_set(copy, "PATH", rest);
}
