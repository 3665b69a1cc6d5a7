#include "join/rsh_bootstrap.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "local/log.h"

/* What describes one slot or host, and must not be taken from the head's. */
static const char LOCAL_VARIABLES[] = "_CONDOR_*|*_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|TMPDIR|TMP|"
                                      "TEMP|HOSTNAME|PWD|SSH_*|CONDOR_CONTACT_FILE";

struct ticket {
    struct invitation invitation;
    int number;
    char *directory;
    char *head_directory;
    struct strvec options;
    struct strvec program;
    struct strvec env;
};

static void ticket_wire(struct wire *wire, struct ticket *ticket)
{
    invitation_wire(wire, &ticket->invitation);
    wire_range(wire, &ticket->number, 0, MAX_NODES - 1);
    wire_string(wire, &ticket->directory);
    wire_string(wire, &ticket->head_directory);
    wire_strvec(wire, &ticket->options);
    wire_strvec(wire, &ticket->program);
    wire_strvec(wire, &ticket->env);
}

static void ticket_release(struct ticket *ticket)
{
    invitation_release(&ticket->invitation);
    free(ticket->directory);
    free(ticket->head_directory);
    strvec_release(&ticket->options);
    strvec_release(&ticket->program);
    strvec_release(&ticket->env);
}

int ticket_issue(const struct node *head, const struct invitation *invitation,
                 const struct contact *contact, struct error *error)
{
    struct ticket ticket = {
        *invitation,          contact->node,          contact->directory, head->identity.directory,
        head->options->words, head->options->program, head->env};
    AUTO_WIRE struct wire body = {0};
    AUTO_WIRE struct wire framed = {0};
    ticket_wire(&body, &ticket);
    wire_strbuf(&framed, &body.written);
    int fd = memfd_create("ticket", MFD_CLOEXEC);
    if (fd >= 0 && fd_write_all(fd, framed.written.data, framed.written.length) == 0 &&
        lseek(fd, 0, SEEK_SET) == 0)
        return fd;
    fd_close(&fd);
    return error_set(error, "cannot make a file in memory: %s", strerror(errno));
}

/* Not a byte more, since rank 0's input may follow. */
static bool read_exactly(char *bytes, size_t length)
{
    for (ssize_t count = 0; length > 0; bytes += count, length -= (size_t)count) {
        count = read(STDIN_FILENO, bytes, length);
        if (count <= 0)
            return false;
    }
    return true;
}

static bool ticket_read(struct ticket *ticket)
{
    char prefix[sizeof(int32_t)];
    if (!read_exactly(prefix, sizeof prefix))
        return false;
    int length = 0;
    struct wire wire = wire_reader(prefix, sizeof prefix);
    wire_range(&wire, &length, 1, MAX_MESSAGE_BYTES);
    AUTO_FREE char *bytes = xcalloc((size_t)length, 1);
    if (!read_exactly(bytes, (size_t)length))
        return false;
    wire = wire_reader(bytes, (size_t)length);
    ticket_wire(&wire, ticket);
    return wire_done(&wire);
}

/* The starter's variables for this slot are those of the job's own process here, which is waiting
 * for node 0 to finish. */
static bool find_slot_env(const struct ticket *ticket, struct strvec *env)
{
    static const char spool[] = "_CONDOR_REMOTE_SPOOL_DIR";
    AUTO_FREE char *number = xformat("%d", ticket->number);
    AUTO_STRVEC struct strvec files = {0};
    file_glob(&files, "/proc/[0-9]*/environ");
    for (size_t i = 0; i < files.count && env_get(&ticket->env, spool); i++) {
        AUTO_STRBUF struct strbuf block = {0};
        file_read(files.items[i], MAX_FILE_BYTES, &block, &(struct error){0});
        env_parse_block(env, &block);
        if (text_equal(env_get(env, spool), env_get(&ticket->env, spool)) &&
            text_equal(env_get(env, "_CONDOR_PROCNO"), number))
            return true;
        strvec_release(env);
    }
    return false;
}

static void guess_slot_env(const struct ticket *ticket, struct strvec *env)
{
    env_set(env, "_CONDOR_SCRATCH_DIR", ticket->directory);
    env_setf(env, "_CONDOR_JOB_AD", "%s/.job.ad", ticket->directory);
    env_setf(env, "_CONDOR_MACHINE_AD", "%s/.machine.ad", ticket->directory);
    env_setf(env, "_CONDOR_PROCNO", "%d", ticket->number);
}

/* The head's environment, with this place's local variables. */
static void compose_env(const struct ticket *ticket, const struct strvec *own, struct strvec *env)
{
    AUTO_STRVEC struct strvec here = {0};
    AUTO_STRVEC struct strvec here_without_local = {0};
    AUTO_STRVEC struct strvec local = {0};
    if (!slot_is_job(&ticket->env))
        strvec_extend(&here, own);
    else if (!find_slot_env(ticket, &here))
        guess_slot_env(ticket, &here);
    strvec_extend(&here_without_local, &here);
    env_remove_matching(&here_without_local, LOCAL_VARIABLES);
    env_diff(&local, &here_without_local, &here);

    strvec_extend(env, &ticket->env);
    env_remove_matching(env, LOCAL_VARIABLES);
    env_apply(env, &local);
}

/* Outside a job the directory may be a sandbox that is long gone. */
static int enter_directory(const struct ticket *ticket, struct error *error)
{
    if (chdir(ticket->directory) == 0 ||
        (!slot_is_job(&ticket->env) && chdir(ticket->head_directory) == 0))
        return 0;
    return error_set(error, "cannot enter %s: %s; correct the contact file", ticket->directory,
                     strerror(errno));
}

int ticket_redeem(const struct strvec *own_env)
{
    AUTO(ticket_release) struct ticket ticket = {0};
    if (!ticket_read(&ticket)) {
        say("got no ticket from the head; --rsh must pass standard input on, and all nodes need "
            "one version of htmpirun");
        return STATUS_LAUNCHER;
    }
    AUTO_STRVEC struct strvec env = {0};
    AUTO(options_release) struct options options;
    AUTO(node_release) struct node node = {0};
    compose_env(&ticket, own_env, &env);
    options_init(&options);
    strvec_extend(&options.program, &ticket.program);
    if (options_add_words(&options, &ticket.options, &node.unfit) == 0)
        enter_directory(&ticket, &node.unfit);

    struct error error = {0};
    if (node_init(&node, ticket.number, &options, &env, &error) < 0 ||
        node_serve(&node, &ticket.invitation, &error) < 0) {
        say("node %d: %s", ticket.number, error.text);
        return error.status;
    }
    return node.outcome.status;
}
