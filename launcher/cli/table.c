/* Every option, with its kind, its field and its scope. */
#include "cli/table.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/text.h"
#include "cli/host_list.h"
#include "cli/options.h"
#include "cli/pattern.h"
#include "net/network.h"
#include "topo/cpuset.h"

enum { MAX_SECONDS = 1000000, MAX_PEER_SECONDS = 86400 };

#define AT(field) .offset = offsetof(struct options, field)
#define FLAG(field) .kind = OPTION_FLAG, AT(field)
#define NUMBER(field, low, high) .kind = OPTION_NUMBER, AT(field), .min = (low), .max = (high)
#define COUNT(field, high) NUMBER(request.field, 1, high), .scope = SCOPE_COUNT
#define CHOICE(field, first) .kind = OPTION_CHOICE, AT(field), .min = (first)
#define TEXT(field) .kind = OPTION_TEXT, AT(field)
#define MAPPED(field) NUMBER(demand.field, 1, MAX_HOST_RANKS), .scope = SCOPE_COUNT
#define DURATION "a time such as 90s, 30m, 2h, 1:30:00 or 2-00:00:00"
#define LIST(field) .kind = OPTION_LIST, AT(field)

static bool is_anything(const char *text)
{
    (void)text;
    return true;
}

static bool begins_with_name(const char *text)
{
    return text_matches(text, "[!=]*");
}

static bool is_one_pair(const char *text)
{
    return text_matches(text, "[!=]*=?*") && !text_matches(text, "*=*=*");
}

static bool is_list_of_numbers(const char *text)
{
    AUTO_CPUSET hwloc_bitmap_t numbers = cpuset_parse(text);
    return numbers && !hwloc_bitmap_iszero(numbers);
}

static bool is_job_id(const char *text)
{
    return text[strspn(text, "0123456789.")] == '\0' && !text_matches(text, "*.*.*|.*|*.") && *text;
}

const struct option_spec option_table[] = {
    {"n", "N", "ranks in all (default: one for each CPU)", COUNT(ranks, MAX_RANKS), .alias = "np"},
    {"ranks-per-node", "N", "ranks in each slot", COUNT(ranks_per_node, MAX_HOST_RANKS)},
    {"ranks-per-gpu", "N", "ranks for each GPU", COUNT(ranks_per_gpu, MAX_HOST_RANKS)},
    {"threads-per-rank", "N", "CPUs and threads of a rank",
     NUMBER(request.threads_per_rank, 1, MAX_CPUS)},
    {"bind", "auto|cores|none", "cores: never share a physical core",
     CHOICE(request.bind, BIND_AUTO)},
    {"gpu-visibility", "own|all", "all: a rank sees all GPUs of its slot",
     CHOICE(gpu_visibility, VISIBILITY_OWN)},
    {"mpi", "auto|openmpi|mpich|none", "none: start ranks as torchrun does",
     CHOICE(mpi, MPI_KIND_AUTO),
     .advice = "auto|openmpi|mpich|none, or leave it out, as PMI and PMIx need no option"},
    {"setup", "FILE", "source FILE on every node first", TEXT(setup), .scope = SCOPE_JOB},
    {"script", "FILE", "run a batch script; htmpirun in it is a step", TEXT(script),
     .scope = SCOPE_JOB},
    {"report", NULL, "show where each rank runs", FLAG(report)},
    {"dry-run", NULL, "show the plan and launch nothing", FLAG(dry_run)},
    {"check", NULL, "test the allocation instead of a program", FLAG(check)},
    {"usage", NULL, "show what the ranks used, with advice", FLAG(usage)},
    {"job", "ID", "with --status, --stacks, --follow or a program", TEXT(job), .scope = SCOPE_CALL,
     .accepts = is_job_id, .advice = "the id that condor_q shows, such as 123 or 123.0"},

    {"status", NULL, NULL, FLAG(status), .scope = SCOPE_CALL},
    {"stacks", NULL, NULL, FLAG(stacks), .scope = SCOPE_CALL},
    {"follow", NULL, NULL, FLAG(follow), .scope = SCOPE_CALL},
    {"usage-json", "FILE", NULL, TEXT(usage_json)},
    {"usage-svg", "FILE", NULL, TEXT(usage_svg)},
    {"hang-timeout", "DURATION", NULL, .kind = OPTION_DURATION, AT(hang_timeout),
     .advice = DURATION},
    {"ranks-per-host", "N", NULL, COUNT(ranks_per_host, MAX_HOST_RANKS)},
    {"exact", NULL, NULL, FLAG(exact)},
    {"overlap", NULL, NULL, FLAG(overlap)},
    {"nodes", "LIST", NULL, TEXT(nodes), .accepts = is_list_of_numbers,
     .advice = "the nodes' numbers, such as 0,2-3"},
    {"hostfile", "FILE", NULL, TEXT(hostfile)},
    {"spawn", "auto|yes|no", NULL, CHOICE(spawn, SPAWN_AUTO)},
    {"time", "DURATION", NULL, .kind = OPTION_DURATION, AT(time), .advice = DURATION},
    {"time-signal", "SIGNAL@DURATION", NULL, .kind = OPTION_TIME_SIGNAL, AT(time_signal),
     .advice = "a signal that can be caught and a time, such as USR1@5m"},
    {"membind", "preferred|strict|fast|none", NULL, CHOICE(request.membind, MEMBIND_PREFERRED)},
    {"gpu-ids", "uuid|index", NULL, CHOICE(gpu_ids, GPU_IDS_UUID)},
    {"gpudirect", "auto|require|off", NULL, CHOICE(gpudirect, GPUDIRECT_AUTO)},
    {"resource", "TAG=VARIABLE", NULL, LIST(resources), .accepts = is_one_pair},
    {"mpi-prefix", "DIR", NULL, TEXT(mpi_prefix)},
    {"launch", "auto|mpirun|direct", NULL, CHOICE(launch, LAUNCH_AUTO)},
    {"pmi-fd", NULL, NULL, FLAG(pmi_fd)},
    {"mca", "KEY VALUE", NULL, .kind = OPTION_PAIR, AT(mca), .accepts = begins_with_name},
    {"x", "NAME[=VALUE]", NULL, LIST(exports), .accepts = begins_with_name},
    {"mpirun-arg", "ARG", NULL, LIST(mpirun_arguments), .accepts = is_anything},
    {"wdir", "DIR", NULL, TEXT(wdir)},
    {"files", "auto|live|copy|end|off", NULL, CHOICE(files, FILES_AUTO), .scope = SCOPE_JOB},
    {"container", "auto|yes|no", NULL, CHOICE(container, CONTAINER_AUTO)},
    {"label", NULL, NULL, FLAG(label)},
    {"rank-output", "PATTERN", NULL, TEXT(rank_output), .accepts = pattern_is_valid,
     .advice = "a file's name, with %r for the rank, %n the node, %h the host, %s the step, and %% "
               "for %"},
    {"no-pty", NULL, NULL, FLAG(no_pty)},
    {"keep-going", NULL, NULL, FLAG(keep_going)},
    {"network", "CIDR|INTERFACE", NULL, TEXT(network), .scope = SCOPE_JOB,
     .accepts = network_list_is_valid,
     .advice = "an interface's name, or a subnet such as 10.1.0.0/16"},
    {"port-range", "A-B", NULL, .kind = OPTION_PORTS, AT(ports)},
    {"gang", NULL, NULL, FLAG(gang), .scope = SCOPE_JOB},
    {"contact-file", "FILE", NULL, TEXT(contact_file), .scope = SCOPE_JOB},
    {"rsh", "COMMAND", NULL, TEXT(rsh), .scope = SCOPE_JOB},
    {"start-timeout", "S", NULL, NUMBER(start_timeout, 1, MAX_SECONDS)},
    {"peer-timeout", "S", NULL, NUMBER(peer_timeout, 1, MAX_PEER_SECONDS), .scope = SCOPE_JOB},
    {"grace", "S", NULL, NUMBER(grace, 0, MAX_SECONDS)},
    {"json", NULL, NULL, FLAG(json)},
    {"svg", "FILE", NULL, TEXT(svg)},
    {"rankfile-out", "FILE", NULL, TEXT(rankfile_out)},
    {"topology", "XML", NULL, TEXT(topology), .scope = SCOPE_JOB},
    {"cpus", "N", NULL, NUMBER(cpus, 1, MAX_CPUS)},
    {"cpu-list", "LIST", NULL, TEXT(cpu_list)},
    {"gpus", "ID,...", NULL, TEXT(gpus), .accepts = is_anything},
    {"help", NULL, NULL, FLAG(help), .alias = "h", .scope = SCOPE_CALL},
    {"version", NULL, NULL, FLAG(version), .scope = SCOPE_CALL},

    {"mapping", "slot|host", CHOICE(demand.mapping, MAPPING_SLOT), .is_internal = true},
    {"numbering", "host|turn", CHOICE(demand.numbering, NUMBERING_BY_HOST), .is_internal = true},
    {"manner", "own|openmpi|hydra", CHOICE(demand.manner, MANNER_OWN), .is_internal = true},
    {"wraps", FLAG(demand.wraps), .is_internal = true},
    {"shares-nodes", FLAG(demand.shares_nodes), .is_internal = true},
    {"lists-hosts", FLAG(demand.lists_hosts), .is_internal = true},
    {"approximate", FLAG(is_approximate), .is_internal = true},
    {"remote-shell", FLAG(is_remote_shell), .is_internal = true},
    {"host-name", TEXT(host_name), .is_internal = true},
    {"ranks-per-machine", MAPPED(ranks_per_machine), .is_internal = true},
    {"ranks-per-package", MAPPED(ranks_per_package), .is_internal = true},
    {"ranks-per-numa", MAPPED(ranks_per_numa), .is_internal = true},
    {"ranks-per-cpu", MAPPED(ranks_per_cpu), .is_internal = true},
    {"bind-level", "cpu|cache|numa|package", CHOICE(bind_level, LEVEL_CPU), .is_internal = true},
    {"use-hwthreads", FLAG(use_hwthreads), .is_internal = true},
    {"no-sharing", FLAG(demand.forbids_sharing), .is_internal = true},
    {"visitor", FLAG(is_visitor), .is_internal = true},
    {"kept-colon", FLAG(has_kept_colon), .is_internal = true},
    {"tags", FLAG(tag_output), .is_internal = true},
    {"host-list", TEXT(hosts), .accepts = host_list_is_valid,
     .advice = "names with commas, each of which may end in :SLOTS", .is_internal = true},
    {"may-spawn", FLAG(may_spawn), .is_internal = true},
    {"has-openmp", FLAG(has_openmp), .is_internal = true},
    {0},
};

bool option_is_public(const struct option_spec *spec)
{
    return spec->name && !spec->is_internal;
}

const struct option_spec *option_find(const char *text)
{
    AUTO_FREE char *name = xstrndup(text, strcspn(text, "="));
    for (const struct option_spec *spec = option_table; spec->name; spec++)
        if (text_equal(spec->name, name) || text_equal(spec->alias, name))
            return spec;
    return NULL;
}

char *option_flag(const struct option_spec *spec)
{
    return xformat("%s%s", spec->name[1] ? "--" : "-", spec->name);
}

char *option_variable(const struct option_spec *spec)
{
    return option_variable_for(spec->name);
}

char *option_variable_for(const char *name)
{
    char *variable = xformat("HTMPI_%s", name);
    for (char *letter = variable; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : toupper((unsigned char)*letter));
    return variable;
}
