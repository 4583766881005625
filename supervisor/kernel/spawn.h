/*
 * How the supervisor asks a spawner for a process. A request is mostly descriptors; the new
 * process reads its orders from a memfd, so the spawner never holds a command or a secret. Replies
 * come in order, and the new process tells a failed step on a close-on-exec pipe.
 */
#pragma once

#include "base/error.h"
#include "base/sockets.h"
#include "kernel/fork.h"

enum spawn_fd {
    SPAWN_ORDERS,
    SPAWN_REPORT,
    SPAWN_STDIN, /* these three are /dev/null when absent */
    SPAWN_STDOUT,
    SPAWN_STDERR,
    SPAWN_LISTENER, /* becomes descriptor 3 */
    SPAWN_PROGRAM,  /* run in place of looking up the first argument */
    SPAWN_FD_COUNT,
};

struct spawn_request {
    int fds[SPAWN_FD_COUNT]; /* or -1 */
    struct cgroup_entry cgroup;
    int oom_score_adj;
};

struct spawn_reply {
    pid_t result;    /* or a negative errno */
    char error[256]; /* why this spawner can start nothing, or empty */
};

/* A process that an older version started may report after an upgrade, so the numbers stay. */
enum spawn_step {
    STEP_ORDERS,
    STEP_CGROUP,
    STEP_DESCRIPTORS,
    STEP_OPEN_FILES = 4,
    STEP_CAPABILITIES,
    STEP_IDENTITY,
    STEP_SETUID,
    STEP_DIRECTORY,
    STEP_FILTER,
    STEP_EXEC,
};

struct spawn_report {
    enum spawn_step step;
    int errnum;
    char subject[512]; /* the directory or program */
};

int spawn_request_send(int socket, const struct spawn_request *request);
/* 0 at the end of requests, else 1 or a negative errno. */
int spawn_request_receive(int socket, struct spawn_request *out);
void spawn_request_init(struct spawn_request *request);
void spawn_request_close(struct spawn_request *request);

void spawn_report_describe(const struct spawn_report *report, struct error *out);
