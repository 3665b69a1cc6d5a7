#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

/* Seconds on a clock that never steps back. */
double clock_now(void);

/* The time until `deadline` as poll() wants it: milliseconds, rounded up, never negative. */
int clock_ms_until(double deadline);

#endif
