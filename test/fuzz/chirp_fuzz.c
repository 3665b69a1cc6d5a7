/* Any bytes as the replies of a Chirp proxy. The first byte chooses the call. */
#include <stdint.h>
#include <stdlib.h>

#include "test/support/scripted_chirp.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static enum chirp_result call(struct chirp *chirp, uint8_t choice, struct error *error)
{
    AUTO_STRBUF struct strbuf bytes = {0};
    strbuf_adds(&bytes, "abc");
    switch (choice % 5) {
    case 0:
        return chirp_get_file(chirp, "/file", &bytes, error);
    case 1:
        return chirp_put_file(chirp, "/file", &bytes, error);
    case 2:
        return chirp_get_attribute(chirp, "Name", &bytes, error);
    case 3:
        return chirp_remove_file(chirp, "/file", error);
    default:
        return chirp_log(chirp, "one\ntwo", error);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct scripted_chirp script = {.replies = data + 1, .length = size - 1};
    struct error error = {0};
    scripted_chirp_start(&script);
    if (call(script.client, data[0], &error) != CHIRP_OK && error.status == 0)
        abort();
    scripted_chirp_stop(&script);
    strbuf_release(&script.heard);
    return 0;
}
