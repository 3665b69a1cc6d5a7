/* A process can wait only for those at the other end of one of its pipes, and for its descendants.
 * A trace follows both, by the pipes' inodes. */
#include "head/pipeline.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

/* How far a trace goes. */
enum reach {
    NOT_REACHED,
    STREAMS, /* from standard output to standard input */
    ALL,     /* through every descriptor, and to descendants */
};

struct member {
    pid_t id;
    pid_t parent_id;
    size_t first_end;
    size_t end_count;
    enum reach reach;
    bool is_passed_over;
    bool may_feed; /* an ancestor that is passed over, until its own inputs have been followed */
};

struct pipe_end {
    uint64_t pipe;
    bool writes;
    bool is_stream; /* standard input or output */
    struct member *holder;
};

struct plumbing {
    struct member *members; /* by id */
    size_t member_count;
    struct pipe_end *ends; /* member by member */
    size_t end_count;
};

static int by_id(const void *a, const void *b)
{
    return ((const struct member *)a)->id - ((const struct member *)b)->id;
}

static struct member *find_member(const struct plumbing *plumbing, pid_t id)
{
    return bsearch(&(struct member){id}, plumbing->members, plumbing->member_count,
                   sizeof(struct member), by_id);
}

/* The mode of a link in /proc tells how its descriptor was opened. */
static void add_ends(struct plumbing *plumbing, struct member *member)
{
    AUTO_STRVEC struct strvec paths = {0};
    file_glob(&paths, "/proc/%d/fd/*", member->id);
    member->first_end = plumbing->end_count;
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        struct stat link;
        struct stat file;
        if (text_equal(basename(path), "2") || stat(path, &file) < 0 || !S_ISFIFO(file.st_mode) ||
            lstat(path, &link) < 0)
            continue;
        plumbing->ends =
            xreallocarray(plumbing->ends, plumbing->end_count + 1, sizeof *plumbing->ends);
        plumbing->ends[plumbing->end_count++] = (struct pipe_end){
            file.st_ino, link.st_mode & S_IWUSR, text_matches(basename(path), "0|1"), member};
        member->end_count++;
    }
}

struct plumbing *plumbing_survey(struct family script)
{
    size_t count = 0;
    AUTO_FREE struct relative *relatives = family_list(script, &count);
    struct plumbing *plumbing = xcalloc(1, sizeof *plumbing);
    *plumbing = (struct plumbing){xcalloc(count, sizeof(struct member)), count};
    for (size_t i = 0; i < count; i++)
        plumbing->members[i] = (struct member){relatives[i].proc_id, relatives[i].parent_proc_id};
    qsort(plumbing->members, count, sizeof(struct member), by_id);
    for (size_t i = 0; i < count; i++)
        add_ends(plumbing, &plumbing->members[i]);
    return plumbing;
}

void plumbing_destroy(struct plumbing *plumbing)
{
    free(plumbing->members);
    free(plumbing->ends);
    free(plumbing);
}

static void pass_over_readers(const struct plumbing *plumbing, uint64_t pipe)
{
    for (size_t i = 0; i < plumbing->end_count; i++)
        if (plumbing->ends[i].pipe == pipe && !plumbing->ends[i].writes)
            plumbing->ends[i].holder->is_passed_over = true;
}

/* An ancestor that feeds the step, as in `a | tee >(step)`, may be waiting for what it reads. That
 * does not hold for the others that it feeds. Returns how many ends it has put in `inputs`. */
static size_t find_inputs(const struct plumbing *plumbing, struct member *feeder,
                          struct pipe_end *inputs)
{
    size_t count = 0;
    feeder->may_feed = false;
    for (size_t i = feeder->first_end; i < feeder->first_end + feeder->end_count; i++) {
        if (plumbing->ends[i].writes)
            pass_over_readers(plumbing, plumbing->ends[i].pipe);
        else
            inputs[count++] = plumbing->ends[i];
    }
    return count;
}

static void follow(const struct plumbing *plumbing, struct pipe_end start, enum reach reach)
{
    AUTO_FREE struct pipe_end *queue = xcalloc(plumbing->end_count + 1, sizeof *queue);
    size_t count = 0;
    queue[count++] = start;
    for (size_t next = 0; next < count; next++) {
        for (size_t i = 0; i < plumbing->end_count; i++) {
            const struct pipe_end *far = &plumbing->ends[i];
            struct member *holder = far->holder;
            if (far->pipe != queue[next].pipe || far->writes == queue[next].writes)
                continue;
            if (holder->may_feed && far->writes && reach == ALL)
                count += find_inputs(plumbing, holder, queue + count);
            if (holder->reach >= reach || holder->is_passed_over ||
                (reach == STREAMS && !far->is_stream))
                continue;
            holder->reach = reach;
            for (size_t j = holder->first_end; j < holder->first_end + holder->end_count; j++)
                if (plumbing->ends[j].pipe != far->pipe &&
                    (reach == ALL || plumbing->ends[j].is_stream))
                    queue[count++] = plumbing->ends[j];
        }
    }
}

/* A program that starts many steps, such as ctest, holds the pipes of all. So a step's own
 * ancestors count only once they have stopped reading from it. */
void plumbing_trace(struct plumbing *plumbing, struct step_pipes running, bool is_stalled)
{
    for (size_t i = 0; i < plumbing->member_count; i++) {
        plumbing->members[i].reach = NOT_REACHED;
        plumbing->members[i].is_passed_over = plumbing->members[i].may_feed = false;
    }
    for (struct member *member = find_member(plumbing, running.process); member && !is_stalled;
         member = find_member(plumbing, member->parent_id))
        member->is_passed_over = member->may_feed = true;
    follow(plumbing, (struct pipe_end){running.output, .writes = true}, is_stalled ? ALL : STREAMS);
    follow(plumbing, (struct pipe_end){running.input, .writes = false}, ALL);
}

bool plumbing_has_found(const struct plumbing *plumbing, struct step_pipes other)
{
    const struct member *member = find_member(plumbing, other.process);
    if (member && member->reach == STREAMS)
        return true;
    while (member && member->reach != ALL)
        member = find_member(plumbing, member->parent_id);
    return member;
}
