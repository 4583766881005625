#include "kernel/fork.h"

#include <linux/sched.h>
#include <signal.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

void cgroup_tasks_close(struct cgroup_tasks *tasks)
{
    while (tasks->count > 0)
        close_fd(&tasks->fd[--tasks->count]);
}

pid_t fork_into(int cgroup, bool sibling)
{
    unsigned long flags = sibling ? CLONE_PARENT : 0;
    struct clone_args arguments = {
        .flags = flags | CLONE_INTO_CGROUP,
        .exit_signal = sibling ? 0 : SIGCHLD, /* a sibling inherits ours */
        .cgroup = (unsigned)cgroup,
    };
    /* Containers often refuse clone3, and they run with no cgroup to enter. */
    long pid = cgroup >= 0 ? syscall(SYS_clone3, &arguments, sizeof(arguments))
                           : syscall(SYS_clone, flags | SIGCHLD, 0L, 0L, 0L, 0L);
    return pid < 0 ? -errno : (pid_t)pid;
}

int cgroup_tasks_join(const struct cgroup_tasks *tasks)
{
    for (size_t i = 0; i < tasks->count; i++)
        if (write(tasks->fd[i], "0", 1) < 0)
            return -errno;
    return 0;
}

void signals_reset(void)
{
    /* glibc's sigaction() refuses its own two signals, which a parent may yet have ignored. */
    const unsigned long by_default[4] = {0};
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, by_default, NULL, (size_t)(NSIG - 1) / 8);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}
