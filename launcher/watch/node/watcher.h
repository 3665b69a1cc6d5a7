/* A node's side of watching ranks: it keeps their accounts, and answers the head's questions. The
 * ranks' processes come to it through feature_watch. */
#ifndef WATCH_NODE_WATCHER_H
#define WATCH_NODE_WATCHER_H

#include "ranks/features.h"

/* One for the node, and one for each of its steps. */
struct watcher;
struct step_watcher;

struct watcher *watcher_create(struct local *local);
struct meter *watcher_meter(const struct watcher *watcher);
void watcher_destroy(struct watcher *watcher);

/* `step` is borrowed. Signals for its ranks pass through here, and come out at `pass`. */
struct step_watcher *step_watcher_create(struct watcher *watcher, const struct step_context *step,
                                         void (*pass)(void *data, struct signal_notice notice),
                                         void *data);

/* One that asks for stacks is held back until they are taken, and so are those that follow it. */
void step_watcher_signal(struct step_watcher *watcher, struct signal_notice notice);

/* Their data is the struct step_watcher. */
extern const struct message_handler WATCHER_MESSAGES[];

/* Lets go of all threads. It comes before the ranks are killed. */
void step_watcher_stop(struct step_watcher *watcher);

/* Both send the last figures. The second comes after the ranks are released. */
void step_watcher_report(struct step_watcher *watcher);
void step_watcher_destroy(struct step_watcher *watcher);

#endif
