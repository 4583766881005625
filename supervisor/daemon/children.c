#include "daemon/children.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "daemon/spawners.h"
#include "daemon/supervisor.h"

enum {
    BUCKETS = 1024,
    /* A fork storm's orphans are reaped here too, so a turn takes only so many. */
    REAPS_PER_TURN = 32,
};

struct early_exit {
    pid_t pid;
    int status;
};

struct children {
    struct child *buckets[BUCKETS];
    /* Unknown pids reaped while a spawner has yet to say whom it started. */
    struct buffer early_exits;
    struct chore reap;
};

static struct child **place_of(struct children *children, pid_t pid)
{
    struct child **place = &children->buckets[(unsigned)pid % BUCKETS];
    while (*place && (*place)->pid != pid)
        place = &(*place)->next;
    return place;
}

static struct child *unwatch(struct children *children, pid_t pid)
{
    struct child **place = place_of(children, pid), *child = *place;
    if (child) {
        *place = child->next;
        child->pid = 0;
    }
    return child;
}

void child_watch(struct supervisor *supervisor, struct child *child, pid_t pid)
{
    child->pid = pid;
    child->next = NULL;
    *place_of(supervisor->children, pid) = child;
}

void child_abandon(struct supervisor *supervisor, struct child *child)
{
    if (child->pid <= 0)
        return;
    kill(child->pid, SIGKILL);
    unwatch(supervisor->children, child->pid);
}

static bool deliver(struct children *children, struct early_exit exit)
{
    struct child *child = unwatch(children, exit.pid);
    if (child)
        child->exited(child->owner, exit.status);
    return child;
}

/* Gives whether there may be more to reap. */
static bool reap(struct supervisor *supervisor, pid_t which)
{
    struct children *children = supervisor->children;
    /* An exit that could not be remembered would be lost, so without room none is reaped. */
    children->early_exits.failed = false;
    if (!buffer_reserve(&children->early_exits, sizeof(struct early_exit)))
        return true;
    struct early_exit exit;
    exit.pid = waitpid(which, &exit.status, WNOHANG | __WALL);
    if (exit.pid > 0 && !deliver(children, exit) && spawners_requests(supervisor) > 0)
        buffer_append(&children->early_exits, &exit, sizeof(exit));
    return exit.pid > 0;
}

static void reap_any(void *owner)
{
    struct supervisor *supervisor = owner;
    for (int i = 0; i < REAPS_PER_TURN; i++)
        if (!reap(supervisor, -1))
            return;
    chore_request(&supervisor->chores, &supervisor->children->reap);
}

void children_reap(struct supervisor *supervisor, pid_t pid)
{
    /* To look for any child is to look at all of them, which a replacement need not wait for. */
    if (pid > 0)
        reap(supervisor, pid);
    chore_request(&supervisor->chores, &supervisor->children->reap);
}

bool children_claim_early_exit(struct supervisor *supervisor, pid_t pid)
{
    const struct buffer *exits = &supervisor->children->early_exits;
    struct early_exit exit;
    for (size_t at = exits->length; at > 0; at -= sizeof(exit)) {
        memcpy(&exit, exits->data + at - sizeof(exit), sizeof(exit));
        siginfo_t unused;
        /* The pid may have been an orphan's and since been used again, by a child that lives. */
        if (exit.pid == pid &&
            waitid(P_PID, (id_t)pid, &unused, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
            return deliver(supervisor->children, exit);
    }
    return false;
}

void children_forget_early_exits(struct supervisor *supervisor)
{
    supervisor->children->early_exits.length = 0;
}

int children_start(struct supervisor *supervisor)
{
    struct children *children = supervisor->children = calloc(1, sizeof(*children));
    if (!children)
        return -ENOMEM;
    children->reap = (struct chore){.run = reap_any, .owner = supervisor};
    /* A zombie counts against its compartment's pids, and the host's init may never reap it. */
    prctl(PR_SET_CHILD_SUBREAPER, 1L);
    /* Some may have died during an upgrade. */
    chore_request(&supervisor->chores, &children->reap);
    return 0;
}
