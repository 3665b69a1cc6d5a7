/* Runs condor_config_val, and reads its answer. */
#include "condor/knobs.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"

/* It usually takes milliseconds, but minutes where the host's own name does not resolve. */
enum { QUERY_SECONDS = 5 };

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
    strvec_pushl(&argv, program, "-dump", "-expand", "^OPENMPI_|^LIBEXEC$", NULL);
    struct child child = {CHILD_INIT, .argv = &argv, .env = env};
    child.streams[STDOUT_FILENO] = knobs->output;
    if (process_start(&knobs->query, &child, &(struct error){0}) == 0)
        timer_start(&knobs->limit, QUERY_SECONDS);
}

bool knobs_are_ready(const struct knobs *knobs)
{
    return !process_is_running(&knobs->query);
}

void knobs_release(struct knobs *knobs)
{
    if (knobs->done)
        stop_query(knobs);
    strvec_release(&knobs->values);
}
