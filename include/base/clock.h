/* The clock of timers and deadlines. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

/* Seconds on a clock that nothing but clock_set_back() changes. */
double clock_now(void);

/* Takes out time in which the job was suspended, so that it counts towards no deadline. */
void clock_set_back(double seconds);

/* The time until `deadline` as poll() wants it: milliseconds, rounded up, never negative. */
int clock_ms_until(double deadline);

#endif
