/* stopwatch FILE COMMAND...: runs the command, and appends to FILE when it started and exited, its
 * processor seconds and its peak memory in kilobytes. Every line is a name and a number. */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static double seconds(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static double now(void)
{
    struct timeval time;
    gettimeofday(&time, NULL);
    return seconds(time);
}

int main(int argc, char **argv)
{
    FILE *file = argc > 2 ? fopen(argv[1], "ae") : NULL;
    const double started = now();
    const pid_t pid = file ? fork() : -1;
    if (pid == 0) {
        execvp(argv[2], argv + 2);
        _exit(127);
    }
    int status = 0;
    struct rusage usage;
    if (pid < 0 || wait4(pid, &status, 0, &usage) < 0) {
        perror("stopwatch");
        return 1;
    }
    (void)fprintf(file, "started %f\nexited %f\nprocessor %f\nmemory %ld\n", started, now(),
                  seconds(usage.ru_utime) + seconds(usage.ru_stime), usage.ru_maxrss);
    return fclose(file) != 0 || status != 0;
}
