/* Any bytes on a channel: from a stranger, who must never be proven, and as a message from a node,
 * which must be safe to read and release as each kind of message. */
#include <stdint.h>
#include <stdlib.h>

#include "condor/outputs.h"
#include "files/copy/manifest.h"
#include "mpi/runtime.h"
#include "proto/messages.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void hear_stranger(const uint8_t *data, size_t size)
{
    struct seal seal;
    seal_init(&seal, SIDE_LISTENER, &(struct secret){{1}});
    const size_t pieces[] = {size / 2, size - size / 2};
    for (size_t i = 0; i < 2; data += pieces[i++]) {
        strbuf_add(&seal.input, data, pieces[i]);
        const enum seal_result result = seal_read(&seal);
        if (result == SEAL_PROVEN || result == SEAL_MESSAGE)
            abort();
    }
    seal_release(&seal);
}

#define READ_AS(type)                                                                              \
    do {                                                                                           \
        struct wire wire = wire_reader(data, size);                                                \
        struct type message = {0};                                                                 \
        type##_wire(&wire, &message);                                                              \
        type##_release(&message);                                                                  \
    } while (0)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    hear_stranger(data, size);
    READ_AS(invitation);
    READ_AS(identity);
    READ_AS(step_order);
    READ_AS(resources);
    READ_AS(host_order);
    READ_AS(host_plan);
    READ_AS(assignment);
    READ_AS(mpi_map);
    READ_AS(outputs);
    READ_AS(manifest);
    return 0;
}
