#include "kernel/scheduling.h"

/* The kernel's headers only: glibc's <sched.h> clashes with them, and lacks these before 2.41. */
#include <linux/sched.h>
#include <linux/sched/types.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SHORTEST_TURN_NANOSECONDS = 100000,
};

void scheduling_ask_for_short_turns(void)
{
    struct sched_attr own = {0};
    /* Resetting would also take a raised priority from the children. */
    if (syscall(SYS_sched_getattr, 0, &own, sizeof(own), 0) < 0 ||
        own.sched_policy != SCHED_NORMAL || own.sched_nice < 0)
        return;
    own.sched_flags |= SCHED_FLAG_RESET_ON_FORK;
    own.sched_runtime = SHORTEST_TURN_NANOSECONDS;
    syscall(SYS_sched_setattr, 0, &own, 0);
}
