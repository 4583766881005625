/* Reaps every child, and tells the one who was watching for it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct supervisor;

struct child {
    pid_t pid; /* 0 when there is none. Until it is reaped, the pid cannot name a stranger. */
    /* Called from the event loop with a wait() status, after `pid` is cleared. */
    void (*exited)(void *owner, int status);
    void *owner;
    struct child *next;
};

/* `exited` and `owner` are set first. After an upgrade, this adopts a child from before it. */
void child_watch(struct supervisor *supervisor, struct child *child, pid_t pid);
/* Kills the child, if there is one, and no longer watches it. It is still reaped. */
void child_abandon(struct supervisor *supervisor, struct child *child);

int children_start(struct supervisor *supervisor);
/* Reaps the child that SIGCHLD named, unless that is 0, and any others in a later turn. */
void children_reap(struct supervisor *supervisor, pid_t pid);
/* Delivers the exit of a child that was reaped before the spawner told its pid, if it was. */
bool children_claim_early_exit(struct supervisor *supervisor, pid_t pid);
void children_forget_early_exits(struct supervisor *supervisor);
