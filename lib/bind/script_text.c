/* Guesses how a script in sh, csh or Python uses a variable, from the line around each mention of
 * its name. Indentation stands in for the script's structure. */
#include "script_text.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

enum use { USE_NONE, USE_READ, USE_ASSIGN };

/* The quote that is open at the end of `text`, '#' if a comment is, or NUL. */
static char find_open_quote(const char *text)
{
    char open = '\0';
    for (const char *next = text; *next && open != '#'; next++) {
        if (*next == '\\' && next[1] && open != '\'')
            next++;
        else if (*next == open)
            open = '\0';
        else if (!open && strchr(next == text || strchr(" \t", next[-1]) ? "\"'#" : "\"'", *next))
            open = *next;
    }
    return open;
}

/* `before` and `after` are the line on each side of the name, without its indentation. */
static enum use classify(const char *before, const char *after)
{
    const char quote = find_open_quote(before);
    if (quote == '#' || text_matches(before, "*[[:alnum:]_]") ||
        text_matches(after, "[[:alnum:]_]*"))
        return USE_NONE;
    if (text_matches(before, "*[\"']") && text_matches(after, "[\"']*")) /* a key, in Python */
        return text_matches(after + 1, "] =[!=]*|]=[!=]*|: *") ? USE_ASSIGN : USE_READ;
    if (quote)
        return quote == '"' && text_matches(before, "*$|*${|*$(*") ? USE_READ : USE_NONE;
    if (text_matches(before, "*setenv ") ||
        (*after == '=' && text_matches(before, "|*[ \t;(&]") && after[1] != '='))
        return USE_ASSIGN;
    return text_matches(before, "*export |*unset ") ? USE_NONE : USE_READ;
}

/* Whether an assignment holds for what follows it, rather than on a condition or for one
 * command. */
static bool lasts(const char *before, const char *after)
{
    const char *loop = strstr(before, "; do ");
    const char *command = loop ? loop + strlen("; do ") : before;
    if (*command)
        return text_matches(command, "export *|setenv |*environ\\[?") && !strpbrk(command, ";&|");
    const char *rest = after + strcspn(after, " \t;");
    return text_matches(rest + strspn(rest, " \t"), "|[;#]*");
}

/* The end of the last line, from `line` on, that is indented at least as far as it. */
static const char *find_block_end(const char *line)
{
    const size_t depth = strspn(line, " \t");
    const char *end = strchrnul(line, '\n');
    for (; *end; end = strchrnul(end + 1, '\n')) {
        const size_t indent = strspn(end + 1, " \t");
        if (indent < depth && !strchr("\n#", end[1 + indent]))
            break;
    }
    return end;
}

bool script_text_replaces(const char *script, const char *name)
{
    bool assigns = false;
    const char *own_start = script; /* from here to own_end, a read gets the script's own value */
    const char *own_end = script;
    for (const char *found = script; (found = strstr(found, name)); found++) {
        const char *newline = memrchr(script, '\n', (size_t)(found - script));
        const char *line = newline ? newline + 1 : script;
        const char *start = line + strspn(line, " \t");
        const char *rest = found + strlen(name);
        AUTO_FREE char *before = xstrndup(start, (size_t)(found - start));
        AUTO_FREE char *after = xstrndup(rest, strcspn(rest, "\n"));
        const enum use use = classify(before, after);
        if (use == USE_READ && (found < own_start || found >= own_end))
            return false;
        assigns |= use == USE_ASSIGN;
        if (use == USE_ASSIGN && found >= own_end && lasts(before, after)) {
            own_start = rest + strcspn(rest, ";\n");
            own_end = strstr(before, "; do ") ? rest + strlen(after) : find_block_end(line);
        }
    }
    return assigns;
}
