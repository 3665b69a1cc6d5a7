/* The parts that all reports share, the list of notes, and the rankfile. */
#include "report/report.h"

#include <jansson.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "report/common.h"

const struct plan_node *report_node_of(const struct layout_host *host, const struct rank_plan *rank)
{
    static const struct plan_node none;
    for (size_t i = 0; i < host->node_count; i++)
        if (host->nodes[i].number == rank->node)
            return &host->nodes[i];
    return &none;
}

const struct gpu *report_gpu_of(const struct plan_node *node, const struct rank_plan *rank,
                                size_t index)
{
    static const struct gpu none;
    const size_t gpu = (size_t)rank->gpus[index];
    return gpu < node->gpus.count ? &node->gpus.items[gpu] : &none;
}

/* The length of the UTF-8 character that `text` starts with, or 0. Jansson is the judge. */
static size_t character_length(const char *text)
{
    const unsigned char first = (unsigned char)*text;
    if (first < 0x80)
        return 1;
    const size_t length = strnlen(text, first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4);
    json_t *character = json_stringn(text, length);
    const bool valid = character != NULL;
    json_decref(character);
    return valid ? length : 0;
}

/* The control characters, and the two that XML forbids besides. */
static bool is_unprintable(const char *text)
{
    const unsigned char *bytes = (const unsigned char *)text;
    return bytes[0] < ' ' || bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] < 0xa0) ||
           text_after(text, "\xef\xbf\xbe") || text_after(text, "\xef\xbf\xbf");
}

static char *clean(const char *text, bool printable)
{
    struct strbuf out = {0};
    while (text && *text) {
        const size_t length = character_length(text);
        if (length == 0 || (printable && is_unprintable(text)))
            strbuf_adds(&out, "\xef\xbf\xbd");
        else
            strbuf_add(&out, text, length);
        text += length ? length : 1;
    }
    return strbuf_detach(&out);
}

char *report_utf8(const char *text)
{
    return clean(text, false);
}

char *report_printable(const char *text)
{
    return clean(text, true);
}

static void push_host_note(struct strvec *notes, const char *note, const json_t *hosts,
                           size_t host_count)
{
    const size_t others = json_array_size(hosts) - 1;
    const char *first = json_string_value(json_array_get(hosts, 0));
    if (host_count == 1)
        strvec_push(notes, note);
    else if (others == 0)
        strvec_pushf(notes, "on %s: %s", first, note);
    else
        strvec_pushf(notes, "on %s and %zu other host%s: %s", first, others, plural((long)others),
                     note);
}

void report_notes(const struct layout *layout, struct strvec *notes)
{
    json_t *hosts_by_note = xcheck(json_object());
    for (size_t i = 0; i < layout->host_count; i++) {
        const struct layout_host *host = &layout->hosts[i];
        for (size_t j = 0; j < host->plan.notes.count; j++) {
            const char *note = host->plan.notes.items[j];
            if (!json_object_get(hosts_by_note, note))
                json_object_set_new_nocheck(hosts_by_note, note, json_array());
            json_array_append_new(json_object_get(hosts_by_note, note),
                                  json_string_nocheck(host->name));
        }
    }
    strvec_extend(notes, &layout->notes);
    for (void *entry = json_object_iter(hosts_by_note); entry;
         entry = json_object_iter_next(hosts_by_note, entry))
        push_host_note(notes, json_object_iter_key(entry), json_object_iter_value(entry),
                       layout->host_count);
    json_decref(hosts_by_note);
}

void report_rankfile(const struct layout *layout, struct strbuf *out)
{
    strbuf_adds(out, "# Written by htmpirun. A slot is a whole core, by its logical number.\n");
    for (size_t i = 0; i < layout->host_count; i++) {
        const struct layout_host *host = &layout->hosts[i];
        AUTO_FREE char *name = report_printable(host->name);
        for (size_t j = 0; j < host->plan.count; j++)
            strbuf_addf(out, "rank %d=%s slot=%s\n", layout_rank(host, j), name,
                        host->plan.ranks[j].logical_cores);
    }
}
