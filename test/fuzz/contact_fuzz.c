/* Any bytes as a contact file. What is accepted must be in node order, and must read the same once
 * it has been written out again. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "condor/contact.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int rewrite(const char *text, size_t length, struct strbuf *out)
{
    struct contact_list list = {0};
    struct error error = {0};
    const int result = contact_list_parse(&list, "contact", text, length, &error);
    for (size_t i = 0; i < list.count; i++) {
        if (list.items[i].node != (int)i)
            abort();
        contact_format(&list.items[i], out);
    }
    contact_list_release(&list);
    return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_STRBUF struct strbuf first = {0};
    AUTO_STRBUF struct strbuf second = {0};
    if (rewrite((const char *)data, size, &first) == 0 &&
        (rewrite(first.data, first.length, &second) < 0 ||
         strcmp(strbuf_text(&first), strbuf_text(&second)) != 0))
        abort();
    return 0;
}
