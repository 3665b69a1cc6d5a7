#include "settle.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "protocol.h"
#include "say.h"

/* It usually takes milliseconds, but minutes where the host's own name does not resolve. */
enum { QUERY_SECONDS = 5 };

/* The file's name reaches the shell as an argument, never as text. Its own output goes to standard
 * error, which leaves standard output for the environment. */
static const char SOURCE_AND_REPORT[] = "htmpirun_self=$0 htmpirun_file=$1; shift\n"
                                        ". \"$htmpirun_file\" >&2 || exit\n"
                                        "exec \"$htmpirun_self\" " ROLE_ENVIRONMENT;

/* What a shell can set besides variables. It goes ahead of them in the report. */
struct limits {
    struct rlimit resources[RLIM_NLIMITS];
    rlim_t umask;
};

static struct limits limits_of_self(void)
{
    struct limits limits = {.umask = umask(0)};
    umask((mode_t)limits.umask);
    for (unsigned resource = 0; resource < RLIM_NLIMITS; resource++)
        getrlimit(resource, &limits.resources[resource]);
    return limits;
}

/* The launcher takes them on, and so hands them down. It may have raised its own for files. */
static void adopt_limits(const struct limits *limits)
{
    const struct limits own = limits_of_self();
    umask((mode_t)limits->umask);
    for (unsigned resource = 0; resource < RLIM_NLIMITS; resource++)
        if (resource != RLIMIT_NOFILE ||
            limits->resources[resource].rlim_cur > own.resources[resource].rlim_cur)
            setrlimit(resource, &limits->resources[resource]);
}

static void read_and_close(int *memory_file, struct strbuf *contents)
{
    AUTO_FREE char *path = xformat("/proc/self/fd/%d", *memory_file);
    file_read(path, MAX_FILE_BYTES, contents, &(struct error){0});
    fd_close(memory_file);
}

static void query_ended(void *data)
{
    struct settling *settling = data;
    if (!settling->query.ended)
        say("condor_config_val did not answer within %d s, so HTCondor's OPENMPI_ settings are "
            "ignored; check that this host's name resolves",
            QUERY_SECONDS);
    timer_stop(&settling->query_limit);
    process_release(&settling->query);
    AUTO_STRBUF struct strbuf output = {0};
    AUTO_STRVEC struct strvec lines = {0};
    read_and_close(&settling->query_output, &output);
    strvec_split(&lines, strbuf_text(&output), "\n");
    for (size_t i = 0; i < lines.count; i++) {
        char *equals = strchr(lines.items[i], '=');
        if (equals && lines.items[i][0] != '#') {
            *equals = '\0';
            env_set(&settling->knobs, text_trim(lines.items[i]), text_trim(equals + 1));
        }
    }
    settling->progressed(settling->data);
}

static void start_query(struct settling *settling)
{
    AUTO_FREE char *program =
        file_find_program("condor_config_val", env_get(settling->env, "PATH"));
    if (!program)
        return;
    AUTO_STRVEC struct strvec argv = {0};
    strvec_pushl(&argv, program, "-dump", "-expand", "^OPENMPI_|^LIBEXEC$", NULL);
    struct child child = {CHILD_INIT, .argv = &argv, .env = settling->env};
    child.streams[STDOUT_FILENO] = settling->query_output = memfd_create("knobs", MFD_CLOEXEC);
    if (process_start(&settling->query, &child, &(struct error){0}) == 0)
        timer_start(&settling->query_limit, QUERY_SECONDS);
}

static void read_report(struct settling *settling, struct strbuf *report)
{
    static const char *const shells_own[] = {"_", "PWD", "OLDPWD", "SHLVL", NULL};
    struct limits limits;
    memcpy(&limits, report->data, sizeof limits);
    strbuf_consume(report, sizeof limits);
    adopt_limits(&limits);

    AUTO_STRVEC struct strvec after = {0};
    env_parse_block(&after, report);
    env_diff(&settling->env_changes, settling->env, &after);
    env_remove_matching(&settling->env_changes, shells_own);
}

static void explain_setup_failure(struct settling *settling, const struct strbuf *output)
{
    AUTO_STRVEC struct strvec lines = {0};
    strvec_split(&lines, strbuf_text(output), "\r\n");
    AUTO_FREE char *end = child_describe_end(settling->setup.wait_status);
    if (settling->setup.wait_status == 0)
        error_set(&settling->error, "--setup %s called exit or exec; it is sourced, so use return",
                  settling->setup_file);
    else if (lines.count > 0)
        error_set(&settling->error, "--setup %s %s; mend it, its last words were: %s",
                  settling->setup_file, end, lines.items[lines.count - 1]);
    else
        error_set(&settling->error, "--setup %s %s; its last command must succeed",
                  settling->setup_file, end);
}

/* The process is released only with the node, so a server that the file started lives on. */
static void setup_ended(void *data)
{
    struct settling *settling = data;
    AUTO_STRBUF struct strbuf output = {0};
    AUTO_STRBUF struct strbuf report = {0};
    read_and_close(&settling->setup_output, &output);
    read_and_close(&settling->setup_env, &report);
    (void)fd_write_all(STDERR_FILENO, output.data, output.length);
    if (settling->setup.wait_status == 0 && report.length >= sizeof(struct limits))
        read_report(settling, &report);
    else
        explain_setup_failure(settling, &output);
    settling->progressed(settling->data);
}

char *settling_find_shell(void)
{
    char *bash = file_find_program("bash", "/bin:/usr/bin");
    return bash ? bash : xstrdup("/bin/sh");
}

static void start_setup(struct settling *settling, const struct workspace *workspace)
{
    const char *file = settling->setup_file;
    if (access(file, R_OK) < 0) {
        error_set(&settling->error,
                  "cannot read --setup %s; check the path, or add it to transfer_input_files",
                  file);
        return;
    }
    AUTO_STRVEC struct strvec argv = {0};
    strvec_push_owned(&argv, settling_find_shell());
    strvec_pushl(&argv, "-c", SOURCE_AND_REPORT, workspace->self, NULL);
    strvec_pushf(&argv, "%s%s", file[0] == '/' ? "" : "./", file);
    struct child child = {CHILD_INIT, .argv = &argv, .env = settling->env};
    child.streams[STDOUT_FILENO] = settling->setup_env = memfd_create("environment", MFD_CLOEXEC);
    child.streams[STDERR_FILENO] = settling->setup_output = memfd_create("output", MFD_CLOEXEC);
    process_start(&settling->setup, &child, &settling->error);
}

void settling_start(struct settling *settling, struct loop *loop, const struct options *options,
                    const struct strvec *env, const struct workspace *workspace,
                    void (*progressed)(void *data), void *data)
{
    const char *path = env_get(env, "PATH");
    *settling = (struct settling){
        .path_before_setup = xstrdup(path ? path : ""),
        .query = {.loop = loop, .on_end = query_ended, .data = settling},
        .query_limit = {.loop = loop, .expired = query_ended, .data = settling},
        .query_output = -1,
        .setup = {.loop = loop, .on_end = setup_ended, .data = settling},
        .setup_output = -1,
        .setup_env = -1,
        .setup_file = options->setup,
        .env = env,
        .progressed = progressed,
        .data = data,
    };
    start_query(settling);
    if (options->setup)
        start_setup(settling, workspace);
}

bool settling_has_knobs(const struct settling *settling)
{
    return !process_is_running(&settling->query);
}

bool settling_is_done(const struct settling *settling)
{
    return settling_has_knobs(settling) && !process_is_running(&settling->setup);
}

void settling_release(struct settling *settling)
{
    if (!settling->env)
        return;
    timer_stop(&settling->query_limit);
    process_release(&settling->query);
    child_signal_sessions(&settling->setup.pid, settling->setup.pid > 0, SIGKILL);
    process_release(&settling->setup);
    fd_close(&settling->query_output);
    fd_close(&settling->setup_output);
    fd_close(&settling->setup_env);
    strvec_release(&settling->knobs);
    strvec_release(&settling->env_changes);
    free(settling->path_before_setup);
}

int settling_print_environment(const struct strvec *env)
{
    AUTO_STRBUF struct strbuf report = {0};
    const struct limits limits = limits_of_self();
    strbuf_add(&report, &limits, sizeof limits);
    for (size_t i = 0; i < env->count; i++)
        strbuf_add(&report, env->items[i], strlen(env->items[i]) + 1);
    return fd_write_all(STDOUT_FILENO, report.data, report.length) < 0 ? STATUS_LAUNCHER : 0;
}
