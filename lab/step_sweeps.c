/* Preloaded into `ibscope serve --sim`, so that a test says when each sweep starts. The wait for
 * the next sweep ends as soon as the file named in NEXT_SWEEP exists, and the file is removed.
 * The simulator's own clock still moves on by one interval, so days pass in minutes. */
#define _GNU_SOURCE
#include <poll.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* How far this thread's monotonic clock is ahead. */
static __thread time_t skipped;

int clock_gettime(clockid_t clock, struct timespec *time)
{
	int status = syscall(SYS_clock_gettime, clock, time);
	if (clock == CLOCK_MONOTONIC)
		time->tv_sec += skipped;
	return status;
}

int nanosleep(const struct timespec *span, struct timespec *left)
{
	/* The main thread waits for the next sweep in steps of 50 ms. */
	if (gettid() != getpid() || span->tv_nsec != 50000000)
		return syscall(SYS_nanosleep, span, left);
	if (unlink(getenv("NEXT_SWEEP")) == 0)
		skipped += 3600;
	else
		poll(NULL, 0, 2);
	return 0;
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *span, struct timespec *left)
{
	if (flags == 0)
		nanosleep(span, left);
	else
		syscall(SYS_clock_nanosleep, clock, flags, span, left);
	return 0;
}
