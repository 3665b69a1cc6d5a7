/* What a relay says to its kernel, through /dev/fuse. Any thread may say it. */
#ifndef FILES_LIVE_DEVICE_H
#define FILES_LIVE_DEVICE_H

#include "files/live/protocol.h"

/* Answers a new mount's first request, which settles what both sides can do. */
int device_begin(int fd, struct error *error);

/* Whether the kernel allows a shared map of an uncached file, as it does from Linux 6.6. */
bool device_maps_uncached(void);

/* `error` is 0 or an error's number, with which there is no body. */
void device_answer(uint64_t unique, int error);
void device_answer_with(uint64_t unique, int error, const void *body, size_t length);

/* A notice is a reply to no request. Nothing happens if the kernel has nothing to apply it to. */
void device_notify(enum fuse_notify_code code, const void *body, size_t length);

#endif
