/* Writes and reads callback files. */
#include "proto/callback_file.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/limits.h"

static void callback_file_wire(struct wire *wire, struct callback_file *file)
{
    wire_bytes(wire, &file->secret, sizeof file->secret);
    wire_range(wire, &(int){PROTOCOL_VERSION}, PROTOCOL_VERSION, PROTOCOL_VERSION);
    wire_string(wire, &file->socket);
    wire_int(wire, &file->step);
    wire_string(wire, &file->directory);
    wire_strvec(wire, &file->env);
    rlimits_wire(wire, &file->limits);
    wire_strbuf(wire, &file->launch);
}

int callback_file_write(struct callback_file *file, const char *path, struct error *error)
{
    AUTO_WIRE struct wire wire = {0};
    callback_file_wire(&wire, file);
    return file_write(path, 0600, &wire.written, error);
}

int callback_file_read(struct callback_file *file, const char *path, struct error *error)
{
    AUTO_STRBUF struct strbuf contents = {0};
    if (file_read(path, MAX_FILE_BYTES, &contents, error) < 0)
        return error_set(error, "the job that this belongs to seems to be over (%s)", error->text);
    struct wire wire = wire_reader(contents.data, contents.length);
    callback_file_wire(&wire, file);
    if (!wire_done(&wire))
        return error_set(
            error, "%s is from another version of htmpirun; call the one that is on PATH", path);
    return 0;
}

void callback_file_release(struct callback_file *file)
{
    free(file->socket);
    free(file->directory);
    strvec_release(&file->env);
    strbuf_release(&file->launch);
}
