/* A late answer is dropped. */
#include "watch/head/round.h"

static void finish(void *data)
{
    struct round *round = data;
    round_cancel(round);
    round->done(round->data);
}

static bool on_reply(void *data, const struct message *reply)
{
    struct round *round = data;
    if (--round->awaited == 0)
        timer_start(&round->timer, 0);
    return round->answered(round->data, reply);
}

void round_start(struct round *round, const struct peer *const *peers, size_t count,
                 struct question question)
{
    if (round->running)
        return;
    *round = (struct round){
        round->loop, round->answered, round->done, round->data,
        true,        peers,           count,       .timer = {round->loop, finish, round}};
    for (size_t i = 0; i < count; i++) {
        link_ask(peers[i]->link, question.type, question.step, question.body, on_reply, round);
        round->awaited += peers[i]->link != NULL;
    }
    timer_start(&round->timer, round->awaited ? question.seconds : 0);
}

void round_cancel(struct round *round)
{
    for (size_t i = 0; i < round->count && round->running; i++)
        link_forget(round->peers[i]->link, round);
    timer_stop(&round->timer);
    round->running = false;
}
