/* What a rank may send to the PMI-1 server, in two reads. Every command has a name, the input only
 * shrinks, and what is put can be got again, also on another node. */
#include <stdint.h>
#include <stdlib.h>

#include "base/env.h"
#include "base/text.h"
#include "launch/pmi/command.h"
#include "launch/pmi/store.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void put(struct pmi_store *own, struct pmi_store *other, const struct strvec *fields)
{
    const char *key = env_get_nonempty(fields, "key");
    const char *value = env_get(fields, "value");
    if (!key || !value)
        return;
    pmi_store_put(own, key, value);
    pmi_store_merge(other, &own->news);
    strbuf_release(&own->news);
    if (!text_equal(pmi_store_get(own, key), value) ||
        !text_equal(pmi_store_get(other, key), value))
        abort();
}

static void read_all(struct strbuf *input, struct pmi_store *own, struct pmi_store *other)
{
    for (;;) {
        AUTO_STRVEC struct strvec fields = {0};
        const size_t before = input->length;
        if (pmi_command_read(input, &fields) != PMI_COMMAND)
            return;
        if (input->length >= before || !env_get_nonempty(&fields, "cmd"))
            abort();
        put(own, other, &fields);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_STRBUF struct strbuf input = {0};
    struct pmi_store own = {0};
    struct pmi_store other = {0};
    strbuf_add(&input, data, size / 2);
    read_all(&input, &own, &other);
    strbuf_add(&input, data + size / 2, size - size / 2);
    read_all(&input, &own, &other);
    pmi_store_merge(&other, &input);
    pmi_store_release(&own);
    pmi_store_release(&other);
    return 0;
}
