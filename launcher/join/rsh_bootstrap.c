/* The bootstrap is one length and then that many bytes, so that rank 0's input can follow it. */
#include "join/rsh_bootstrap.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"

/* As it travels. */
struct packet {
    struct invitation invitation;
    struct bootstrap_node node;
    char *head_directory;
    struct strvec options;
    struct programs programs;
    struct strvec env;
};

static void packet_wire(struct wire *wire, struct packet *packet)
{
    invitation_wire(wire, &packet->invitation);
    wire_range(wire, &packet->node.number, 0, MAX_NODES - 1);
    wire_string(wire, &packet->node.directory);
    wire_range(wire, &packet->node.batch_slots, 0, MAX_CPUS);
    wire_string(wire, &packet->head_directory);
    wire_strvec(wire, &packet->options);
    programs_wire(wire, &packet->programs);
    wire_strvec(wire, &packet->env);
}

/* Leaves the invitation, which is handed on. */
static void packet_release(struct packet *packet)
{
    free(packet->node.directory);
    free(packet->head_directory);
    strvec_release(&packet->options);
    programs_release(&packet->programs);
    strvec_release(&packet->env);
}

int bootstrap_write(const struct local *head, const struct invitation *invitation,
                    const struct bootstrap_node *node, struct error *error)
{
    struct packet packet = {
        *invitation, *node, head->identity.directory, head->options->words, head->options->programs,
        head->env};
    AUTO_WIRE struct wire body = {0};
    AUTO_WIRE struct wire framed = {0};
    packet_wire(&body, &packet);
    wire_strbuf(&framed, &body.written);
    int fd = memfd_create("bootstrap", MFD_CLOEXEC);
    if (fd >= 0 && fd_write_all(fd, framed.written.data, framed.written.length) == 0 &&
        lseek(fd, 0, SEEK_SET) == 0)
        return fd;
    fd_close(&fd);
    return error_set(error, "cannot make a file in memory: %s", strerror(errno));
}

static bool read_exactly(char *bytes, size_t length)
{
    for (ssize_t count = 0; length > 0; bytes += count, length -= (size_t)count) {
        count = read(STDIN_FILENO, bytes, length);
        if (count <= 0)
            return false;
    }
    return true;
}

static int packet_read(struct packet *packet, struct error *error)
{
    char prefix[sizeof(int32_t)];
    int length = 0;
    struct wire wire = wire_reader(prefix, read_exactly(prefix, sizeof prefix) ? sizeof prefix : 0);
    wire_range(&wire, &length, 1, MAX_MESSAGE_BYTES);
    AUTO_FREE char *bytes = xcalloc((size_t)length, 1);
    if (wire.failed || !read_exactly(bytes, (size_t)length))
        return error_set(error, "got nothing from the head; --rsh must pass standard input on");
    wire = wire_reader(bytes, (size_t)length);
    packet_wire(&wire, packet);
    if (!wire_done(&wire))
        return error_set(error,
                         "the head runs another version of htmpirun; install one on all hosts");
    return 0;
}

int bootstrap_read(struct bootstrap *bootstrap, const struct strvec *own_env, struct error *error)
{
    AUTO(packet_release) struct packet packet = {0};
    const int result = packet_read(&packet, error);
    bootstrap->invitation = packet.invitation;
    bootstrap->number = packet.node.number;
    bootstrap->batch_slots = packet.node.batch_slots;
    if (result < 0 || !packet.node.directory || !packet.head_directory)
        return -1;
    job_env_rebuild(&bootstrap->env, &packet.env, own_env, packet.node.number,
                    packet.node.directory);
    options_init(&bootstrap->options);
    programs_copy(&bootstrap->options.programs, &packet.programs);
    options_add_words(&bootstrap->options, &packet.options, &bootstrap->misuse);

    /* Outside a job the directory may be a sandbox that is long gone. */
    if (chdir(packet.node.directory) < 0 &&
        (slot_is_job(&packet.env) || chdir(packet.head_directory) < 0))
        error_set(&bootstrap->misuse, "cannot enter %s: %s; %s", packet.node.directory,
                  strerror(errno),
                  strcmp(packet.node.directory, packet.head_directory) != 0
                      ? "correct the contact file"
                      : "start htmpirun in a folder that all hosts have");
    return 0;
}

void bootstrap_release(struct bootstrap *bootstrap)
{
    invitation_release(&bootstrap->invitation);
    options_release(&bootstrap->options);
    strvec_release(&bootstrap->env);
}
