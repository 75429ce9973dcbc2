/* Preloaded, it adds $STEP_S to the wall clock while the file $STEP_FILE exists. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_REALTIME && access(getenv("STEP_FILE"), F_OK) == 0)
        now->tv_sec += atol(getenv("STEP_S"));
    return result;
}

time_t time(time_t *seconds)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return seconds ? *seconds = now.tv_sec : now.tv_sec;
}
