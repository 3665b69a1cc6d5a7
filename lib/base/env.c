#include "base/env.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

/* The index of the entry with the name that `text` starts with, or env->count. */
static size_t find(const struct strvec *env, const char *text)
{
    const size_t length = strcspn(text, "=");
    size_t i = 0;
    while (i < env->count &&
           (strncmp(env->items[i], text, length) != 0 || env->items[i][length] != '='))
        i++;
    return i;
}

static void put(struct strvec *env, char *entry)
{
    const size_t i = find(env, entry);
    if (i == env->count) {
        strvec_push_owned(env, entry);
        return;
    }
    free(env->items[i]);
    env->items[i] = entry;
}

const char *env_get(const struct strvec *env, const char *name)
{
    const size_t i = find(env, name);
    return i < env->count ? strchr(env->items[i], '=') + 1 : NULL;
}

const char *env_get_nonempty(const struct strvec *env, const char *name)
{
    const char *value = env_get(env, name);
    return value && *value ? value : NULL;
}

char *env_name_of(const char *entry)
{
    return xstrndup(entry, strcspn(entry, "="));
}

void env_set(struct strvec *env, const char *name, const char *value)
{
    put(env, xformat("%s=%s", name, value));
}

void env_setf(struct strvec *env, const char *name, const char *format, ...)
{
    char *value = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&value, format, arguments);
    va_end(arguments);
    env_set(env, name, xcheck(length < 0 ? NULL : value));
    free(value);
}

void env_set_default(struct strvec *env, const char *name, const char *value)
{
    if (!env_get(env, name))
        env_set(env, name, value);
}

void env_unset(struct strvec *env, const char *name)
{
    for (size_t i; (i = find(env, name)) < env->count;)
        strvec_remove(env, i);
}

void env_prepend_path(struct strvec *env, const char *name, const char *directory)
{
    const char *rest = env_get_nonempty(env, name);
    env_setf(env, name, "%s%s%s", directory, rest ? ":" : "", rest ? rest : "");
}

void env_parse_block(struct strvec *env, const struct strbuf *block)
{
    for (size_t at = 0; at < block->length; at += strlen(block->data + at) + 1)
        if (strchr(block->data + at, '='))
            strvec_push(env, block->data + at);
}

void env_apply(struct strvec *env, const struct strvec *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        if (strchr(changes->items[i], '='))
            put(env, xstrdup(changes->items[i]));
        else
            env_unset(env, changes->items[i]);
    }
}

void env_diff(struct strvec *changes, const struct strvec *before, const struct strvec *after)
{
    for (size_t i = 0; i < before->count; i++)
        if (find(after, before->items[i]) == after->count)
            strvec_push_owned(changes, env_name_of(before->items[i]));
    for (size_t i = 0; i < after->count; i++)
        if (!strvec_contains(before, after->items[i]))
            strvec_push(changes, after->items[i]);
}

void env_remove_matching(struct strvec *env, const char *patterns)
{
    for (size_t i = env->count; i-- > 0;) {
        AUTO_FREE char *name = env_name_of(env->items[i]);
        if (text_matches(name, patterns))
            strvec_remove(env, i);
    }
}
