/* Reads and writes contact files.
 *
 * Nothing in a line is quoted, and two fields can hold blanks: the directory, and the host where a
 * patched sshd.sh wrote the output of `hostname -i`. So the port is the first number after the
 * host, and the stamp is the last field if it is a long number. */
#include "condor/contact.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "lines.h"

#define BLANKS " \t\f\v"
#define LINE_FORM "a line reads \"node host port user directory [stamp]\""

/* A stamp is a time in seconds. A shorter number ends a name such as "/data/run 2". */
enum { MIN_STAMP_DIGITS = 9, MAX_STAMP_DIGITS = 18 };

/* A line as it was read. The strings point into the file's text. */
struct entry {
    struct contact contact;
    int line;
};

struct entries {
    struct entry *items;
    size_t count;
};

static char *cut_word(char **rest)
{
    char *word = *rest;
    char *end = word + strcspn(word, BLANKS);
    *rest = end + strspn(end, BLANKS);
    *end = '\0';
    return word;
}

static bool is_digits(const char *text)
{
    return *text && text[strspn(text, "0123456789")] == '\0';
}

/* The name goes on a remote shell's command line, so it must not pass for an option. */
static bool is_host(const char *text)
{
    for (const char *next = text; *next; next++)
        if (!isalnum((unsigned char)*next) && !strchr(".-_:%", *next))
            return false;
    return *text && *text != '-';
}

static bool is_address(const char *text)
{
    return is_host(text) && (strchr(text, ':') || (isdigit((unsigned char)*text) &&
                                                   strchr(text, '.') != strrchr(text, '.')));
}

static long long cut_stamp(char *directory)
{
    char *last = directory + strlen(directory);
    while (last > directory && !strchr(BLANKS, last[-1]))
        last--;
    if (last == directory || !is_digits(last) || strlen(last) < MIN_STAMP_DIGITS ||
        strlen(last) > MAX_STAMP_DIGITS)
        return 0;
    const long long stamp = strtoll(last, NULL, 10);
    *last = '\0';
    text_trim(directory);
    return stamp;
}

static int parse_line(struct contact *contact, char *rest, struct error *error)
{
    const char *node = cut_word(&rest);
    if (!text_to_int(node, 0, MAX_NODES - 1, &contact->node))
        return error_set(error, "the node \"%.40s\" is no number from 0 to %d", node,
                         MAX_NODES - 1);
    contact->host = cut_word(&rest);
    const char *port = cut_word(&rest);
    while (is_address(port))
        port = cut_word(&rest);
    contact->user = cut_word(&rest);
    contact->directory = rest;
    contact->stamp = cut_stamp(rest);

    if (*port && !is_host(contact->host))
        return error_set(error, "\"%.80s\" is no host name or address", contact->host);
    if (*port && !text_to_int(port, 0, UINT16_MAX, &contact->port))
        return error_set(error, "the port \"%.40s\" is no number from 0 to 65535", port);
    if (!*contact->directory)
        return error_set(error, "too few fields");
    if (is_digits(contact->directory))
        return error_set(error, "the directory \"%.40s\" is a number, so a field is missing",
                         contact->directory);
    for (char *next = contact->host; *next; next++)
        *next = (char)tolower((unsigned char)*next);
    return 0;
}

static int read_entries(struct entries *entries, struct lines *lines, const char *file_name,
                        struct error *error)
{
    for (char *line; (line = lines_next(lines));) {
        struct entry entry = {.line = lines->number};
        if (parse_line(&entry.contact, line, error) < 0)
            return error_set(error, "%s, line %d: %s; " LINE_FORM, file_name, entry.line,
                             error->text);
        if ((entries->count & (entries->count - 1)) == 0)
            entries->items = xreallocarray(entries->items, 2 * entries->count + 1, sizeof entry);
        entries->items[entries->count++] = entry;
    }
    return 0;
}

/* The newest run first, and within a run by node and then by line. */
static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    if (a->contact.stamp != b->contact.stamp)
        return a->contact.stamp > b->contact.stamp ? -1 : 1;
    return a->contact.node != b->contact.node ? a->contact.node - b->contact.node
                                              : a->line - b->line;
}

static int keep_newest_run(struct entries *entries, const char *file_name, struct error *error)
{
    const struct entry *items = entries->items;
    if (!items)
        return error_set(error, "%s lists no node; " LINE_FORM, file_name);
    qsort(entries->items, entries->count, sizeof *items, compare_entries);
    const struct entry *oldest = &items[entries->count - 1];
    if (oldest->contact.stamp == 0 && items[0].contact.stamp != 0)
        return error_set(error,
                         "%s, line %d: no number ends the line, though line %d has a stamp; give "
                         "every line its run's stamp, or none",
                         file_name, oldest->line, items[0].line);
    while (items[entries->count - 1].contact.stamp != items[0].contact.stamp)
        entries->count--;
    return 0;
}

static int check_numbers(const struct entries *entries, const char *file_name, struct error *error)
{
    for (size_t i = 0; i < entries->count; i++) {
        const struct entry *entry = &entries->items[i];
        if (entry->contact.node < (int)i)
            return error_set(error, "%s, line %d: node %d is already on line %d; remove one",
                             file_name, entry->line, entry->contact.node, entry[-1].line);
        if (entry->contact.node > (int)i)
            return error_set(error,
                             "%s, line %d: node %d is listed, but node %zu%s is missing; number "
                             "the nodes from 0 with no gap",
                             file_name, entry->line, entry->contact.node, i,
                             entry->contact.stamp ? " with the same stamp" : "");
    }
    return 0;
}

static void copy_entries(struct contact_list *list, const struct entries *entries)
{
    list->count = entries->count;
    list->items = xcalloc(list->count, sizeof *list->items);
    for (size_t i = 0; i < list->count; i++) {
        struct contact *contact = &list->items[i];
        *contact = entries->items[i].contact;
        contact->host = xstrdup(contact->host);
        contact->user = xstrdup(contact->user);
        contact->directory = xstrdup(contact->directory);
    }
}

int contact_list_parse(struct contact_list *list, const char *file_name, const char *text,
                       size_t length, struct error *error)
{
    AUTO_LINES struct lines lines = {0};
    struct entries entries = {0};
    const bool good = lines_open(&lines, file_name, text, length, error) == 0 &&
                      read_entries(&entries, &lines, file_name, error) == 0 &&
                      keep_newest_run(&entries, file_name, error) == 0 &&
                      check_numbers(&entries, file_name, error) == 0;
    if (good)
        copy_entries(list, &entries);
    free(entries.items);
    return good ? 0 : error_set_status(error, STATUS_USAGE, "%s", error->text);
}

int contact_list_read(struct contact_list *list, const char *path, struct error *error)
{
    AUTO_STRBUF struct strbuf contents = {0};
    if (file_read(path, MAX_FILE_BYTES, &contents, error) < 0)
        return error_set_status(error, STATUS_USAGE, "%s", error->text);
    return contact_list_parse(list, path, strbuf_text(&contents), contents.length, error);
}

void contact_list_release(struct contact_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].host);
        free(list->items[i].user);
        free(list->items[i].directory);
    }
    free(list->items);
    *list = (struct contact_list){0};
}

void contact_format(const struct contact *contact, struct strbuf *out)
{
    strbuf_addf(out, "%d %s %d %s %s", contact->node, contact->host, contact->port, contact->user,
                contact->directory);
    if (contact->stamp != 0)
        strbuf_addf(out, " %lld", contact->stamp);
    strbuf_addc(out, '\n');
}
