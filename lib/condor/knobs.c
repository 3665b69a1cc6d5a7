/* Runs condor_config_val, and reads its answer. */
#include "condor/knobs.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"

/* It usually takes milliseconds, but minutes where the host's own name does not resolve. */
enum { QUERY_SECONDS = 5 };

enum { FIRST_UNPRIVILEGED_PORT = 1024 };

static void stop_query(struct knobs *knobs)
{
    timer_stop(&knobs->limit);
    process_release(&knobs->query);
    fd_close(&knobs->output);
}

static void query_ended(void *data)
{
    struct knobs *knobs = data;
    if (!knobs->query.ended)
        error_set(
            &knobs->error,
            "condor_config_val did not answer within %d s, so HTCondor's OPENMPI_ settings are "
            "ignored; check that this host's name resolves",
            QUERY_SECONDS);
    AUTO_FREE char *path = xformat("/proc/self/fd/%d", knobs->output);
    AUTO_STRBUF struct strbuf output = {0};
    AUTO_STRVEC struct strvec lines = {0};
    file_read(path, MAX_FILE_BYTES, &output, &(struct error){0});
    stop_query(knobs);
    strvec_split(&lines, strbuf_text(&output), "\n");
    for (size_t i = 0; i < lines.count; i++) {
        char *equals = strchr(lines.items[i], '=');
        if (equals && lines.items[i][0] != '#') {
            *equals = '\0';
            env_set(&knobs->values, text_trim(lines.items[i]), text_trim(equals + 1));
        }
    }
    knobs->done(knobs->data);
}

void knobs_fetch(struct knobs *knobs, struct loop *loop, const struct strvec *env,
                 void (*done)(void *data), void *data)
{
    AUTO_FREE char *program = file_find_program("condor_config_val", env_get(env, "PATH"));
    if (!program)
        return;
    *knobs = (struct knobs){
        .query = {.loop = loop, .on_end = query_ended, .data = knobs},
        .limit = {.loop = loop, .expired = query_ended, .data = knobs},
        .output = memfd_create("knobs", MFD_CLOEXEC),
        .done = done,
        .data = data,
    };
    AUTO_STRVEC struct strvec argv = {0};
    strvec_pushl(&argv, program, "-dump", "-expand",
                 "^OPENMPI_|^LIBEXEC$|^(IN_|OUT_)?(LOW|HIGH)PORT$", NULL);
    /* The starter's variables have the range for outgoing calls, and would hide the site's knobs.
     */
    AUTO_STRVEC struct strvec query_env = {0};
    strvec_extend(&query_env, env);
    env_remove_matching(&query_env, "_CONDOR_LOWPORT|_CONDOR_HIGHPORT");
    struct child child = {CHILD_INIT, .argv = &argv, .env = &query_env};
    child.streams[STDOUT_FILENO] = knobs->output;
    if (process_start(&knobs->query, &child, &(struct error){0}) == 0)
        timer_start(&knobs->limit, QUERY_SECONDS);
}

bool knobs_are_ready(const struct knobs *knobs)
{
    return !process_is_running(&knobs->query);
}

/* A knob's name is printed as the site has spelled it. */
static const char *find_value(const struct strvec *values, const char *prefix, const char *name)
{
    AUTO_FREE char *start = xformat("%s%s=", prefix, name);
    for (size_t i = 0; i < values->count; i++)
        if (strncasecmp(values->items[i], start, strlen(start)) == 0)
            return values->items[i] + strlen(start);
    return NULL;
}

static bool read_ports(const struct strvec *values, const char *prefix, int *first, int *last)
{
    return text_to_int(find_value(values, prefix, "LOWPORT"), 1, UINT16_MAX, first) &&
           text_to_int(find_value(values, prefix, "HIGHPORT"), *first, UINT16_MAX, last);
}

/* The starter's variables serve where a knob is an expression, or a container has no HTCondor. */
bool knobs_find_ports(const struct knobs *knobs, const struct strvec *env, int *first, int *last)
{
    const struct strvec *values = &knobs->values;
    if (!read_ports(values, "IN_", first, last) && !read_ports(values, "", first, last) &&
        (find_value(values, "OUT_", "LOWPORT") || !read_ports(env, "_CONDOR_", first, last)))
        return false;
    *first = MAX(*first, FIRST_UNPRIVILEGED_PORT);
    return *first <= *last;
}

void knobs_release(struct knobs *knobs)
{
    if (knobs->done)
        stop_query(knobs);
    strvec_release(&knobs->values);
}
