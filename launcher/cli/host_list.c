/* In a hostfile, a name that stands once without slots has all of its CPUs, and one that is
 * repeated has a slot for each line. */
#include "cli/host_list.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"

/* A remote shell must not take it for an option. */
static bool is_name(const char *text)
{
    return *text && !text_matches(text, "-*|*[!A-Za-z0-9._-]*");
}

static bool parse_slots(struct listed_host *host, const char *text)
{
    const char *slash = strchr(text, '/');
    AUTO_FREE char *slots = xstrndup(text, strcspn(text, "/"));
    return text_equal(text, "*") ||
           (text_to_int(slots, 1, MAX_HOST_RANKS, &host->slots) &&
            (!slash || text_to_int(slash + 1, host->slots, INT_MAX, &host->max_slots)));
}

static const char *after_user(const char *text)
{
    const char *at = strrchr(text, '@');
    return at ? at + 1 : text;
}

static bool parse_host(struct listed_host *host, const char *text)
{
    const char *name = after_user(text);
    const char *colon = strchr(name, ':');
    *host = (struct listed_host){xstrndup(name, strcspn(name, ":")),
                                 name > text ? xstrndup(text, (size_t)(name - text - 1)) : NULL,
                                 colon ? 0 : 1};
    return is_name(host->name) && !(host->user && (!*host->user || *host->user == '-')) &&
           (!colon || parse_slots(host, colon + 1));
}

bool host_list_parse(struct host_list *list, const char *text)
{
    AUTO_STRVEC struct strvec items = {0};
    strvec_split(&items, text, ", ");
    list->items = xcalloc(items.count, sizeof *list->items);
    for (size_t i = 0; i < items.count; i++)
        if (!parse_host(&list->items[list->count++], items.items[i]))
            return false;
    return list->count > 0;
}

void host_list_release(struct host_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].name);
        free(list->items[i].user);
    }
    free(list->items);
}

bool host_list_is_valid(const char *text)
{
    AUTO(host_list_release) struct host_list list = {0};
    return host_list_parse(&list, text);
}

static void cut_comment(char *line)
{
    char *slashes = strstr(line, "//");
    if (slashes)
        *slashes = '\0';
    line[strcspn(line, "#")] = '\0';
}

/* Pushes the host as a list has it, unless the line is empty. */
static bool read_line(char *line, struct strvec *hosts)
{
    AUTO_STRVEC struct strvec words = {0};
    cut_comment(line);
    strvec_split(&words, line, " \t=");
    if (words.count == 0)
        return true;
    const char *slots = NULL;
    const char *most = NULL;
    for (size_t i = 1; i < words.count; i += 2) {
        if (i + 1 == words.count ||
            !text_matches(words.items[i], "slots|cpu|count|max[_-]slots|slots[_-]max"))
            return false;
        *(strstr(words.items[i], "max") ? &most : &slots) = words.items[i + 1];
    }
    if (!slots && !strchr(words.items[0], ':'))
        slots = most;
    strvec_pushf(hosts, "%s%s%s%s%s", words.items[0], slots ? ":" : "", slots ? slots : "",
                 most ? "/" : "", most ? most : "");
    const char *host = hosts->items[hosts->count - 1];
    return !strchr(host, ',') && host_list_is_valid(host);
}

static int by_text(const void *a, const void *b)
{
    return strcasecmp(after_user(*(char *const *)a), after_user(*(char *const *)b));
}

static char *join_hosts(const struct strvec *hosts)
{
    AUTO_STRVEC struct strvec sorted = {0};
    struct strbuf list = {0};
    strvec_extend(&sorted, hosts);
    qsort(sorted.items, sorted.count, sizeof *sorted.items, by_text);
    for (size_t i = 0; i < hosts->count; i++) {
        char *const *found =
            xcheck(bsearch(&hosts->items[i], sorted.items, sorted.count, sizeof *found, by_text));
        const bool repeats = (found[1] && by_text(found + 1, found) == 0) ||
                             (found > sorted.items && by_text(found - 1, found) == 0);
        strbuf_addf(&list, "%s%s%s", i ? "," : "", hosts->items[i],
                    repeats || strchr(*found, ':') ? "" : ":*");
    }
    return strbuf_detach(&list);
}

static int read_lines(const struct strbuf *text, struct strvec *hosts, bool *is_foreign,
                      struct error *error)
{
    if (strlen(strbuf_text(text)) < text->length)
        return error_set(error, "it is in UTF-16, or no text; save it as UTF-8");
    const char *next = text_after(strbuf_text(text), BYTE_ORDER_MARK);
    next = next ? next : strbuf_text(text);
    for (int number = 1; *next; number++) {
        AUTO_FREE char *line = xstrndup(next, strcspn(next, "\r\n"));
        next += strlen(line);
        next += text_after(next, "\r\n") ? 2 : *next != '\0';
        if ((*is_foreign = !read_line(line, hosts)))
            return error_set(error,
                             "line %d is '%.80s'; write NAME, NAME:N or NAME slots=N, with N from "
                             "1 to any max-slots",
                             number, line);
    }
    return hosts->count > 0 ? 0 : error_set(error, "it names no host; write one on each line");
}

char *host_list_read_file(const char *path, bool *is_foreign, struct error *error)
{
    AUTO_STRBUF struct strbuf text = {0};
    AUTO_STRVEC struct strvec hosts = {0};
    if (file_read(path, MAX_LINE_BYTES, &text, error) == 0 &&
        read_lines(&text, &hosts, is_foreign, error) == 0)
        return join_hosts(&hosts);
    error_set_status(error, STATUS_USAGE, "--hostfile %s: %s", path, error->text);
    return NULL;
}
