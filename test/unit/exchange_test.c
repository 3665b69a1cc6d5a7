/* The tree of a direct launch: its shape, and real exchanges and edges joined by a queue in place
 * of sockets. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "launch/direct/edge.h"
#include "launch/direct/exchange.h"
#include "launch/direct/tree.h"

enum { MOST_HOSTS = 1000 };

/* Hosts of one slot each, of which the Nth has `ranks[N % 3]`. */
struct job {
    struct layout layout;
    struct layout_host hosts[MOST_HOSTS];
    struct launch_node nodes[MOST_HOSTS];
    struct host_sharing sharing;
    struct identity identity;
    struct launch_step step;
    struct host_tree *tree;
};

static struct job *job_create(int host_count, const int *ranks)
{
    static char name[] = "name";
    struct job *job = xcalloc(1, sizeof *job);
    job->identity = (struct identity){.host_name = name, .socket = name};
    job->layout = (struct layout){job->hosts, (size_t)host_count};
    for (int i = 0; i < host_count; i++) {
        job->hosts[i] = (struct layout_host){.node_count = 1,
                                             .first_position = job->layout.rank_count,
                                             .plan.count = (size_t)ranks[i % 3]};
        job->nodes[i] = (struct launch_node){&job->identity, &job->sharing, job->layout.rank_count,
                                             ranks[i % 3]};
        job->layout.rank_count += ranks[i % 3];
    }
    job->step = (struct launch_step){.layout = &job->layout,
                                     .protocols = MPI_PROTOCOL_PMI,
                                     .nodes = job->nodes,
                                     .node_count = (size_t)host_count};
    job->tree = host_tree_create(&job->step);
    return job;
}

static void job_destroy(struct job *job)
{
    host_tree_destroy(job->tree);
    free(job);
}

/* Checks that the children's ranks follow on from `first`, and returns where they end. */
static int check_children(const struct job *job, int node, int first, int depth)
{
    size_t count = 0;
    AUTO_FREE struct branch *children = host_tree_children(job->tree, node, &count);
    assert_true(count <= TREE_WIDTH + (node == AT_HEAD));
    assert_true(depth <= 3);
    for (const struct branch *child = children; child < children + count; child++) {
        assert_int_equal(host_tree_parent(job->tree, child->node), node);
        assert_int_equal(child->ranks.first, first);
        assert_true(job->nodes[child->node].rank_count > 0);
        first =
            check_children(job, child->node, first + job->nodes[child->node].rank_count, depth + 1);
        assert_int_equal(first, child->ranks.first + child->ranks.count);
    }
    return first;
}

static void every_rank_is_in_one_branch_of_a_shallow_tree(void **state)
{
    (void)state;
    for (int hosts = 1; hosts <= MOST_HOSTS; hosts += hosts < 60 ? 1 : 47) {
        struct job *job = job_create(hosts, (const int[]){2, 0, 5});
        assert_int_equal(check_children(job, AT_HEAD, 0, 0), job->layout.rank_count);
        job_destroy(job);
    }
}

static void assert_mapping(int hosts, const int *ranks, const char *expected)
{
    struct job *job = job_create(hosts, ranks);
    AUTO_WIRE struct wire written = {0};
    AUTO(direct_part_release) struct direct_part part = {0};
    host_tree_write_part(job->tree, 0, &written);
    struct wire reader = wire_reader(written.written.data, written.written.length);
    direct_part_wire(&reader, &part);
    assert_true(wire_done(&reader));
    assert_string_equal(part.mapping ? part.mapping : "none", expected);
    job_destroy(job);
}

static void the_mapping_is_short_or_absent(void **state)
{
    (void)state;
    assert_mapping(1000, (const int[]){4, 4, 4}, "(vector,(0,1000,4))");
    assert_mapping(4, (const int[]){2, 0, 2}, "(vector,(0,3,2))");
    assert_mapping(4, (const int[]){3, 1, 1}, "(vector,(0,1,3),(1,2,1),(3,1,3))");
    assert_mapping(1000, (const int[]){1, 2, 3}, "none");
}

/* A host's vertex, or the head's, with a server that keeps what it gets. */
struct vertex {
    struct exchange *exchange;
    struct edge up;
    struct edge down; /* the parent's end of that edge */
    struct packet received;
    int received_count;
};

static struct {
    struct vertex vertices[MOST_HOSTS + 1]; /* the head's first */
    struct strbuf *pieces;                  /* on their way */
    size_t piece_count;
    size_t longest;
    size_t bytes_from_head;
} net;

static void transmit(struct edge *edge, const struct wire *body)
{
    net.pieces = xreallocarray(net.pieces, net.piece_count + 1, sizeof *net.pieces);
    net.pieces[net.piece_count] = (struct strbuf){0};
    strbuf_add(&net.pieces[net.piece_count++], body->written.data, body->written.length);
    net.longest = body->written.length > net.longest ? body->written.length : net.longest;
    net.bytes_from_head += edge->self == AT_HEAD ? body->written.length : 0;
}

static bool deliver(struct edge *edge, struct payload *payload)
{
    return exchange_receive(net.vertices[edge->self + 1].exchange, edge, payload);
}

static void serve(void *data, struct payload *payload)
{
    struct vertex *vertex = data;
    packet_release(&vertex->received);
    assert_true(payload_read(payload, &vertex->received));
    vertex->received_count++;
}

static void connect_children(const struct job *job, int node)
{
    struct vertex *own = &net.vertices[node + 1];
    size_t count = 0;
    AUTO_FREE struct branch *children = host_tree_children(job->tree, node, &count);
    own->exchange = exchange_create(node == AT_HEAD ? NULL : edge_send, &own->up);
    if (node != AT_HEAD)
        exchange_add(own->exchange, (struct exchange_member){{job->nodes[node].first_position,
                                                              job->nodes[node].rank_count},
                                                             MPI_PROTOCOL_PMI,
                                                             serve,
                                                             own});
    for (const struct branch *branch = children; branch < children + count; branch++) {
        struct vertex *child = &net.vertices[branch->node + 1];
        child->up = (struct edge){branch->node, node, transmit, deliver};
        child->down = (struct edge){node, branch->node, transmit, deliver};
        exchange_add(own->exchange, (struct exchange_member){branch->ranks, MPI_PROTOCOL_ALL,
                                                             edge_send, &child->down});
        connect_children(job, branch->node);
        edge_open(&child->up, true);
    }
}

static void run_network(void)
{
    for (size_t i = 0; i < net.piece_count; i++) {
        AUTO_STRBUF struct strbuf bytes = net.pieces[i];
        struct wire body = wire_reader(bytes.data, bytes.length);
        struct piece piece = {0};
        piece_wire(&body, &piece);
        struct edge *edge = piece.from > piece.to ? &net.vertices[piece.from + 1].down
                                                  : &net.vertices[piece.to + 1].up;
        assert_true(edge_receive(edge, &piece, &body));
    }
    net.piece_count = 0;
}

/* The packet's data is `size` bytes with the host's number. */
static bool send_from(int host, enum packet_kind kind, const char *ranks, size_t size)
{
    AUTO(packet_release) struct packet packet = {kind, MPI_PROTOCOL_PMI, xstrdup(ranks)};
    while (packet.data.length < size)
        strbuf_addc(&packet.data, (char)host);
    struct vertex *vertex = &net.vertices[host + 1];
    struct payload *payload = payload_create(&packet);
    const bool is_understood = exchange_receive(vertex->exchange, vertex, payload);
    payload_drop(payload);
    run_network();
    return is_understood;
}

static int count_received(void)
{
    int count = 0;
    for (size_t i = 0; i < LENGTH(net.vertices); i++)
        count += net.vertices[i].received_count;
    return count;
}

/* A hundred hosts of two ranks. */
static int set_up(void **state)
{
    memset(&net, 0, sizeof net);
    connect_children(*state = job_create(100, (const int[]){2, 2, 2}), AT_HEAD);
    return 0;
}

static int tear_down(void **state)
{
    for (struct vertex *vertex = net.vertices; vertex->exchange; vertex++) {
        exchange_destroy(vertex->exchange);
        edge_release(&vertex->up);
        edge_release(&vertex->down);
        packet_release(&vertex->received);
    }
    free(net.pieces);
    job_destroy(*state);
    return 0;
}

static void a_large_fence_reaches_each_host_once_in_bounded_pieces(void **state)
{
    enum { EACH = 10000, ALL = 100 * EACH };
    (void)state;
    for (int host = 99; host >= 0; host--) {
        assert_int_equal(count_received(), 0);
        assert_true(send_from(host, PACKET_GATHER, "0-199", EACH));
    }
    assert_int_equal(count_received(), 100);
    for (int host = 0; host < 100; host++) {
        const struct strbuf *data = &net.vertices[host + 1].received.data;
        int counts[100] = {0};
        assert_int_equal(data->length, ALL);
        for (size_t at = 0; at < ALL; at++)
            counts[(int)data->data[at - at % EACH]] += data->data[at] == data->data[at - at % EACH];
        for (int from = 0; from < 100; from++)
            assert_int_equal(counts[from], EACH);
    }
    assert_in_range(net.longest, PIECE_BYTES, PIECE_BYTES + 64);
    assert_in_range(net.bytes_from_head, (TREE_WIDTH + 1) * ALL, (TREE_WIDTH + 2) * ALL);
}

static void fences_over_some_ranks_pass_each_other_and_reach_only_those(void **state)
{
    (void)state;
    assert_true(send_from(5, PACKET_GATHER, "10,199", 1));
    assert_true(send_from(5, PACKET_GATHER, "10,199", 2)); /* the same fence again */
    assert_true(send_from(5, PACKET_GATHER, "0,11", 4));
    assert_int_equal(count_received(), 0);
    assert_true(send_from(0, PACKET_GATHER, "0,11", 8));
    assert_int_equal(count_received(), 2);
    assert_int_equal(net.vertices[6].received.data.length, 12);
    assert_true(send_from(99, PACKET_GATHER, "10,199", 16));
    assert_int_equal(net.vertices[6].received.data.length, 17);
    assert_true(send_from(99, PACKET_GATHER, "10,199", 32));
    assert_int_equal(net.vertices[100].received.data.length, 34);
    assert_int_equal(net.vertices[100].received.number, 3);
    assert_int_equal(count_received(), 6);
    assert_false(send_from(7, PACKET_GATHER, "10,199", 1));
}

static void a_request_finds_the_host_of_its_rank(void **state)
{
    (void)state;
    for (int host = 0; host < 100; host++) {
        const int target = (host + 37) % 100;
        AUTO_FREE char *rank = xformat("%d", 2 * target + 1);
        assert_true(send_from(host, PACKET_FETCH, rank, 1));
        assert_int_equal(net.vertices[target + 1].received.data.data[0], host);
    }
    assert_int_equal(count_received(), 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_rank_is_in_one_branch_of_a_shallow_tree),
        cmocka_unit_test(the_mapping_is_short_or_absent),
        cmocka_unit_test_setup_teardown(a_large_fence_reaches_each_host_once_in_bounded_pieces,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(fences_over_some_ranks_pass_each_other_and_reach_only_those,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_request_finds_the_host_of_its_rank, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
