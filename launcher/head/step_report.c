/* Showing a step's plan, with all that was noted on the way to it. */
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "head/step.h"
#include "local/log.h"
#include "report/report.h"

static void note_local_ranks(struct step *step)
{
    bool slots_differ = false;
    bool gpus_shared = false;
    for (size_t h = 0; h < step->layout.host_count; h++) {
        const struct layout_host *host = &step->layout.hosts[h];
        size_t slots = 0;
        for (const struct plan_node *node = host->nodes; node < host->nodes + host->node_count;
             node++) {
            const bool sees_all = node->gpus_by_local_rank && node->gpus.count > 0;
            slots += sees_all && node->ranks > 0;
            gpus_shared |= sees_all && (size_t)node->ranks > node->gpus.count;
        }
        slots_differ |= slots > 1;
    }
    if (slots_differ && step->runtime)
        strvec_push(&step->layout.notes,
                    "MPI counts local ranks over all slots of a host, but a rank sees only its own "
                    "slot's GPUs; choose the device by HTMPI_LOCAL_RANK, or ask for larger slots.");
    if (gpus_shared && step->options.mpi == MPI_KIND_NONE)
        strvec_push(&step->warnings, "ranks outnumber GPUs, so those that share one have the same "
                                     "LOCAL_RANK; use --ranks-per-gpu 1 for a rank on each GPU");
}

static void gather_notes(struct step *step)
{
    const struct head *head = step->head;
    for (size_t i = 0; i < head->member_count; i++) {
        const struct part *part = &step->parts[i];
        for (size_t j = 0; j < part->offer.notes.count; j++)
            strvec_push_unique(&step->layout.hosts[part->host].plan.notes,
                               part->offer.notes.items[j]);
    }
    note_local_ranks(step);
    strvec_extend(&step->layout.notes, &step->transport.notes);
    strvec_extend(&step->layout.notes, &step->warnings);
}

static int save(const struct step *step, const char *name, const struct strbuf *contents,
                struct error *error)
{
    AUTO_FREE char *path = step_path(step, name);
    return file_write(path, 0666 & ~(mode_t)step->order->limits.umask, contents, error);
}

int step_show_plan(struct step *step, struct error *error)
{
    const struct options *options = &step->options;
    gather_notes(step);
    AUTO_STRBUF struct strbuf picture = {0};
    AUTO_STRBUF struct strbuf rankfile = {0};
    if (options->svg && (report_svg(&step->layout, &picture, error) < 0 ||
                         save(step, options->svg, &picture, error) < 0))
        return -1;
    if (options->rankfile_out) {
        report_rankfile(&step->layout, &rankfile);
        if (save(step, options->rankfile_out, &rankfile, error) < 0)
            return -1;
    }

    struct strbuf text = {0};
    if (options->json)
        report_json(&step->layout, &text);
    else if (options->report || options->dry_run)
        report_table(&step->layout, &text);
    else
        for (size_t i = 0; i < step->warnings.count; i++)
            say_into(&text, step->warnings.items[i]);
    sink_write(step->sink, options->dry_run ? STDOUT_FILENO : STDERR_FILENO, &text, NULL, 0);
    return 0;
}
