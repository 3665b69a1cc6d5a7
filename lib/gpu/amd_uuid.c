/* ROCm names a device "GPU-" and the 16 hexadecimal digits of its unique_id. HTCondor publishes
 * that as a UUID, in one of two forms that ROCm does not take. This turns them back. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "inventory.h"

static const char hex_digits[] = "0123456789abcdef";

/* Until HTCondor 25.0.8 and 25.7, each byte of the UUID is one of the digits in ASCII. A shortened
 * UUID gives the first four. */
static char *from_ascii(const char *uuid)
{
    AUTO_STRBUF struct strbuf id = {0};
    strbuf_adds(&id, "GPU-");
    for (const char *next = uuid; *next; next += next[2] == '-' ? 3 : 2) {
        if (strspn(next, hex_digits) < 2)
            return NULL;
        const char pair[] = {next[0], next[1], '\0'};
        const char digit = (char)strtol(pair, NULL, 16);
        if (!digit || !strchr(hex_digits, digit))
            return NULL;
        strbuf_addc(&id, digit);
    }
    return strbuf_detach(&id);
}

/* Later releases give a UUID only with -fix-hip-guid. It has the first two digits at its start, and
 * the others at its end. */
static char *from_fixed(const char *uuid)
{
    static const char example[] = "01ff74a0-0000-1000-8023-456789abcdef";
    if (strlen(uuid) != strlen(example) || !text_matches(uuid, "??ff*-0000-1000-80*-*"))
        return NULL;
    const char *tail = uuid + (strrchr(example, '-') - example);
    return xformat("GPU-%.2s%.2s%s", uuid, tail - 2, tail + 1);
}

char *gpu_amd_id_of(const char *id)
{
    const char *uuid = text_after(id, "GPU-");
    if (!uuid)
        return NULL;
    char *fixed = from_fixed(uuid);
    return fixed ? fixed : from_ascii(uuid);
}
