/* Ties PROTOCOL_VERSION to the format: samples of all that launchers exchange must have the digest
 * that is recorded here. Every field of a sample has a value of its own, so that two cannot change
 * places unnoticed. A new field needs one too. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/limits.h"
#include "files/copy/keepers.h"
#include "files/copy/orders.h"
#include "files/copy/transfer.h"
#include "files/live/mount.h"
#include "files/live/protocol.h"
#include "files/messages.h"
#include "join/rsh_bootstrap.h"
#include "join/spool.h"
#include "launch/direct/edge.h"
#include "launch/direct/world.h"
#include "launch/mpirun/mpirun.h"
#include "launch/mpirun/roster.h"
#include "launch/plain.h"
#include "launch/pmix/order.h"
#include "net/dial.h"
#include "net/listener.h"
#include "proto/script_facts.h"
#include "test/support/assert_text.h"
#include "test/support/scripted_chirp.h"
#include "topo/cpuset.h"
#include "watch/messages.h"

static const struct {
    int version;
    const char *digest;
} RECORDED = {14, "6716b4015862845773812da21887abe4"};

/* Both last until the end of the block. */
#define TEXT(literal) ((char[]){literal})
#define WORDS(literal) ((struct strvec){(char *[]){TEXT(literal), TEXT("and " literal), NULL}, 2})
#define ORDER ((struct rank_order){(int[]){0, 2, 4, 1, 3}, (int[]){0, 3, 1, 4, 2}, 5})
#define PROGRAMS                                                                                   \
    ((struct programs){&(struct program){WORDS("argv"), 141, WORDS("exports"), TEXT("wdir")}, 1})

/* Flags have only two values, so there are several rounds of samples. In each, flag number N has
 * one bit of N. */
enum { ROUNDS = 3 };

struct samples {
    int round;
    struct wire bytes;
};

static bool flag(const struct samples *samples, int number)
{
    return number >> samples->round & 1;
}

static void add_same(struct samples *samples, const char *name, struct wire *written,
                     const struct wire *reader, const struct wire *again)
{
    if (!wire_done(reader) || again->written.length != written->written.length ||
        memcmp(again->written.data, written->written.data, written->written.length) != 0)
        fail_msg("a struct %s does not read back as it was written", name);
    wire_strbuf(&samples->bytes, &written->written);
}

#define KEEP(value) (void)(value)
#define FREE_ADDRESS(value) free((value)->address)
#define FREE_PATH(value) free((value)->path)
#define FREE_REASON(value) free((value)->reason)

/* Adds a struct, having checked that what is read from its bytes gives the same bytes again. */
#define ADD(samples, type, value, release)                                                         \
    do {                                                                                           \
        AUTO_WIRE struct wire written_ = {0};                                                      \
        AUTO_WIRE struct wire again_ = {0};                                                        \
        struct type copy_ = {0};                                                                   \
        type##_wire(&written_, value);                                                             \
        struct wire reader_ = wire_reader(written_.written.data, written_.written.length);         \
        type##_wire(&reader_, &copy_);                                                             \
        type##_wire(&again_, &copy_);                                                              \
        release(&copy_);                                                                           \
        add_same(samples, #type, &written_, &reader_, &again_);                                    \
    } while (0)

static void add_numbers(struct samples *samples)
{
    /* clang-format off */
    int numbers[] = {
        MSG_REPLY, MSG_JOIN, MSG_SETUP_DONE, MSG_FATAL, MSG_SIGNALLED, MSG_PING, MSG_BYE, MSG_STEP,
        MSG_PLACE, MSG_ASSIGN, MSG_CREDIT, MSG_SIGNAL, MSG_END, MSG_STARTED, MSG_OUTPUT, MSG_FAILED,
        MSG_DONE, MSG_RUN_STEP, MSG_STREAMS, MSG_CAPACITY, MSG_INPUT, MSG_OF_LAUNCH_METHOD,
        MSG_ATTENDANCE, ATTENDANCE_JOINED, ATTENDANCE_ABSENT, ATTENDANCE_LOADED, MSG_ROLL_CALL,
        INPUT_NONE, INPUT_OWN, INPUT_PASSED, INPUT_RELAYED,
        MSG_START_MPIRUN, MSG_START_DAEMON, MSG_ALL_STARTED, MSG_MPIRUN_GONE, MSG_RELEASE,
        MSG_FIRST_SUCCESS, MSG_MPIRUN_ENDED, MSG_AGENT, MSG_START_RANK, MSG_PROXY_EXITS,
        MSG_DIRECT_START, MSG_CALL_PARENT, MSG_LISTENING,
        MSG_SERVER_HELLO, MSG_SERVER_READY, MSG_SERVER_FAILED, MSG_RANK_NEWS, MSG_PIECE, AT_HEAD,
        AT_HELPER, PIECE_HELLO, PIECE_MORE, PIECE_LAST, PIECE_ACK, PACKET_GATHER, PACKET_RELEASE,
        PACKET_MAP, PACKET_WORLD, PACKET_FORGET, PACKET_FETCH, PACKET_SPAWN, PACKET_PUBLISH,
        PACKET_LOOKUP, PACKET_UNPUBLISH, PACKET_ANSWER, NAME_UNIQUE, NAME_REPLACES, NAME_READ_ONCE,
        NAME_AWAITED_FOR_EVER, ANSWER_MISSING, ANSWER_TAKEN, MSG_SPAWNED_END, MSG_SERVER_SPAWNS,
        RANK_INITIALIZES, RANK_WAITS, RANK_FINALIZES, RANK_ABORTS,
        RANK_SPEAKS_OTHERWISE, MPI_PROTOCOL_PMI, MPI_PROTOCOL_PMIX,
        METHOD_PLAIN, METHOD_MPIRUN, METHOD_DIRECT, MPI_KIND_UNKNOWN,
        MSG_FILES_SURVEY, MSG_FILES_KEEP, MSG_FILES_MOUNT, MSG_FILES_ENTER, MSG_FILES_LEAVE,
        MSG_FILES_KEEPER_CALLS, MSG_FILES_RELAY_CALLS, THE_HEAD,
        MSG_VISIT_STEP, MSG_VISIT, MSG_PRINT, MSG_FOLLOW, VISIT_STATUS, VISIT_STATUS_AS_JSON,
        VISIT_STACKS, VISIT_FOLLOW, STACKS_NONE, STACKS_IN_HASTE, STACKS_AT_LEISURE, MSG_ASK_USAGE,
        MSG_ASK_STACKS, MSG_ASK_WAIT, MSG_LAST_USAGE, MSG_LAST_STACKS, SPAWNED_RANKS, RANK_ENDED,
        RANK_SLEEPS, RANK_RUNS,
        ORDER_START, ORDER_SCAN, ORDER_SCAN_ALL, ORDER_GIVE, ORDER_OFFER, ORDER_TAKE_ALL, ORDER_TAKE,
        ORDER_TAKE_LAST, VERSION_STALE, VERSION_REFUSED, CHANGED_CONTENT, CHANGED_MODE, CHANGED_OTHER,
        WANT_CONTENT, WANT_COMPARISON, ARRIVAL_MISSED, ARRIVAL_SAME, ARRIVAL_WHOLE, ARRIVAL_PIECE,
        ENTRY_ABSENT, ENTRY_FOLDER, ENTRY_FILE, ENTRY_LINK, MOUNT_IN_NAMESPACE, MOUNT_BY_FUSERMOUNT,
        OP_PING, OP_LOOKUP_AND_DIGEST, OP_DIGEST, OP_PATCH, OP_UNLOCK_ALL, QUICK_DIGEST_BYTES,
        sizeof(struct lookup_out),
        WHOLE_JOB, OUTPUT_OF_RUNTIME, OUTPUT_OF_LAUNCHER,
        CAUSE_NONE, CAUSE_LOST_PEER, CAUSE_RUNTIME, CAUSE_DAEMON_EXIT, CAUSE_RANK_EXIT,
        CAUSE_CERTAIN,
        MPI_KIND_AUTO, MPI_KIND_OPENMPI, MPI_KIND_MPICH, MPI_KIND_NONE,
        BIND_AUTO, BIND_CORES, BIND_NONE,
        MEMBIND_PREFERRED, MEMBIND_STRICT, MEMBIND_FAST, MEMBIND_NONE,
        GPU_NVIDIA, GPU_AMD, GPU_OPENCL,
        FABRIC_RDMA, FABRIC_PSM, FABRIC_OFI, FABRIC_GPU_DRIVER, FABRIC_PEER_MEMORY,
        FABRIC_MPI_GPU, FABRIC_UCX, FABRIC_UCX_GPU, FABRIC_UCX_GRACE,
    };
    /* clang-format on */
    for (size_t i = 0; i < LENGTH(numbers); i++)
        wire_int(&samples->bytes, &numbers[i]);
}

static struct rlimits sample_limits(int first)
{
    struct rlimits limits = {.umask = first, .nice = -first};
    for (rlim_t i = 0, base = (rlim_t)first * 100; i < RLIM_NLIMITS; i++)
        limits.resources[i] = (struct rlimit){base + 2 * i, base + 2 * i + 1};
    return limits;
}

#define INVITATION                                                                                 \
    ((struct invitation){.secret = {{1, 2, 3}},                                                    \
                         .socket = TEXT("socket"),                                                 \
                         .addresses = WORDS("addresses"),                                          \
                         .port = 4})

static void add_job_messages(struct samples *samples)
{
    struct signal_notice notice = {
        .signal = 5, flag(samples, 1), flag(samples, 2), STACKS_AT_LEISURE};
    struct identity identity = {.number = 6,
                                .directory_id = TEXT("directory_id"),
                                .host_id = TEXT("host_id"),
                                .host_name = TEXT("host_name"),
                                .user = TEXT("user"),
                                .directory = TEXT("directory"),
                                .socket = TEXT("socket"),
                                .address = flag(samples, 1) ? TEXT("address") : NULL,
                                .addresses = WORDS("addresses"),
                                .uid = 7,
                                .proc = 112,
                                .cpus = 160,
                                .memory_mb = 161,
                                .pid_namespace = TEXT("pid_namespace"),
                                .dev_shm = TEXT("dev_shm"),

                                .shared_folders = WORDS("shared_folders")};
    ADD(samples, invitation, &INVITATION, invitation_release);
    ADD(samples, farewell, (&(struct farewell){180, ENDING_INCOMPLETE}), KEEP);
    ADD(samples, signal_notice, &notice, KEEP);
    ADD(samples, identity, &identity, identity_release);
}

static void add_step_messages(struct samples *samples)
{
    struct step_order order = {.from_script = flag(samples, 1),
                               .options = WORDS("options"),
                               .programs = PROGRAMS,
                               .env_changes = WORDS("env_changes"),
                               .directory = TEXT("directory"),
                               .origin = TEXT("origin"),
                               .script_limits = sample_limits(8),
                               .limits = sample_limits(9),
                               .output = 0x0102030405060708,
                               .errors = 14};
    struct failure failure = {.cause = CAUSE_DAEMON_EXIT,
                              .node = 11,
                              .rank = 12,
                              .tolerated = flag(samples, 1),
                              .error = {13, "text"}};
    ADD(samples, step_order, &order, step_order_release);
    ADD(samples, failure, &failure, KEEP);
}

static hwloc_bitmap_t sample_set(unsigned first)
{
    hwloc_bitmap_t set = cpuset_create();
    hwloc_bitmap_set_range(set, first, (int)first + 2);
    hwloc_bitmap_set(set, first + 100);
    return set;
}

static void add_shares(struct samples *samples)
{
    AUTO_CPUSET hwloc_bitmap_t gpus = sample_set(144);
    struct share share = {145, gpus, flag(samples, 1), 146,
                          147, 156,  flag(samples, 2), flag(samples, 3)};
    struct capacity capacity = {148, 149, 150, 151, flag(samples, 1)};
    struct script_facts facts = {MPI_KIND_MPICH,  TEXT("prefix"),   TEXT("knob"),
                                 TEXT("path"),    WORDS("exports"), 10,
                                 flag(samples, 1)};
    ADD(samples, share, &share, share_release);
    ADD(samples, capacity, &capacity, KEEP);
    ADD(samples, script_facts, &facts, script_facts_release);
}

static void add_resources(struct samples *samples)
{
    struct gpu gpu = {.id = TEXT("id"),
                      .pci = TEXT("pci"),
                      .uuid = TEXT("uuid"),
                      .vendor = GPU_OPENCL,
                      .ordinal = TEXT("ordinal")};
    struct resources resources = {
        .request = {.ranks = 14,
                    .ranks_per_node = 15,
                    .ranks_per_host = 16,
                    .ranks_per_gpu = 17,
                    .threads_per_rank = 18,
                    .bind = BIND_CORES,
                    .membind = MEMBIND_FAST},
        .grant = {.number = 19,
                  .slot_name = TEXT("slot_name"),
                  .cpus = 20,
                  .ranks = 21,
                  .threads = 22,
                  .bind = BIND_NONE,
                  .membind = MEMBIND_NONE,
                  .mask = sample_set(23),
                  .gpus = {&gpu, 1},
                  .gpus_by_local_rank = flag(samples, 1),
                  .gpu_limit = 146},
        .gpu_count = 167,
        .install = {.kind = MPI_KIND_MPICH,
                    .major = 24,
                    .description = TEXT("description"),
                    .mpirun = TEXT("mpirun"),
                    .daemon = TEXT("daemon"),
                    .mpicc = TEXT("mpicc"),
                    .bindir = TEXT("bindir"),
                    .libdir = TEXT("libdir"),
                    .prefix = TEXT("prefix"),
                    .env = WORDS("env")},
        .fabric = {.features = 25,
                   .lockable_bytes = 111,
                   .addresses = WORDS("addresses"),
                   .bridges = WORDS("bridges"),
                   .rdma_ports = WORDS("rdma_ports"),
                   .site_mca = WORDS("site_mca"),
                   .gpu_readers = WORDS("gpu_readers"),
                   .ucx_gpu_error = TEXT("ucx_gpu_error"),
                   .user_mca = WORDS("user_mca")},
        .options = WORDS("options"),
        .output = {.prefix = {NULL, TEXT("prefix 1"), TEXT("prefix 2")},
                   .file = {NULL, TEXT("file 1"), TEXT("file 2")},
                   .copy = flag(samples, 2),
                   .merge = flag(samples, 3)},
        .protocols = MPI_PROTOCOL_PMIX,
        .all_gpus = {&gpu, 1},
        .need = NEEDS_MPIRUN,
        .need_reason = TEXT("need_reason"),
        .may_load_any_mpi = flag(samples, 5),
        .spawning = SPAWNING_LIKELY,
        .in_container = flag(samples, 4),
        .reachable_folders = 26,
        .notes = WORDS("notes"),
    };
    struct host_order order = {&resources.grant, 1, .wants_topology = flag(samples, 2)};
    ADD(samples, resources, &resources, resources_release);
    ADD(samples, host_order, &order, host_order_release);
    hwloc_bitmap_free(resources.grant.mask);
}

static void add_plans(struct samples *samples)
{
    struct rank_plan rank = {.node = 27,
                             .local_rank = 28,
                             .threads = 29,
                             .pinned = flag(samples, 1),
                             .cpus = sample_set(30),
                             .numa = sample_set(31),
                             .membind = MEMBIND_FAST,
                             .memory = sample_set(32),
                             .gpus = (int[]){33, 34},
                             .gpu_numa = (int[]){35, 36},
                             .gpu_count = 2,
                             .logical_cores = TEXT("logical_cores"),
                             .rdma_port = TEXT("rdma_port")};
    const struct plan plan = {&rank, 1, .shares_cpus = flag(samples, 2), .notes = WORDS("notes")};
    struct host_plan host = {plan, .topology = TEXT("topology"), .hides_cpus = flag(samples, 3)};
    struct assignment assignment = {.method = METHOD_DIRECT,
                                    .has_devices = flag(samples, 2),
                                    .job_size = 37,
                                    .first_position = 38,
                                    .order = ORDER,
                                    .threads = 39,
                                    .input = INPUT_RELAYED,
                                    .programs = PROGRAMS,
                                    .keeps_going = flag(samples, 3),
                                    .plan = plan,
                                    .transport = WORDS("transport"),
                                    .exports = WORDS("exports"),
                                    .sharing = {.folder = TEXT("folder"),
                                                .has_containers = flag(samples, 4),
                                                .one_dev_shm = flag(samples, 5),
                                                .one_user = flag(samples, 6),
                                                .one_pid_namespace = flag(samples, 7)},
                                    .addresses = WORDS("addresses"),
                                    .master_address = TEXT("master_address"),
                                    .launch = {TEXT("la\0unch"), 7}};
    ADD(samples, host_plan, &host, host_plan_release);
    ADD(samples, assignment, &assignment, assignment_release);
    hwloc_bitmap_free(rank.cpus);
    hwloc_bitmap_free(rank.numa);
    hwloc_bitmap_free(rank.memory);
}

/* A dry run of the plain method chooses no port, and the second of two nodes has the number 1. */
static void add_launch_messages(struct samples *samples)
{
    struct mpi_map map = {.share_sizes = (int[]){40, 41},
                          .share_count = 2,
                          .rank_count = 42,
                          .order = ORDER,
                          .program_sizes = (int[]){142, 143},
                          .program_count = 2,
                          .cores = WORDS("cores"),
                          .cpus = WORDS("cpus")};
    struct route route = {43, 44, TEXT("socket")};
    struct roster roster = {MPI_KIND_MPICH, &route, 1, ORDER};
    ADD(samples, mpi_map, &map, mpi_map_release);
    ADD(samples, roster, &roster, roster_release);

    const struct launch_node nodes[] = {{.rank_count = 1}, {.rank_count = 1}};
    const struct launch_step step = {&(struct options){.dry_run = true}, .nodes = nodes,
                                     .node_count = LENGTH(nodes)};
    void *plain = plain_on_head.create(&step, &(struct error){0});
    for (size_t i = 0; i < LENGTH(nodes); i++)
        plain_on_head.assign(plain, i, &samples->bytes);
    plain_on_head.destroy(plain);
}

static void add_direct_messages(struct samples *samples)
{
    struct branch branch = {120, {121, 122}, TEXT("socket"), 123, {160, 161}};
    struct pmix_order order = {{MPI_PROTOCOL_ALL,
                                TEXT("name"),
                                TEXT("key"),
                                TEXT("mapping"),
                                124,
                                {125, 126},
                                {127, 128},
                                129,
                                130,
                                {162, 163},
                                164,
                                &branch,
                                1,
                                WORDS("cpus")},
                               131,
                               ORDER,
                               PROGRAMS,
                               flag(samples, 1),
                               TEXT("host_name"),
                               TEXT("own_folder"),
                               TEXT("shared_folder"),
                               TEXT("topology"),
                               WORDS("localities"),
                               WORDS("libraries")};
    struct host_map map = {&(struct map_host){TEXT("name"), {132, 133}, {165, 166}}, 1};
    struct rank_news news = {134, RANK_ABORTS, 135, 167};
    AUTO_CPUSET hwloc_bitmap_t gpus = sample_set(152);
    struct world world = {.programs = PROGRAMS,
                          .hosts = {(char *[]){TEXT("hosts"), NULL}, 1},
                          .names_host_file = flag(samples, 1),
                          .protocol = MPI_PROTOCOL_PMIX,
                          .uses_mpi = flag(samples, 2),
                          .pairs = WORDS("pairs"),
                          .number = 168,
                          .generation = 170,
                          .origin = TEXT("origin"),
                          .mapping = TEXT("mapping"),
                          .shares_cpus = flag(samples, 3),
                          .counts = (int[]){169},
                          .rooms = &(struct share){153, gpus, .ranks = 154},
                          .node_count = 1};
    struct piece piece = {136, 137, PIECE_LAST};
    struct packet packet = {PACKET_FETCH, MPI_PROTOCOL_PMIX, TEXT("ranks"), TEXT("name"), 138, 139,
                            140,          {TEXT("data"), 4}};
    ADD(samples, pmix_order, &order, pmix_order_release);
    ADD(samples, host_map, &map, host_map_release);
    ADD(samples, world, &world, world_release);
    ADD(samples, rank_news, &news, KEEP);
    ADD(samples, piece, &piece, KEEP);
    ADD(samples, packet, &packet, packet_release);
}

static void add_moves(struct samples *samples)
{
    struct outputs outputs = {flag(samples, 1), WORDS("names"),  WORDS("checkpoint_names"),
                              WORDS("inputs"),  WORDS("remaps"), TEXT("destination"),
                              WORDS("streams")};
    struct entry entry = {TEXT("path"),
                          ENTRY_LINK,
                          101,
                          102,
                          103,
                          TEXT("target"),
                          flag(samples, 1),
                          104,
                          flag(samples, 2),
                          105,
                          106,
                          107,
                          flag(samples, 3),
                          flag(samples, 4),
                          108,
                          109,
                          110};
    struct manifest manifest = {&entry, 1};
    struct spoke_role role = {flag(samples, 1), flag(samples, 2), flag(samples, 3),
                              flag(samples, 4), flag(samples, 5), flag(samples, 6)};
    struct survey_order order = {TEXT("mark"), TEXT("leader_path"), TEXT("leader_id"), outputs};
    struct survey survey = {111,
                            flag(samples, 1),
                            flag(samples, 2),
                            flag(samples, 3),
                            TEXT("own_files"),
                            WORDS("islands"),
                            WORDS("own_outputs")};
    struct call_order call = {TEXT("address"), 112};
    struct mount_order mount = {
        TEXT("path"), {MOUNT_BY_FUSERMOUNT, MOUNT_IN_NAMESPACE}, 113, flag(samples, 1)};
    struct mount_result result = {MOUNT_BY_FUSERMOUNT, 114, TEXT("reason")};
    ADD(samples, manifest, &manifest, manifest_release);
    ADD(samples, spoke_role, &role, KEEP);
    ADD(samples, survey_order, &order, survey_order_release);
    ADD(samples, survey, &survey, survey_release);
    ADD(samples, call_order, &call, FREE_ADDRESS);
    ADD(samples, mount_order, &mount, FREE_PATH);
    ADD(samples, mount_result, &result, FREE_REASON);
}

static void read_whole(int fd, struct strbuf *contents)
{
    AUTO_FREE char *path = xformat("/proc/self/fd/%d", fd);
    assert_int_equal(file_read(path, MAX_FILE_BYTES, contents, &(struct error){0}), 0);
}

static void write_bootstrap(struct strbuf *bytes)
{
    const struct options options = {.programs = PROGRAMS, .words = WORDS("options")};
    const struct local head = {&options, .identity.directory = TEXT("head_directory"),
                               .env = WORDS("env")};
    const struct bootstrap_node node = {45, TEXT("directory"), .batch_slots = 145};
    AUTO_CLOSE int fd = bootstrap_write(&head, &INVITATION, &node, &(struct error){0});
    read_whole(fd, bytes);
}

static void add_files(struct samples *samples)
{
    struct callback_file file = {.secret = {{46, 47}},
                                 .socket = TEXT("socket"),
                                 .step = 48,
                                 .directory = TEXT("directory"),
                                 .env = WORDS("env"),
                                 .limits = sample_limits(10),
                                 .launch = {TEXT("launch"), 6}};
    AUTO_CLOSE int fd = memfd_create("callback", MFD_CLOEXEC);
    AUTO_FREE char *path = xformat("/proc/self/fd/%d", fd);
    assert_int_equal(callback_file_write(&file, path, &(struct error){0}), 0);
    read_whole(fd, &samples->bytes.written);
    write_bootstrap(&samples->bytes.written);
}

/* A listener's greeting gets a message with the link's header still on it. */
static bool add_greeting(void *data, struct channel *channel, int type, struct wire *body)
{
    struct samples *samples = data;
    struct message message;
    (void)channel;
    strbuf_add(&samples->bytes.written, body->next, body->left);
    assert_true(message_open(&message, type, body));
    assert_int_equal(message.type, MSG_REPLY);
    assert_int_equal(message.step, 49);
    assert_int_equal(message.request, 50);
    return false;
}

static void add_link_header(struct samples *samples)
{
    static const struct link_handler deaf = {0};
    const struct secret secret = {{1}};
    const size_t length = samples->bytes.written.length;
    struct error error = {0};
    AUTO_FREE char *address = random_name("@htmpirun/test-");
    struct loop *loop = loop_create(NULL, &error);
    struct listener *listener =
        listener_create(loop, socket_listen_local(address, &error), &secret, add_greeting, samples);
    struct channel *channel = dial_local(loop, address, &secret, &error);
    assert_non_null(channel);
    struct link *link = link_create(channel, 0, &deaf, NULL);
    link_reply_error(link, &(struct message){.step = 49, .request = 50},
                     &(struct error){51, "text"});
    for (const double deadline = clock_now() + 60; samples->bytes.written.length == length;)
        assert_true(loop_step(loop, deadline));
    link_destroy(link);
    listener_destroy(listener);
    loop_destroy(loop);
}

static void add_watch_messages(struct samples *samples)
{
    struct rank_usage rank = {
        162, 163, RANK_RUNS, 164, 165, 166, 167, &(struct usage_point){168, 169, 170}, 1};
    struct gpu_usage gpu = {TEXT("id"), {171, 172, 173, 174}};
    struct node_usage usage = {175, 176, 177, 178, &rank, 1, &gpu, 1};
    struct rank_stack stack = {179, 0, TEXT("problem"), WORDS("functions"), WORDS("places")};
    ADD(samples, node_usage, &usage, node_usage_release);
    ADD(samples, stacks, (&(struct stacks){&stack, 1}), stacks_release);
}

static void add_all(struct samples *samples)
{
    add_numbers(samples);
    add_moves(samples);
    add_files(samples);
    add_link_header(samples);
    add_watch_messages(samples);
    for (samples->round = 0; samples->round < ROUNDS; samples->round++) {
        add_job_messages(samples);
        add_step_messages(samples);
        add_shares(samples);
        add_resources(samples);
        add_plans(samples);
        add_launch_messages(samples);
        add_direct_messages(samples);
    }
}

static void messages_read_back_and_have_the_format_of_their_version(void **state)
{
    (void)state;
    struct samples samples = {0};
    add_all(&samples);
    unsigned char hash[crypto_generichash_BYTES_MIN];
    char digest[2 * sizeof hash + 1];
    crypto_generichash(hash, sizeof hash, (const unsigned char *)samples.bytes.written.data,
                       samples.bytes.written.length, NULL, 0);
    sodium_bin2hex(digest, sizeof digest, hash, sizeof hash);
    wire_release(&samples.bytes);
    if (RECORDED.version != PROTOCOL_VERSION)
        fail_msg("PROTOCOL_VERSION has changed; set RECORDED in this test to {%d, \"%s\"}",
                 PROTOCOL_VERSION, digest);
    if (strcmp(digest, RECORDED.digest) != 0)
        fail_msg("the format of a message has changed; raise PROTOCOL_VERSION in net/seal.h, and "
                 "record the new digest that this test then gives (it is %s now)",
                 digest);
}

static enum chirp_result fetch_invitation(int version, struct error *error)
{
    AUTO_WIRE struct wire invitation = {0};
    AUTO_WIRE struct wire file = {0};
    invitation_wire(&invitation, &INVITATION);
    strbuf_consume(&invitation.written, sizeof(int32_t));
    wire_string(&file, &(char *){TEXT("attempt")});
    wire_error(&file, &(struct error){0});
    wire_int(&file, &version);
    wire_bytes(&file, invitation.written.data, invitation.written.length);

    AUTO_STRBUF struct strbuf replies = {0};
    strbuf_addf(&replies, "0\n%zu\n", file.written.length);
    strbuf_add(&replies, file.written.data, file.written.length);
    struct scripted_chirp script = {.replies = replies.data, .length = replies.length};
    scripted_chirp_start(&script);
    struct spool spool = {&WORDS("_CONDOR_REMOTE_SPOOL_DIR=/spool"), 60, script.client,
                          TEXT("attempt")};
    struct notice notice = {0};
    const enum chirp_result result = spool_fetch(&spool, INVITATION_FILE, &notice, error);
    scripted_chirp_stop(&script);
    strbuf_release(&script.heard);
    invitation_release(&notice.invitation);
    return result;
}

static void an_invitation_of_another_version_in_the_spool_is_refused(void **state)
{
    (void)state;
    struct error error = {0};
    assert_int_equal(fetch_invitation(PROTOCOL_VERSION, &error), CHIRP_OK);
    for (int version = PROTOCOL_VERSION - 1; version <= PROTOCOL_VERSION + 1; version += 2) {
        error = (struct error){0};
        assert_int_equal(fetch_invitation(version, &error), CHIRP_FAILED);
        assert_contains(error.text, "another version");
    }
}

/* The version follows the length, and its last byte is the lowest. */
static void an_invitation_of_another_version_on_standard_input_is_refused(void **state)
{
    (void)state;
    AUTO_STRBUF struct strbuf bytes = {0};
    write_bootstrap(&bytes);
    assert_int_equal(bytes.data[2 * sizeof(int32_t) - 1]++, PROTOCOL_VERSION);
    AUTO_CLOSE int fd = memfd_create("bootstrap", MFD_CLOEXEC);
    assert_int_equal(pwrite(fd, bytes.data, bytes.length, 0), bytes.length);
    assert_int_equal(dup2(fd, STDIN_FILENO), STDIN_FILENO);
    AUTO(bootstrap_release) struct bootstrap bootstrap = {0};
    struct error error = {0};
    assert_int_equal(bootstrap_read(&bootstrap, &(struct strvec){0}, &error), -1);
    assert_contains(error.text, "another version");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_read_back_and_have_the_format_of_their_version),
        cmocka_unit_test(an_invitation_of_another_version_in_the_spool_is_refused),
        cmocka_unit_test(an_invitation_of_another_version_on_standard_input_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
