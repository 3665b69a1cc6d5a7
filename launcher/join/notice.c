/* A file is the tag, an error and perhaps an invitation. The first two must keep their form in
 * every version, so that launchers of different versions can tell each other that they are. */
#include "join/notice.h"

#include "base/alloc.h"
#include "base/text.h"

static void notice_wire(struct wire *wire, struct notice *notice)
{
    wire_error(wire, &notice->error);
    if (!notice->error.status)
        invitation_wire(wire, &notice->invitation);
}

enum chirp_result notice_post(struct chirp *chirp, const char *path, const char *tag,
                              struct notice *notice, struct error *error)
{
    AUTO_WIRE struct wire wire = {0};
    AUTO_FREE char *copy = xstrdup(tag);
    wire_string(&wire, &copy);
    notice_wire(&wire, notice);
    return chirp_put_file(chirp, path, &wire.written, error);
}

enum chirp_result notice_fetch(struct chirp *chirp, const char *path, char **tag,
                               struct notice *notice, struct error *error)
{
    AUTO_STRBUF struct strbuf contents = {0};
    const enum chirp_result result = chirp_get_file(chirp, path, &contents, error);
    if (result != CHIRP_OK)
        return result;
    struct wire wire = wire_reader(contents.data, contents.length);
    AUTO_FREE char *found = NULL;
    wire_string(&wire, &found);
    if (wire.failed || (*tag && !text_equal(found, *tag)))
        return CHIRP_MISSING;
    if (!*tag)
        *tag = xstrdup(found);
    notice_wire(&wire, notice);
    if (wire_done(&wire))
        return CHIRP_OK;
    error_set(error,
              "node 0 runs another version of htmpirun; install one version on all hosts, or "
              "transfer it with the job");
    return CHIRP_FAILED;
}
