/* The variables that tell threading libraries how many threads to run, and where. They are set to
 * agree with a rank's plan, unless the user has set them. */
#include "bind/binding.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/limits.h"
#include "base/text.h"
#include "topo/cpuset.h"

/* With OMP_THREAD_LIMIT, these are what HTCondor's starter sets to the CPUs of the whole slot. */
static const struct {
    const char *name;
    bool follows_openmp; /* where it is not set, its library reads OMP_NUM_THREADS */
} counts[] = {
    {"OMP_NUM_THREADS", false},     {"MKL_NUM_THREADS", true},
    {"OPENBLAS_NUM_THREADS", true}, {"NUMEXPR_NUM_THREADS", true},
    {"CUBACORES", false},           {"GOMAXPROCS", false},
    {"JULIA_NUM_THREADS", false},   {"PYTHON_CPU_COUNT", false},
    {"ROOT_MAX_THREADS", false},    {"TF_LOOP_PARALLEL_ITERATIONS", false},
    {"TF_NUM_THREADS", false},
};

/* The threads that the user's variable asks for, or 0. OpenMP's "4,2" is four teams of two. */
static int users_count(const struct strvec *user_env, const char *name)
{
    const char *value = env_get_nonempty(user_env, name);
    AUTO_STRVEC struct strvec levels = {0};
    strvec_split(&levels, value ? value : "", ", \t");
    int product = levels.count > 0;
    for (size_t i = 0; i < levels.count; i++) {
        int level = 0;
        text_to_int(levels.items[i], 1, MAX_CPUS, &level);
        product = MIN(product * level, MAX_CPUS);
    }
    return product;
}

static void export_count(struct strvec *env, const struct strvec *user_env, const char *name,
                         int count)
{
    if (!env_get_nonempty(user_env, name))
        env_setf(env, name, "%d", count);
}

static void export_places(const struct rank_plan *rank, bool frees_first,
                          const struct strvec *user_env, struct strvec *env)
{
    if (!rank->pinned || env_get_nonempty(user_env, "GOMP_CPU_AFFINITY") ||
        env_get_nonempty(user_env, "KMP_AFFINITY"))
        return;
    AUTO_STRBUF struct strbuf places = {0};
    const int first = hwloc_bitmap_first(rank->cpus);
    strbuf_addf(&places, "{%d", first);
    CPUSET_FOR_EACH (cpu, rank->cpus)
        if (frees_first && cpu != first)
            strbuf_addf(&places, ",%d", cpu);
    CPUSET_FOR_EACH (cpu, rank->cpus)
        if (cpu != first)
            strbuf_addf(&places, "},{%d", cpu);
    strbuf_addc(&places, '}');
    if (!env_get_nonempty(user_env, "OMP_PLACES"))
        env_set(env, "OMP_PLACES", strbuf_text(&places));
    if (!env_get_nonempty(user_env, "OMP_PROC_BIND"))
        env_set(env, "OMP_PROC_BIND", "spread");
}

bool binding_is_users(const struct strvec *user_env)
{
    static const char *const names[] = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
                                        "KMP_AFFINITY"};
    for (size_t i = 0; i < LENGTH(names); i++)
        if (env_get_nonempty(user_env, names[i]))
            return true;
    return false;
}

void binding_export_threads(const struct rank_plan *rank, enum thread_places places,
                            const struct strvec *user_env, struct strvec *env)
{
    const int openmp = users_count(user_env, "OMP_NUM_THREADS");
    int most = rank->threads;
    for (size_t i = 0; i < LENGTH(counts); i++) {
        const bool follows = counts[i].follows_openmp && openmp > 0;
        export_count(env, user_env, counts[i].name,
                     follows ? MIN(openmp, rank->threads) : rank->threads);
        most = MAX(most, users_count(user_env, counts[i].name));
    }
    /* The starter's limit stays, so that a program can ask for its slot's CPUs. But it must not
     * undo a count that the user has set. */
    const int limit = users_count(env, "OMP_THREAD_LIMIT");
    if (limit > 0)
        export_count(env, user_env, "OMP_THREAD_LIMIT", MAX(limit, most));
    if (places != PLACES_NONE || binding_is_users(user_env))
        export_places(rank, places == PLACES_BUT_FIRST && !binding_is_users(user_env), user_env,
                      env);
}

char *binding_note_preset(const struct plan_node *node, const struct strvec *user_env,
                          const struct strvec *env)
{
    const int preset = users_count(env, "OMP_NUM_THREADS");
    if (preset == 0 || preset == node->threads || env_get_nonempty(user_env, "OMP_NUM_THREADS"))
        return NULL;
    return xformat("OMP_NUM_THREADS=%d is taken for HTCondor's own setting, and replaced by the "
                   "ranks' %d; -x OMP_NUM_THREADS=%d keeps it.",
                   preset, node->threads, preset);
}

char *binding_warn_threads(const struct plan_node *node, const struct strvec *user_env)
{
    for (size_t i = 0; i < LENGTH(counts); i++) {
        const int count = users_count(user_env, counts[i].name);
        const long threads = (long)count * node->ranks;
        if (count > node->threads && threads > node->cpus)
            return xformat("%s=%s makes %d rank%s run %ld threads on %d CPU%s; use "
                           "--threads-per-rank %d to give each thread a CPU",
                           counts[i].name, env_get(user_env, counts[i].name), node->ranks,
                           plural(node->ranks), threads, node->cpus, plural(node->cpus),
                           MIN(count, node->cpus));
    }
    return NULL;
}
