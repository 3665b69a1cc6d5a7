/* The reports, of jobs on like hosts with two sockets and a GPU on each. */
#include <jansson.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "report/report.h"
#include "test/support/place_blueprint.h"

struct job {
    struct layout layout;
    struct strvec names;
    struct strbuf out;
};

static int clear(void **state)
{
    static struct job job;
    for (size_t i = 0; i < job.layout.host_count; i++) {
        struct layout_host *host = &job.layout.hosts[i];
        plan_node_release(host->nodes);
        plan_release(&host->plan);
        free(host->nodes);
        free(host->topology);
    }
    free(job.layout.hosts);
    free(job.layout.launch_reason);
    strvec_release(&job.layout.notes);
    strvec_release(&job.names);
    strbuf_release(&job.out);
    job = (struct job){0};
    *state = &job;
    return 0;
}

static void add_host(struct job *job, const struct topology *topology, int ranks, int threads)
{
    const int number = (int)job->layout.host_count++;
    struct plan_node *node = xcalloc(1, sizeof *node);
    *node = (struct plan_node){.number = number,
                               .slot_name = xformat("slot1_1@host%d", number),
                               .cpus = ranks * threads,
                               .ranks = ranks,
                               .threads = threads,
                               .mask = topology_allowed_cpus(topology)};
    blueprint_add_gpu(&node->gpus, 0, 0);
    blueprint_add_gpu(&node->gpus, 1, 0);
    strvec_pushf(&job->names, "host%d", number);
    struct layout_host *host = &job->layout.hosts[number];
    *host = (struct layout_host){job->names.items[number], node, 1, job->layout.rank_count,
                                 .topology = topology_export(topology)};
    struct error error;
    assert_int_equal(plan_host(topology, node, 1, NULL, &host->plan, &error), 0);
    job->layout.rank_count += ranks;
}

/* Each host has just the cores that its ranks need. */
static struct job *start(void **state, int hosts, int ranks, int threads)
{
    clear(state);
    struct job *job = *state;
    struct topology *topology =
        blueprint_load((struct blueprint){.packages = 2, .cores = ranks * threads / 2, .gpus = 1});
    job->layout.hosts = xcalloc((size_t)hosts, sizeof *job->layout.hosts);
    for (int i = 0; i < hosts; i++)
        add_host(job, topology, ranks, threads);
    topology_destroy(topology);
    return job;
}

static int count_of(const struct job *job, const char *part)
{
    int count = 0;
    for (const char *next = job->out.data; (next = strstr(next, part)); next++)
        count++;
    return count;
}

static void the_json_keeps_format_1(void **state)
{
    struct job *job = start(state, 1, 2, 2);
    job->layout.mpi = "Open MPI 5.0.7 (/usr/bin/mpirun)";
    job->layout.launch = "mpirun";
    job->layout.launch_reason = xstrdup("so it is");
    job->layout.files = "live";
    job->layout.files_reason = "all can mount";
    job->layout.hosts->plan.ranks[1].rdma_port = xstrdup("mlx5_0:1");
    job->layout.account = (struct transport_account){(char[]){"eth0"}, (char[]){"through UCX"},
                                                     NULL, (char[]){"a reason"}};
    strvec_push(&job->layout.notes, "a note");
    report_json(&job->layout, &job->out);
    assert_string_equal(
        job->out.data,
        "{\"format\": 1,\n"
        " \"mpi\": \"Open MPI 5.0.7 (/usr/bin/mpirun)\",\n"
        " \"launch\": \"mpirun\",\n"
        " \"launch_reason\": \"so it is\",\n"
        " \"files\": \"live\",\n"
        " \"files_reason\": \"all can mount\",\n"
        " \"transport\": null,\n"
        " \"network\": \"eth0\",\n"
        " \"host_buffers\": \"through UCX\",\n"
        " \"gpu_buffers\": null,\n"
        " \"transport_reason\": \"a reason\",\n"
        " \"ranks\": [\n"
        "  {\"rank\": 0, \"node\": 0, \"host\": \"host0\", \"slot\": \"slot1_1@host0\", "
        "\"local_rank\": 0, \"threads\": 2, \"pinned\": true, \"cpus\": [0, 1], \"numa\": [0], "
        "\"membind\": \"preferred\", \"memory\": [0], \"gpus\": [{\"id\": \"GPU-0.0\", "
        "\"pci\": \"0000:01:00.0\", \"numa\": 0}], \"rdma_port\": null},\n"
        "  {\"rank\": 1, \"node\": 0, \"host\": \"host0\", \"slot\": \"slot1_1@host0\", "
        "\"local_rank\": 1, \"threads\": 2, \"pinned\": true, \"cpus\": [2, 3], \"numa\": [1], "
        "\"membind\": \"preferred\", \"memory\": [1], \"gpus\": [{\"id\": \"GPU-1.0\", "
        "\"pci\": \"0000:21:00.0\", \"numa\": 1}], \"rdma_port\": \"mlx5_0:1\"}],\n"
        " \"notes\": [\n"
        "  \"a note\"]}\n");
}

static void the_table_has_a_row_for_each_rank_and_each_note_once(void **state)
{
    struct job *job = start(state, 2, 2, 2);
    strvec_push(&job->layout.hosts[0].plan.notes, "of both");
    strvec_pushl(&job->layout.hosts[1].plan.notes, "of one", "of both", NULL);
    report_table(&job->layout, &job->out);
    assert_string_equal(job->out.data, "4 ranks in 2 nodes on 2 hosts\n"
                                       "RANK  HOST   NODE  SLOT     CPUS  NUMA  THREADS  GPU\n"
                                       "0     host0  0     slot1_1  0-1   0     2        GPU-0.0\n"
                                       "1     host0  0     slot1_1  2-3   1     2        GPU-1.0\n"
                                       "2     host1  1     slot1_1  0-1   0     2        GPU-0.0\n"
                                       "3     host1  1     slot1_1  2-3   1     2        GPU-1.0\n"
                                       "note: on host0 and 1 other host: of both\n"
                                       "note: on host1: of one\n");
}

static void the_way_of_the_files_is_shown_only_where_there_is_one(void **state)
{
    struct job *job = start(state, 2, 2, 2);
    report_table(&job->layout, &job->out);
    report_json(&job->layout, &job->out);
    assert_null(strstr(job->out.data, "files:"));
    assert_non_null(strstr(job->out.data, " \"files\": null,\n \"files_reason\": null,\n"));
    job->layout.files = "copy";
    job->layout.files_reason = "host\033 cannot mount";
    report_table(&job->layout, &job->out);
    assert_non_null(strstr(job->out.data, "\nfiles: copy, since host\xef\xbf\xbd cannot mount\n"));
}

static void a_thousand_ranks_fit_a_screen_however_they_are_spread(void **state)
{
    static const struct {
        int hosts;
        int rows;
        const char *last_row;
    } shapes[] = {
        {10, 20, "\n950-999  host9  9     slot1_1  50-99  1     1        GPU-1.0\n"},
        {50, 50, "\n980-999  host49  49    slot1_1  0-19  0-1   1        GPU-0.0,GPU-1.0\n"},
        {500, 1, "\n0-999  host0 +499  0-499  slot1_1 +499  0-1   0-1   1        GPU-0.0 +999\n"},
    };
    for (size_t i = 0; i < LENGTH(shapes); i++) {
        struct job *job = start(state, shapes[i].hosts, 1000 / shapes[i].hosts, 1);
        report_table(&job->layout, &job->out);
        assert_int_equal(count_of(job, "\n"), shapes[i].rows + 3);
        assert_int_equal(count_of(job, shapes[i].last_row), 1);
        assert_int_equal(count_of(job, "--json lists every rank"), 1);
    }
}

static void the_rankfile_names_hosts_and_logical_cores(void **state)
{
    struct job *job = start(state, 2, 2, 2);
    report_rankfile(&job->layout, &job->out);
    assert_string_equal(strchr(job->out.data, '\n'),
                        "\nrank 0=host0 slot=0-1\nrank 1=host0 slot=2-3\n"
                        "rank 2=host1 slot=0-1\nrank 3=host1 slot=2-3\n");
}

static void the_picture_shows_every_cpu_and_gpu_of_every_host(void **state)
{
    struct job *job = start(state, 2, 2, 3);
    struct error error;
    assert_int_equal(report_svg(&job->layout, &job->out, &error), 0);
    assert_int_equal(count_of(job, "class=\"package\""), 4);
    assert_int_equal(count_of(job, "class=\"cpu\""), 12);
    assert_int_equal(count_of(job, "class=\"rank\">3<"), 3);
    assert_int_equal(count_of(job, ">GPU-1.0: rank 3<"), 1);

    job->layout.hosts[1].topology[1] = '\0';
    assert_int_equal(report_svg(&job->layout, &job->out, &error), -1);
    assert_non_null(strstr(error.text, "cannot draw host1"));
}

static void names_stay_text_in_every_report(void **state)
{
    struct job *job = start(state, 1, 2, 1);
    job->layout.hosts->name = "<a href='x'>&\"\\\033[2J\n\xff\xed\xa0\x80\u00e9\xe2\x82";
    report_json(&job->layout, &job->out);
    json_t *json = json_loads(job->out.data, 0, NULL);
    const char *host = NULL;
    assert_int_equal(json_unpack(json, "{s[{ss}]}", "ranks", "host", &host), 0);
    assert_string_equal(host,
                        "<a href='x'>&\"\\\033[2J\n\ufffd\ufffd\ufffd\ufffd\u00e9\ufffd\ufffd");
    json_decref(json);

    struct error error;
    strbuf_release(&job->out);
    assert_int_equal(report_svg(&job->layout, &job->out, &error), 0);
    assert_int_equal(count_of(job, ">&#60;a href=&#39;x&#39;&#62;&#38;&#34;\\\ufffd[2J\ufffd"), 1);
    report_table(&job->layout, &job->out);
    report_rankfile(&job->layout, &job->out);
    assert_null(strpbrk(job->out.data, "\033\xff"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_json_keeps_format_1),
        cmocka_unit_test(the_table_has_a_row_for_each_rank_and_each_note_once),
        cmocka_unit_test(the_way_of_the_files_is_shown_only_where_there_is_one),
        cmocka_unit_test(a_thousand_ranks_fit_a_screen_however_they_are_spread),
        cmocka_unit_test(the_rankfile_names_hosts_and_logical_cores),
        cmocka_unit_test(the_picture_shows_every_cpu_and_gpu_of_every_host),
        cmocka_unit_test(names_stay_text_in_every_report),
    };
    return cmocka_run_group_tests(tests, NULL, clear);
}
