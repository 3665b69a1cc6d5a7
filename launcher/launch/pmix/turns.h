/* Makes a rank's next MPI program or session wait until its host has left the last one.
 *
 * When a connection closes, the PMIx library (4.2 to 6.1) strikes that rank off every open fence,
 * even if it had finalized. Such a fence may be the first of a faster rank's next program. It would
 * go on without the slow rank, and the job would hang or use old addresses. So a new connection is
 * not read while one of the same job is open that has been through a fence.
 *
 * Any thread may call these. */
#ifndef LAUNCH_PMIX_TURNS_H
#define LAUNCH_PMIX_TURNS_H

void turns_note_accept(int fd);

/* The library has heard who called, which it does in the order of accepting. */
void turns_note_join(const char *job);

/* All of the job's ranks on this host have entered a fence. */
void turns_note_fence(const char *job);

#endif
