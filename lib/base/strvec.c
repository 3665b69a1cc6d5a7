/* A growable vector of strings. */
#include "base/strvec.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/strbuf.h"

void strvec_push_owned(struct strvec *vector, char *text)
{
    if (!vector->items || vector->count + 2 > vector->capacity) {
        vector->capacity = 2 * vector->count + 8;
        vector->items = xreallocarray(vector->items, vector->capacity, sizeof *vector->items);
    }
    vector->items[vector->count++] = text;
    vector->items[vector->count] = NULL;
}

void strvec_push(struct strvec *vector, const char *text)
{
    strvec_push_owned(vector, xstrdup(text));
}

void strvec_pushf(struct strvec *vector, const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    strvec_push_owned(vector, xcheck(length < 0 ? NULL : text));
}

void strvec_pushl(struct strvec *vector, ...)
{
    va_list arguments;
    va_start(arguments, vector);
    for (const char *text; (text = va_arg(arguments, const char *));)
        strvec_push(vector, text);
    va_end(arguments);
}

void strvec_push_unique(struct strvec *vector, const char *text)
{
    if (!strvec_contains(vector, text))
        strvec_push(vector, text);
}

void strvec_push_array(struct strvec *vector, char *const *texts)
{
    for (; texts && *texts; texts++)
        strvec_push(vector, *texts);
}

void strvec_extend(struct strvec *vector, const struct strvec *more)
{
    strvec_push_array(vector, more->items);
}

void strvec_split(struct strvec *vector, const char *text, const char *separators)
{
    while (*(text += strspn(text, separators))) {
        const size_t length = strcspn(text, separators);
        strvec_push_owned(vector, xstrndup(text, length));
        text += length;
    }
}

char *strvec_join(const struct strvec *vector, const char *separator)
{
    struct strbuf joined = {0};
    for (size_t i = 0; i < vector->count; i++) {
        strbuf_adds(&joined, i > 0 ? separator : "");
        strbuf_adds(&joined, vector->items[i]);
    }
    return strbuf_detach(&joined);
}

bool strvec_contains(const struct strvec *vector, const char *text)
{
    for (size_t i = 0; i < vector->count; i++)
        if (strcmp(vector->items[i], text) == 0)
            return true;
    return false;
}

void strvec_remove(struct strvec *vector, size_t index)
{
    free(vector->items[index]);
    memmove(vector->items + index, vector->items + index + 1,
            (vector->count - index) * sizeof *vector->items);
    vector->count--;
}

void strvec_release(struct strvec *vector)
{
    for (size_t i = 0; i < vector->count; i++)
        free(vector->items[i]);
    free(vector->items);
    *vector = (struct strvec){0};
}
