/* A step's output, on its way from the nodes to the step's streams and files. */
#ifndef HEAD_OUTPUT_H
#define HEAD_OUTPUT_H

#include "head/rank_files.h"
#include "launch/method.h"

struct output;

/* Everything is borrowed. */
struct output_request {
    int step_number;
    const struct launch_step *step;
    const struct step_order *order;
    const char *head_name;
    struct writer *writer;
    struct rank_files *files;
};

struct output *output_create(const struct output_request *request);
void output_destroy(struct output *output);

/* Once the step is planned: puts its own options on top of what was `asked` of the launch method,
 * and creates the ranks' files. */
int output_begin(struct output *output, const struct output_style *asked, struct strvec *warnings,
                 struct error *error);

/* A rank may speak only after output_begin(). `node` and `receipt` may be NULL for the others. */
int output_write(struct output *output, const struct identity *node, struct speaker speaker,
                 int stream, const struct strbuf *bytes, const struct receipt *receipt,
                 struct error *error);

/* Whole lines of the launcher's own. With none it only ends an unfinished line. */
void output_write_aside(struct output *output, int stream, const struct strbuf *lines);

#endif
