/* The head's side of the meeting: opening its doors, calling the nodes, and waiting for them. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "head/job.h"
#include "join/rsh.h"
#include "net/network.h"

enum { SPARE_DESCRIPTORS = 20 };

static const double TROUBLE_POLL_SECONDS = 1;
static const double QUIET_SECONDS = 10; /* until a wait is put in the event log */

static int open_local_door(struct head *head, struct error *error)
{
    secret_generate(&head->invitation.secret);
    head->invitation.socket = random_name("@htmpirun/head-");
    const int fd = socket_listen_local(head->invitation.socket, error);
    if (fd < 0)
        return -1;
    head->local_door =
        listener_create(head->loop, fd, &head->invitation.secret, members_greet, head);
    return 0;
}

static int open_network_door(struct head *head, struct error *error)
{
    const struct options *options = head->options;
    struct invitation *invitation = &head->invitation;
    const long limit = fd_limit_raise((long)head->member_count);
    if ((long)head->member_count + SPARE_DESCRIPTORS > limit)
        return error_set(error,
                         "%zu nodes need more than the %ld open files that are allowed; "
                         "raise the hard limit of ulimit -n",
                         head->member_count, limit);
    network_offer(&invitation->addresses, options->network);
    if (options->network && invitation->addresses.count == 0)
        return error_set(error,
                         "no interface here is in --network %s; give an interface's name or "
                         "a subnet such as 10.1.0.0/16",
                         options->network);
    const int fd = socket_listen_tcp(options->ports, &invitation->port, error);
    if (fd < 0)
        return -1;
    head->network_door = listener_create(head->loop, fd, &invitation->secret, members_greet, head);
    return 0;
}

static int summon_nodes(struct head *head, struct error *error)
{
    const bool imagined = head->remotes && remotes_are_imagined(head->remotes);
    const bool self_joins = !head->remotes || remotes_leave_node_0(head->remotes);
    const bool others = !imagined && (head->member_count > 1 || !self_joins);
    if (head->self->unfit.status) {
        *error = head->self->unfit;
        return -1;
    }
    if (open_local_door(head, error) < 0 || (others && open_network_door(head, error) < 0))
        return -1;
    if (others && head->remotes && remotes_start(head->remotes, error) < 0)
        return -1;
    if (others && !head->remotes && meeting_invite(head->meeting, &head->invitation, error) < 0)
        return -1;
    if (!self_joins)
        return 0;
    (void)node_topology(head->self, &(struct error){0}); /* while there is nothing else to do */
    return node_join(head->self, &head->invitation, error);
}

static void explain_absence(struct head *head, struct error *error)
{
    const bool all_joined = !members_await(head, MSG_JOIN, 0, true);
    AUTO_FREE char *names = members_name_silent(head, all_joined ? MSG_SETTLED : MSG_JOIN);
    error_set(error, "%s did not %s within %d s; raise --start-timeout if %s", names,
              all_joined ? "finish --setup" : "arrive", head->options->start_timeout,
              all_joined ? "it takes longer" : "files take longer to transfer");
}

static void await_nodes(struct head *head)
{
    const double start = clock_now();
    const double deadline = start + head->options->start_timeout;
    const bool by_chirp = head->meeting && !head->remotes;
    struct error error = {0};
    bool logged = false;
    while (members_await(head, MSG_SETTLED, fmin(deadline, clock_now() + TROUBLE_POLL_SECONDS),
                         false) &&
           !head->doomed) {
        if (clock_now() >= deadline) {
            explain_absence(head, &error);
            verdict_doom(head, NULL, &error);
        } else if (by_chirp && meeting_check_trouble(head->meeting, &error) < 0) {
            verdict_doom(head, NULL, &error);
        } else if (by_chirp && !logged && clock_now() > start + QUIET_SECONDS) {
            AUTO_FREE char *names = members_name_silent(head, MSG_SETTLED);
            AUTO_FREE char *line = xformat("waiting for %s to transfer files or set up", names);
            meeting_log(head->meeting, line);
            logged = true;
        }
    }
}

static void take_back_invitation(struct head *head)
{
    if (head->member_count > 1 && members_await(head, MSG_JOIN, 0, true))
        meeting_cancel(head->meeting, &head->verdict.error);
    else
        meeting_withdraw(head->meeting);
}

void head_meet(struct head *head)
{
    struct error error = {0};
    const struct member self = {.identity = head->self->identity};
    if (summon_nodes(head, &error) < 0)
        verdict_doom(head, head->member_count > 1 ? &self : NULL, &error);
    await_nodes(head);

    if (head->meeting && !head->remotes)
        take_back_invitation(head);
    listener_destroy(head->network_door);
    head->network_door = NULL;
    if (head->remotes && !head->doomed)
        remotes_imagine(head->remotes);
}
