/* Looking up, changing and comparing lists of "NAME=value". */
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

static int compare_names(const char *a, const char *b)
{
    const size_t first = strcspn(a, "=");
    const size_t second = strcspn(b, "=");
    return first != second ? (first > second) - (first < second) : memcmp(a, b, first);
}

/* Entries of one name stay in their order. */
static int by_name(const void *a, const void *b)
{
    char **first = *(char **const *)a;
    char **second = *(char **const *)b;
    const int order = compare_names(*first, *second);
    return order ? order : (first > second) - (first < second);
}

/* An index for look_up(), so that comparing two environments is not quadratic. The caller frees it.
 */
static char ***index_by_name(const struct strvec *env)
{
    char ***index = xcalloc(env->count, sizeof *index);
    for (size_t i = 0; i < env->count; i++)
        index[i] = &env->items[i];
    qsort(index, env->count, sizeof *index, by_name);
    return index;
}

/* The position in `env` of the last entry with the name of `entry`, or env->count. */
static size_t look_up(const struct strvec *env, char **const *index, const char *entry)
{
    size_t end = 0;
    for (size_t high = env->count; end < high;) {
        const size_t middle = end + (high - end) / 2;
        if (compare_names(*index[middle], entry) <= 0)
            end = middle + 1;
        else
            high = middle;
    }
    const bool found = end > 0 && compare_names(*index[end - 1], entry) == 0;
    return found ? (size_t)(index[end - 1] - env->items) : env->count;
}

void env_apply(struct strvec *env, const struct strvec *changes)
{
    if (changes->count == 0)
        return;
    AUTO_FREE char ***index = index_by_name(changes);
    AUTO_FREE bool *placed = xcalloc(changes->count, sizeof *placed);
    struct strvec result = {0};
    for (size_t i = 0; i < env->count + changes->count; i++) {
        const char *entry = i < env->count ? env->items[i] : changes->items[i - env->count];
        const size_t change = look_up(changes, index, entry);
        if (change == changes->count) {
            strvec_push_owned(&result, env->items[i]); /* moved, so that it stays valid */
            env->items[i] = NULL;
        } else if (!placed[change] && strchr(changes->items[change], '=')) {
            strvec_push(&result, changes->items[change]);
            placed[change] = true;
        }
    }
    strvec_release(env);
    *env = result;
}

void env_diff(struct strvec *changes, const struct strvec *before, const struct strvec *after)
{
    AUTO_FREE char ***old = index_by_name(before);
    AUTO_FREE char ***new = index_by_name(after);
    for (size_t i = 0; i < before->count; i++)
        if (look_up(after, new, before->items[i]) == after->count)
            strvec_push_owned(changes, env_name_of(before->items[i]));
    for (size_t i = 0; i < after->count; i++) {
        const size_t was = look_up(before, old, after->items[i]);
        if (was == before->count || !text_equal(before->items[was], after->items[i]))
            strvec_push(changes, after->items[i]);
    }
}

void env_remove_matching(struct strvec *env, const char *patterns)
{
    for (size_t i = env->count; i-- > 0;) {
        AUTO_FREE char *name = env_name_of(env->items[i]);
        if (text_matches(name, patterns))
            strvec_remove(env, i);
    }
}
