#include "proto/callback_file.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/limits.h"

static void keyfile_wire(struct wire *wire, struct keyfile *keyfile)
{
    wire_bytes(wire, &keyfile->secret, sizeof keyfile->secret);
    wire_string(wire, &keyfile->socket);
    wire_string(wire, &keyfile->directory);
    wire_strvec(wire, &keyfile->env);
    rlimits_wire(wire, &keyfile->limits);
    WIRE_ENUM(wire, &keyfile->mpi, MPI_KIND_NONE);
    keyfile->routes = routes_wire(wire, keyfile->routes, &keyfile->route_count);
}

int keyfile_write(struct keyfile *keyfile, const char *path, struct error *error)
{
    AUTO_WIRE struct wire wire = {0};
    keyfile_wire(&wire, keyfile);
    return file_write(path, 0600, &wire.written, error);
}

int keyfile_read(struct keyfile *keyfile, const char *path, struct error *error)
{
    AUTO_STRBUF struct strbuf contents = {0};
    if (file_read(path, MAX_FILE_BYTES, &contents, error) < 0)
        return error_set(error, "the job that this belongs to seems to be over (%s)", error->text);
    struct wire wire = wire_reader(contents.data, contents.length);
    keyfile_wire(&wire, keyfile);
    if (!wire_done(&wire))
        return error_set(error, "%s is from another htmpirun; call the one that is on PATH", path);
    return 0;
}

void keyfile_release(struct keyfile *keyfile)
{
    free(keyfile->socket);
    free(keyfile->directory);
    strvec_release(&keyfile->env);
    routes_free(keyfile->routes, keyfile->route_count);
}
