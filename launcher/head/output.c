/* Gives lines their prefixes, and keeps track of unfinished ones. */
#include "head/output.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "cli/pattern.h"

struct output {
    struct output_request request;
    struct output_style style;
    struct open_line lines[3]; /* by stream */
    char *job_name;
    double start;
};

struct output *output_create(const struct output_request *request)
{
    struct output *output = xcalloc(1, sizeof *output);
    *output = (struct output){*request,
                              .job_name = xformat("prterun-%s-%d", request->head_name, getpid()),
                              .start = clock_now()};
    return output;
}

void output_destroy(struct output *output)
{
    output_style_release(&output->style);
    free(output->job_name);
    free(output);
}

/* Appends `bytes` to `out` with `prefix`, which may be NULL, before each line. Another's unfinished
 * line is ended first, so that every line has the right prefix. Without one the bytes stay as they
 * are. */
static void add_lines(struct strbuf *out, struct open_line *line, const char *prefix,
                      struct speaker speaker, int stream, const struct strbuf *bytes)
{
    bool continues = line->exists && line->speaker.world == speaker.world &&
                     line->speaker.rank == speaker.rank && line->stream == stream &&
                     speaker.rank != OUTPUT_OF_LAUNCHER;
    if (prefix && line->exists && !continues) {
        strbuf_addc(out, '\n');
        line->exists = false;
    }
    for (size_t at = 0; at < bytes->length; continues = false) {
        const char *newline = prefix ? memchr(bytes->data + at, '\n', bytes->length - at) : NULL;
        const size_t end = newline ? (size_t)(newline - bytes->data) + 1 : bytes->length;
        if (prefix && !continues)
            strbuf_adds(out, prefix);
        strbuf_add(out, bytes->data + at, end - at);
        at = end;
    }
    if (bytes->length > 0)
        *line = (struct open_line){bytes->data[bytes->length - 1] != '\n', speaker, stream};
}

static struct open_line *line_of(struct output *output, int stream)
{
    return &output->lines[writer_has_one_file(output->request.writer) ? STDERR_FILENO : stream];
}

static struct pattern_fields fields_of(const struct output *output, const struct identity *node,
                                       struct speaker speaker)
{
    return (struct pattern_fields){
        speaker.world,    speaker.rank,    output->request.step->layout->rank_count,
        node->number,     node->host_name, output->request.step_number,
        output->job_name, output->start};
}

static int target_of(const struct output *output, int stream)
{
    return output->style.merge ? STDOUT_FILENO : stream;
}

static int write_to_file(const struct output *output, const struct pattern_fields *fields,
                         const char *prefix, int stream, const struct strbuf *bytes,
                         struct error *error)
{
    const struct step_order *order = output->request.order;
    AUTO_STRBUF struct strbuf name = {0};
    AUTO_STRBUF struct strbuf text = {0};
    pattern_expand(output->style.file[target_of(output, stream)], fields, &name);
    AUTO_FREE char *path = step_order_path(order, strbuf_text(&name));
    struct open_line *line = NULL;
    const int fd =
        rank_files_open(output->request.files, path, (mode_t)order->limits.umask, &line, error);
    if (fd < 0)
        return -1;
    if (bytes)
        add_lines(&text, line, prefix, (struct speaker){fields->world, fields->rank}, stream,
                  bytes);
    return rank_files_append(fd, path, &text, error);
}

static int create_files(const struct output *output, int stream, struct error *error)
{
    const struct launch_step *step = output->request.step;
    for (const struct launch_node *node = step->nodes; node < step->nodes + step->node_count;
         node++) {
        for (int i = 0; i < node->rank_count; i++) {
            const int rank = rank_at(&step->order, node->first_position + i);
            const struct pattern_fields fields =
                fields_of(output, node->identity, (struct speaker){0, rank});
            if (write_to_file(output, &fields, NULL, stream, NULL, error) < 0)
                return -1;
        }
    }
    return 0;
}

int output_begin(struct output *output, const struct output_style *asked, struct strvec *warnings,
                 struct error *error)
{
    const struct options *options = output->request.step->options;
    struct output_style *style = &output->style;
    if (options->rank_output && (asked->file[STDOUT_FILENO] || asked->file[STDERR_FILENO]))
        strvec_push(warnings, "--rank-output takes the place of the files that mpirun was "
                              "asked to write; give only one of the two");
    style->merge = asked->merge;
    style->copy = asked->copy && !options->rank_output;
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        const char *prefix = asked->prefix[stream];
        style->prefix[stream] =
            options->label ? xformat("%%r: %s", prefix ? prefix : "") : xstrdup(prefix);
        style->file[stream] =
            xstrdup(options->rank_output ? options->rank_output : asked->file[stream]);
        if (style->file[target_of(output, stream)] && !options->dry_run &&
            create_files(output, stream, error) < 0)
            return -1;
    }
    return 0;
}

int output_write(struct output *output, const struct identity *node, struct speaker speaker,
                 int stream, const struct strbuf *bytes, const struct receipt *receipt,
                 struct error *error)
{
    const struct output_style *style = &output->style;
    const int rank = speaker.rank;
    const int target = rank < 0 ? stream : target_of(output, stream);
    const bool has_file = rank >= 0 && style->file[target];
    AUTO_STRBUF struct strbuf prefix = {0};
    int result = 0;
    if (rank >= 0) {
        const struct pattern_fields fields = fields_of(output, node, speaker);
        if (style->prefix[stream])
            pattern_expand(style->prefix[stream], &fields, &prefix);
        if (has_file)
            result = write_to_file(output, &fields, prefix.data, stream, bytes, error);
    }
    struct strbuf text = {0};
    if (!has_file || style->copy)
        add_lines(&text, line_of(output, target), rank == OUTPUT_OF_LAUNCHER ? "" : prefix.data,
                  speaker, stream, bytes);
    writer_write(output->request.writer, target, &text, receipt);
    return result;
}

void output_write_aside(struct output *output, int stream, const struct strbuf *lines)
{
    output_write(output, NULL, SPEAKER_LAUNCHER, stream, lines, NULL, NULL);
}
