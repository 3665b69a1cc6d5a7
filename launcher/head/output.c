/* The output of a step's ranks, on its way from the nodes to the step's streams and files. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/limits.h"
#include "cli/pattern.h"
#include "head/step.h"
#include "local/log.h"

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
    if (cause == EPIPE) {
        verdict_interrupt(step->head, NULL, &error, SIGTERM);
        return;
    }
    error_set(&error, "cannot write to standard %s: %s; make room for it",
              stream == STDOUT_FILENO ? "output" : "error", strerror(cause));
    verdict_blame(step->head, step->head->members, CAUSE_CERTAIN, &error);
}

void step_open_output(struct step *step, const int streams[3])
{
    static const struct sink_handler handler = {output_written, output_failed};
    struct stat out;
    struct stat err;
    step->sink = sink_create(step->head->loop, streams, &handler, step);
    step->output.start = clock_now();
    step->output.job_name =
        xformat("prterun-%s-%d@1", step->head->self->identity.host_name, getpid());
    step->output.one_file = fstat(streams[STDOUT_FILENO], &out) == 0 &&
                            fstat(streams[STDERR_FILENO], &err) == 0 && out.st_dev == err.st_dev &&
                            out.st_ino == err.st_ino;
}

static struct pattern_fields fields_of(const struct step *step, const struct member *member,
                                       int rank)
{
    return (struct pattern_fields){
        .rank = rank,
        .rank_count = step->layout.rank_count,
        .node = member->identity.number,
        .host = member->identity.host_name,
        .step = step->number,
        .job = step->output.job_name,
        .start = step->output.start,
    };
}

/* Sets *path, which the caller frees. */
static struct open_line *prepare_file(const struct step *step, const struct pattern_fields *fields,
                                      int stream, char **path, struct error *error)
{
    AUTO_STRBUF struct strbuf name = {0};
    pattern_expand(step->output.style->file[stream], fields, &name);
    *path = step_path(step, strbuf_text(&name));
    return rank_files_prepare(&step->head->rank_files, *path, (mode_t)step->order->limits.umask,
                              error);
}

/* The launcher's own options go on top of those that were meant for mpirun. */
static void choose_style(struct step *step)
{
    struct output_style *style = step->output.style = &step->parts[0].offer.output;
    if (step->options.rank_output && (style->file[STDOUT_FILENO] || style->file[STDERR_FILENO]))
        strvec_push(&step->warnings, "--rank-output takes the place of the files that mpirun was "
                                     "asked to write; give only one of the two");
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        AUTO_FREE char *prefix = style->prefix[stream];
        style->prefix[stream] =
            step->options.label ? xformat("%%r: %s", prefix ? prefix : "") : xstrdup(prefix);
        if (step->options.rank_output) {
            free(style->file[stream]);
            style->file[stream] = xstrdup(step->options.rank_output);
            style->copy = false;
        }
    }
}

int step_prepare_output(struct step *step, struct error *error)
{
    choose_style(step);
    const struct output_style *style = step->output.style;
    const int last = style->merge ? STDOUT_FILENO : STDERR_FILENO;
    for (int stream = STDOUT_FILENO; stream <= last && !step->options.dry_run; stream++) {
        for (int rank = 0; style->file[stream] && rank < step->layout.rank_count; rank++) {
            const struct pattern_fields fields =
                fields_of(step, step_member_of_rank(step, rank), rank);
            AUTO_FREE char *path = NULL;
            if (!prepare_file(step, &fields, stream, &path, error))
                return -1;
        }
    }
    return 0;
}

/* Appends `bytes` to `out` with `prefix`, which may be NULL, before each line. Another's unfinished
 * line is ended first, so that every line has the right prefix. Without one the bytes stay as they
 * are. */
static void add_lines(struct strbuf *out, struct open_line *line, const char *prefix, int rank,
                      int stream, const struct strbuf *bytes)
{
    bool continues = line->exists && line->rank == rank && line->stream == stream;
    if (prefix && line->exists && !continues)
        strbuf_addc(out, '\n');
    for (size_t at = 0; at < bytes->length; continues = false) {
        const char *newline = prefix ? memchr(bytes->data + at, '\n', bytes->length - at) : NULL;
        const size_t end = newline ? (size_t)(newline - bytes->data) + 1 : bytes->length;
        if (prefix && !continues)
            strbuf_adds(out, prefix);
        strbuf_add(out, bytes->data + at, end - at);
        at = end;
    }
    if (bytes->length > 0)
        *line = (struct open_line){bytes->data[bytes->length - 1] != '\n', rank, stream};
}

static struct open_line *line_of(struct step *step, int stream)
{
    return &step->output.lines[step->output.one_file ? STDERR_FILENO : stream];
}

/* Whole lines that are no rank's. */
static void write_aside(struct step *step, int stream, const struct strbuf *bytes)
{
    struct strbuf text = {0};
    add_lines(&text, line_of(step, stream), "", OUTPUT_OF_LAUNCHER, stream, bytes);
    sink_write(step->sink, stream, &text, NULL, 0);
}

static void write_to_file(struct step *step, const struct pattern_fields *fields,
                          const char *prefix, int stream, int target, const struct strbuf *bytes)
{
    struct error error = {0};
    AUTO_FREE char *path = NULL;
    AUTO_STRBUF struct strbuf text = {0};
    struct open_line *line = prepare_file(step, fields, target, &path, &error);
    if (line)
        add_lines(&text, line, prefix, fields->rank, stream, bytes);
    if (!line || rank_files_append(path, &text, &error) < 0)
        verdict_blame(step->head, step->head->members, CAUSE_CERTAIN, &error);
}

static void write_ranks_output(struct step *step, struct member *member, int rank, int stream,
                               const struct strbuf *bytes)
{
    const struct output_style *style = step->output.style;
    const struct pattern_fields fields = fields_of(step, member, rank);
    const int target = style->merge ? STDOUT_FILENO : stream;
    AUTO_STRBUF struct strbuf prefix = {0};
    if (style->prefix[stream])
        pattern_expand(style->prefix[stream], &fields, &prefix);
    if (style->file[target])
        write_to_file(step, &fields, prefix.data, stream, target, bytes);
    if (style->file[target] && !style->copy) {
        output_written(member, bytes->length);
        return;
    }
    struct strbuf text = {0};
    add_lines(&text, line_of(step, target), prefix.data, rank, stream, bytes);
    sink_write(step->sink, target, &text, member, bytes->length);
}

/* While the MPI's processes are being killed, they only complain of each other. */
static void write_runtimes_output(struct step *step, struct member *member, int stream,
                                  const struct strbuf *bytes)
{
    const bool is_error = stream == STDERR_FILENO;
    if (step->ending && is_error)
        return;
    if (is_error && step->runtime && step->runtime->read_errors)
        step->runtime->read_errors(bytes, &step->mpirun.end.said);
    if (is_error && step->mpirun.probe_status) {
        strbuf_add(&step->output.withheld, bytes->data, bytes->length);
        output_written(member, bytes->length);
        return;
    }
    struct strbuf text = {0};
    add_lines(&text, line_of(step, stream), NULL, OUTPUT_OF_RUNTIME, stream, bytes);
    sink_write(step->sink, stream, &text, member, bytes->length);
}

bool step_hear_output(struct step *step, struct member *member, struct wire *body)
{
    int rank = 0;
    int stream = 0;
    AUTO_STRBUF struct strbuf bytes = {0};
    wire_range(body, &rank, OUTPUT_OF_LAUNCHER,
               step->output.style ? step->layout.rank_count - 1 : -1);
    wire_range(body, &stream, STDOUT_FILENO, STDERR_FILENO);
    wire_strbuf(body, &bytes);
    if (!wire_done(body))
        return false;
    if (rank >= 0) {
        write_ranks_output(step, member, rank, stream, &bytes);
    } else if (rank == OUTPUT_OF_RUNTIME) {
        write_runtimes_output(step, member, stream, &bytes);
    } else {
        write_aside(step, stream, &bytes);
        output_written(member, bytes.length);
    }
    return true;
}

void step_say(struct step *step, const char *text)
{
    AUTO_STRBUF struct strbuf line = {0};
    say_into(&line, text);
    write_aside(step, STDERR_FILENO, &line);
}

void step_flush_output(struct step *step)
{
    if (step->head->verdict.error.text[0]) /* it gets a line of its own */
        write_aside(step, STDERR_FILENO, &(struct strbuf){0});
    head_flush(step->head, step->sink);
}
