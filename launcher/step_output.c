/* The output of a step's ranks, on its way from the nodes to the step's streams. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "step.h"

static void output_written(void *origin, size_t bytes)
{
    const struct member *member = origin;
    channel_send_int(member->channel, MSG_CREDIT, (int)bytes);
}

/* A closed pipe ends the job as it would end any program: without a word. */
static void output_failed(void *data, int stream, int cause)
{
    const struct step *step = data;
    struct error error = {.status = STATUS_SIGNAL + SIGPIPE};
    if (cause != EPIPE)
        error_set(&error, "cannot write to standard %s: %s; make room for it",
                  stream == STDOUT_FILENO ? "output" : "error", strerror(cause));
    verdict_blame(step->head, cause == EPIPE ? NULL : step->head->members, CAUSE_CERTAIN, &error);
}

void step_open_output(struct step *step, const int streams[3])
{
    static const struct sink_handler handler = {output_written, output_failed};
    step->sink = sink_create(step->head->loop, streams, &handler, step);
}

bool step_hear_output(struct step *step, struct member *member, struct wire *body)
{
    int stream = 0;
    AUTO_STRBUF struct strbuf bytes = {0};
    wire_range(body, &stream, STDOUT_FILENO, STDERR_FILENO);
    wire_strbuf(body, &bytes);
    if (!wire_done(body) || step->ending)
        return wire_done(body);
    if (stream == STDERR_FILENO && bytes.length > 0) {
        step->mid_line = bytes.data[bytes.length - 1] != '\n';
        if (step->runtime)
            step->runtime->read_errors(&bytes, &step->testimony);
    }
    sink_write(step->sink, stream, &bytes, member);
    return true;
}

void step_flush_output(const struct step *step)
{
    const struct head *head = step->head;
    if (step->mid_line && head->verdict.error.text[0]) {
        struct strbuf newline = {0};
        strbuf_addc(&newline, '\n');
        sink_write(step->sink, STDERR_FILENO, &newline, NULL);
    }
    head_flush(head, step->sink);
}
