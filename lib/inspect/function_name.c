/* A demangled name can fill a screen, nearly all of it with types in brackets. */
#include "inspect/function_name.h"

#include <string.h>

#include "base/alloc.h"
#include "base/strbuf.h"
#include "base/text.h"

/* The length of "operator<<" or "operator new" at the start of `text`; or 0. */
static size_t measure_operator(const char *text)
{
    const char *symbol = text_after(text, "operator");
    if (!symbol)
        return 0;
    const size_t length = *symbol == ' '             ? strcspn(symbol, "<(")
                          : text_after(symbol, "()") ? 2
                                                     : strspn(symbol, "<>=!+-*/%&|^~,[]");
    return length > 0 ? (size_t)(symbol - text) + length : 0;
}

/* The length up to the bracket that closes the first, with it. */
static size_t measure_brackets(const char *text)
{
    const char *pair = strchr("<>()[]", *text);
    size_t length = 1;
    for (int depth = 1; depth > 0 && text[length]; length++)
        depth += (text[length] == pair[0]) - (text[length] == pair[1]);
    return length;
}

/* The length of what says nothing at the start of `text`: types, or a method's qualifier. */
static size_t measure_clutter(const char *text)
{
    if (text_after(text, "(anonymous namespace)::"))
        return measure_brackets(text) + strlen("::");
    if (strchr("<([", *text))
        return measure_brackets(text);
    if (text_matches(text, " const| const[ :]*| volatile| volatile[ :]*| &*"))
        return 1 + strcspn(text + 1, " :");
    return text_after(text, " <") ? 1 : 0;
}

static char *shorten_cxx(const char *name)
{
    struct strbuf kept = {0};
    for (const char *next = name; *next;) {
        const size_t of_operator =
            next == name || strchr(" :", next[-1]) ? measure_operator(next) : 0;
        const size_t clutter = measure_clutter(next);
        const size_t length = of_operator ? of_operator : clutter ? clutter : 1;
        if (!clutter && *next == ' ') /* what came before was the type of its result */
            strbuf_release(&kept);
        else if (!clutter)
            strbuf_add(&kept, next, length);
        next += length;
    }
    if (kept.length == 0)
        strbuf_adds(&kept, name);
    return strbuf_detach(&kept);
}

char *function_name_shorten(const char *name)
{
    static const char separator[] = "_MOD_";
    const char *module = text_after(name, "__");
    const char *end = module ? strstr(module, separator) : NULL;
    return end ? xformat("%.*s::%s", (int)(end - module), module, end + strlen(separator))
               : shorten_cxx(name);
}
