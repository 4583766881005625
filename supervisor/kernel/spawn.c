#include "kernel/spawn.h"

#include "base/cleanup.h"

struct request_header {
    unsigned present; /* bit N: fds[N] is sent; bit SPAWN_FD_COUNT: the v2 directory is */
    int oom_score_adj;
};

void spawn_request_init(struct spawn_request *request)
{
    for (size_t i = 0; i < SPAWN_FD_COUNT; i++)
        request->fds[i] = -1;
    request->cgroup = CGROUP_ENTRY_NONE;
}

void spawn_request_close(struct spawn_request *request)
{
    for (size_t i = 0; i < SPAWN_FD_COUNT; i++)
        close_fd(&request->fds[i]);
    cgroup_entry_close(&request->cgroup);
}

int spawn_request_send(int socket, const struct spawn_request *request)
{
    struct request_header header = {.oom_score_adj = request->oom_score_adj};
    struct message_fds fds = {0};
    for (size_t i = 0; i <= SPAWN_FD_COUNT; i++) {
        int fd = i < SPAWN_FD_COUNT ? request->fds[i] : request->cgroup.directory;
        if (fd >= 0) {
            header.present |= 1U << i;
            fds.fd[fds.count++] = fd;
        }
    }
    for (size_t i = 0; i < request->cgroup.task_count; i++)
        fds.fd[fds.count++] = request->cgroup.tasks[i];
    ssize_t sent = message_send(socket, &header, sizeof(header), &fds, MSG_DONTWAIT);
    return sent < 0 ? (int)sent : 0;
}

int spawn_request_receive(int socket, struct spawn_request *out)
{
    struct request_header header;
    struct message_fds fds;
    spawn_request_init(out);
    ssize_t got = message_receive(socket, &header, sizeof(header), &fds, 0);
    if (got <= 0)
        return (int)got;
    out->oom_score_adj = header.oom_score_adj;
    size_t next = 0;
    for (size_t i = 0; i <= SPAWN_FD_COUNT; i++)
        if (header.present & 1U << i && next < fds.count)
            *(i < SPAWN_FD_COUNT ? &out->fds[i] : &out->cgroup.directory) = fds.fd[next++];
    while (next < fds.count && out->cgroup.task_count < CGROUP_ENTRY_TASKS_MAX)
        out->cgroup.tasks[out->cgroup.task_count++] = fds.fd[next++];
    return 1;
}

static const char *step_words(enum spawn_step step)
{
    switch (step) {
    case STEP_ORDERS:
        return "cannot read its command";
    case STEP_CGROUP:
        return "cannot enter its cgroup";
    case STEP_DESCRIPTORS:
        return "cannot set up its descriptors";
    case STEP_OPEN_FILES:
        return "cannot set open_files, which must be within the supervisor's hard limit";
    case STEP_CAPABILITIES:
        return "cannot set capabilities";
    case STEP_IDENTITY:
        return "cannot change user and group, which only root may do";
    case STEP_SETUID:
        return "cannot allow setuid programs: without CAP_SYS_ADMIN that takes seccomp = off, and "
               "a supervisor not under NoNewPrivileges";
    case STEP_DIRECTORY:
        return "cannot change to the directory ";
    case STEP_FILTER:
        return "cannot load the seccomp_deny filter";
    case STEP_EXEC:
        return "cannot execute ";
    }
    return "cannot start";
}

void spawn_report_describe(const struct spawn_report *report, struct error *out)
{
    error_describe(out, report->errnum, "%s%.*s", step_words(report->step),
                   (int)sizeof(report->subject), report->subject);
}
