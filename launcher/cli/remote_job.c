/* The session's shell splits and evaluates its command, so the user's words travel as one word of
 * hexadecimal digits. What reads them is the job's own launcher, by the link in its folder. */
#include "cli/remote_job.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/say.h"
#include "condor/job_env.h"
#include "proto/callback_file.h"
#include "proto/messages.h"

/* A job cannot be reached before its starter's first update, by default 8 s after its start. */
static const double FIRST_UPDATE_SECONDS = 20;

#define PARALLEL_UNIVERSE "11"

enum { TOOL_SECONDS = 60, RUNNING = 2, NO_LAUNCHER = 3 };

static void request_wire(struct wire *wire, struct strvec *words, struct programs *programs)
{
    wire_strvec(wire, words);
    programs_wire(wire, programs);
}

static char *encode(const struct options *options)
{
    AUTO_WIRE struct wire wire = {0};
    struct strvec words = options->words;
    struct programs programs = options->programs;
    request_wire(&wire, &words, &programs);
    const size_t size = 2 * wire.written.length + 1;
    return sodium_bin2hex(xcalloc(size, 1), size, (const unsigned char *)wire.written.data,
                          wire.written.length);
}

int remote_job_read(struct options *options, const char *argument, struct error *error)
{
    const char *digits = argument ? argument : "";
    AUTO_FREE unsigned char *bytes = xcalloc(strlen(digits) + 1, 1);
    AUTO_STRVEC struct strvec words = {0};
    size_t length = 0;
    (void)sodium_hex2bin(bytes, strlen(digits), digits, strlen(digits), NULL, &length, NULL);
    struct wire wire = wire_reader(bytes, length);
    request_wire(&wire, &words, &options->programs);
    if (!wire_done(&wire))
        return error_set(error,
                         "the job's htmpirun cannot read this request; use the same version");
    return options_add_words(options, &words, error);
}

static int find_tool(struct strvec *argv, const char *name, const struct strvec *env,
                     struct error *error)
{
    char *path = file_find_program(name, env_get(env, "PATH"));
    if (!path)
        return error_set_status(error, STATUS_NOT_FOUND,
                                "--job needs %s, which is not on PATH; use it on the access point",
                                name);
    strvec_push_owned(argv, path);
    return 0;
}

/* Leaves it empty if the job is not in the queue. */
static int read_attribute(struct strbuf *value, const char *id, const char *name,
                          const struct strvec *env, struct error *error)
{
    AUTO_STRVEC struct strvec argv = {0};
    AUTO_STRBUF struct strbuf output = {0};
    if (find_tool(&argv, "condor_q", env, error) < 0)
        return -1;
    strvec_pushl(&argv, id, "-af", name, NULL);
    const int status = child_run(&argv, env, TOOL_SECONDS, &output, error);
    strbuf_adds(&output, "");
    strbuf_adds(value, status < 0 ? error->text : text_trim(output.data));
    return status == 0 ? 0 : error_set(error, "condor_q has failed: %s", value->data);
}

static int check_running(const char *id, const struct strvec *env, struct error *error)
{
    static const char *const states[] = {
        NULL,       "idle", "running", "being removed", "over", "held", "returning its files",
        "suspended"};
    AUTO_STRBUF struct strbuf value = {0};
    int state = 0;
    if (read_attribute(&value, id, "JobStatus", env, error) < 0)
        return -1;
    if (value.length == 0)
        return error_set(error, "job %s is not in the queue; see condor_q, or condor_history", id);
    if (text_to_int(value.data, 1, LENGTH(states) - 1, &state) && state != RUNNING)
        return error_set(error, "job %s is %s, not running; see condor_q", id, states[state]);
    return 0;
}

/* "123" is job 123.0. So is 123.1 in the parallel universe, where all procs are one job. The caller
 * frees it. */
static char *find_leader(const char *id, const struct strvec *env)
{
    AUTO_STRBUF struct strbuf universe = {0};
    if (text_matches(id, "*.*[1-9]*") &&
        (read_attribute(&universe, id, "JobUniverse", env, &(struct error){0}) < 0 ||
         !text_equal(universe.data, PARALLEL_UNIVERSE)))
        return xstrdup(id);
    return xformat("%.*s.0", (int)strcspn(id, "."), id);
}

/* Searches as visitor_find_key() does, and does `action` with the job's launcher in $f. Other users
 * can write in some of these places, so a folder is held open while its owner is checked. */
static char *command_for(const char *action)
{
    return xformat("s=%s; f=/proc/self/fd/9/" VISITORS_PROGRAM "; "
                   "for p in \"$s\" /dev/shm /tmp /var/tmp /proc/[0-9]*/root/dev/shm \"$TMPDIR\"; "
                   "do for d in \"$p\"/.htmpirun-*; "
                   "do [ \"$d/" VISITORS_ORIGIN "\" -ef \"$s\" ] && "
                   "{ [ -O /proc/self/fd/9 ] && [ -x $f ] && %s; } 9<\"$d/.\"; "
                   "done; done; exit %d",
                   JOB_ENV_SANDBOX_IN_SHELL, action, NO_LAUNCHER);
}

/* condor_ssh_to_job's own failures could not be told from a program's, so it is tried first. */
static int await_session(const struct strvec *tool, const char *id, const struct strvec *env,
                         struct error *error)
{
    AUTO_STRVEC struct strvec argv = {0};
    strvec_extend(&argv, tool);
    strvec_push_owned(&argv, command_for("exit 0"));
    for (const double deadline = clock_now() + FIRST_UPDATE_SECONDS;; sleep(1)) {
        AUTO_STRBUF struct strbuf output = {0};
        const int status = child_run(&argv, env, TOOL_SECONDS, &output, error);
        if (status <= 0)
            return status;
        if (status == NO_LAUNCHER)
            return error_set(error, "no htmpirun leads job %s; %s", id,
                             text_matches(id, "*.0")
                                 ? "if the job is to run one, try again in a while"
                                 : "if it is one of a gang, name the gang's first job");
        strbuf_adds(&output, "");
        if (check_running(id, env, error) < 0)
            return -1;
        const bool may_come = strstr(output.data, "-auto-retry");
        if (may_come && clock_now() > deadline)
            return error_set(error,
                             "job %s does not answer condor_ssh_to_job yet, as while its files are "
                             "transferred; try again in a while",
                             id);
        if (!may_come)
            return error_set(error,
                             "condor_ssh_to_job cannot reach job %s (%s); it needs ssh here, sshd "
                             "on the execute host, and ENABLE_SSH_TO_JOB",
                             id, text_trim(output.data));
    }
}

int remote_job_exec(const struct options *options, const struct strvec *env)
{
    struct error error = {0};
    AUTO_FREE char *id = find_leader(options->job, env);
    AUTO_FREE char *request = encode(options);
    AUTO_FREE char *action = xformat("exec \"$f\" " ROLE_VISITOR " %s", request);
    AUTO_STRVEC struct strvec argv = {0};
    if (find_tool(&argv, "condor_ssh_to_job", env, &error) < 0)
        return say_error(&error);
    strvec_pushf(&argv, "%s.0", id);
    if (await_session(&argv, id, env, &error) < 0)
        return say_error(&error);
    strvec_push_owned(&argv, command_for(action));
    execve(argv.items[0], argv.items, env->items);
    error_set(&error, "cannot run %s: %s", argv.items[0], strerror(errno));
    return say_error(&error);
}
