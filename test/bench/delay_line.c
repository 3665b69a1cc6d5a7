/* Holds each packet of netfilter's queue 0 for so many microseconds. It stands in for netem, which
 * not every kernel has. The packets stay in the kernel. */
#include <arpa/inet.h>
#include <err.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nfnetlink_queue.h>
#include <linux/netlink.h>
#include <poll.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/text.h"

enum { MOST_HELD = 1024 }; /* as the queue's own limit */

struct message {
    struct nlmsghdr header;
    struct nfgenmsg family;
    char attributes[1024];
};

static void add(struct message *message, uint16_t type, const void *value, size_t length)
{
    struct nlattr *attribute = (void *)((char *)message + message->header.nlmsg_len);
    *attribute = (struct nlattr){(uint16_t)(sizeof *attribute + length), type};
    memcpy(attribute + 1, value, length);
    message->header.nlmsg_len += (uint32_t)(sizeof *attribute + (length + 3) / 4 * 4);
}

static struct message begin(uint16_t type)
{
    return (struct message){{offsetof(struct message, attributes),
                             (uint16_t)(NFNL_SUBSYS_QUEUE << 8 | type), NLM_F_REQUEST}};
}

static void tell(int queue, const struct message *message)
{
    if (send(queue, message, message->header.nlmsg_len, 0) < 0)
        err(1, "cannot write to the queue");
}

static int open_queue(void)
{
    const int queue = socket(AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER);
    const uint32_t unsplit = htonl(NFQA_CFG_F_GSO);
    const struct nfqnl_msg_config_cmd bind = {NFQNL_CFG_CMD_BIND};
    const struct nfqnl_msg_config_params no_bytes = {0, NFQNL_COPY_META};
    struct message message = begin(NFQNL_MSG_CONFIG);
    add(&message, NFQA_CFG_CMD, &bind, sizeof bind);
    add(&message, NFQA_CFG_PARAMS, &no_bytes, sizeof no_bytes);
    add(&message, NFQA_CFG_FLAGS, &unsplit, sizeof unsplit);
    add(&message, NFQA_CFG_MASK, &unsplit, sizeof unsplit);
    tell(queue, &message);
    return queue;
}

/* The kernel numbers the packets from 1. */
static void let_go(int queue, uint32_t last)
{
    const struct nfqnl_msg_verdict_hdr verdict = {htonl(NF_ACCEPT), htonl(last)};
    struct message message = begin(NFQNL_MSG_VERDICT_BATCH);
    add(&message, NFQA_VERDICT_HDR, &verdict, sizeof verdict);
    tell(queue, &message);
}

int main(int argc, char **argv)
{
    int microseconds = 0;
    if (argc != 2 || !text_to_int(argv[1], 1, 999999, &microseconds))
        errx(2, "usage: delay_line MICROSECONDS");
    const int queue = open_queue();
    double due[MOST_HELD] = {0};
    prctl(PR_SET_TIMERSLACK, 1);
    for (uint32_t came = 0, went = 0;;) {
        const struct timespec wait = {0, (long)(1e9 * MAX(due[went % MOST_HELD] - clock_now(), 0))};
        struct message message;
        if (ppoll(&(struct pollfd){queue, POLLIN}, 1, went == came ? NULL : &wait, NULL) > 0) {
            if (recv(queue, &message, sizeof message, 0) < 0 ||
                message.header.nlmsg_type == NLMSG_ERROR)
                errx(1, "the queue has failed");
            due[came++ % MOST_HELD] = clock_now() + microseconds / 1e6;
        }
        const uint32_t before = went;
        while (went != came && due[went % MOST_HELD] <= clock_now())
            went++;
        if (went != before)
            let_go(queue, went);
    }
}
