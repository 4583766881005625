#include "daemon/metrics_server.h"

#include <fcntl.h>

#include "daemon/control.h"
#include "daemon/ending.h"
#include "daemon/events.h"
#include "daemon/listener.h"
#include "daemon/report_depth.h"
#include "daemon/watch.h"
#include "policy/backoff.h"

#define LEAST_BACKOFF (100 * MILLISECOND)
#define MOST_BACKOFF (30 * SECOND)
/* However hard it is scraped, the supervisor has time for its compartments. */
#define RATE_WINDOW (100 * MILLISECOND)

enum {
    SCRAPES_PER_WINDOW = 5,
};

struct metrics_server {
    struct supervisor *supervisor;
    int listener;
    struct cgroup_group cgroup;
    struct child child;
    sd_event_source *channel;
    struct timer restart;
    usec_t started_at;
    uint64_t failures;
};

static int on_ring(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    (void)source, (void)events;
    struct metrics_server *server = userdata;
    char byte;
    ssize_t got = recv(fd, &byte, 1, MSG_DONTWAIT);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        watch_end(&server->channel);
    if (got <= 0)
        return 0;
    json_t *request = json_pack("{s:s, s:i}", "command", "status", "depth", REPORT_DETAILED);
    auto_close int reply = control_serve(server->supervisor, request);
    message_send(fd, &byte, 1, &(struct message_fds){{reply}, reply >= 0}, MSG_DONTWAIT);
    return 0;
}

static void try_again(struct metrics_server *server, const char *why)
{
    watch_end(&server->channel);
    server->failures = backoff_count(server->failures, clock_now() - server->started_at);
    timer_in(&server->restart,
             backoff_delay(server->failures, LEAST_BACKOFF, MOST_BACKOFF, (uint32_t)random()));
    event_emit(server->supervisor, NULL, NO_WORKER, "metrics",
               "the metrics server: %s; starting another", why);
}

static void on_server_exit(void *owner, int status)
{
    CLEANUP(ending_clear) struct ending ending = {0};
    ending_from_wait_status(&ending, status);
    try_again(owner, ending_text(&ending));
}

static int spawn(struct metrics_server *server, struct error *error)
{
    struct supervisor *supervisor = server->supervisor;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, errno, "cannot make a socket");
    auto_close int theirs = ends[1];
    int r = watch_fd(supervisor->loop, &server->channel, ends[0], EPOLLIN, on_ring, server);
    r = r < 0 ? r : sd_event_source_set_ratelimit(server->channel, RATE_WINDOW, SCRAPES_PER_WINDOW);
    if (r < 0)
        return fail_errno(error, r, "cannot watch a socket");
    r = cgroup_group_create(&server->cgroup, GROUP_CONTROLLERS, error);
    struct message_fds fds = {{server->listener, theirs}, 2};
    return r < 0 ? r
                 : helper_start(supervisor, HELPER_METRICS, NULL,
                                supervisor_has_cgroups(supervisor) ? &server->cgroup : NULL, &fds,
                                &server->child, error);
}

static void start_process(void *owner)
{
    struct metrics_server *server = owner;
    struct error error;
    server->started_at = clock_now();
    if (spawn(server, &error) < 0)
        try_again(server, error.text);
}

int metrics_server_start(struct supervisor *supervisor)
{
    struct metrics_server *server = supervisor->metrics = calloc(1, sizeof(*server));
    if (!server)
        return -ENOMEM;
    server->supervisor = supervisor;
    server->listener = -1;
    server->child = (struct child){.exited = on_server_exit, .owner = server};
    cgroup_group_init(&server->cgroup, &supervisor->tree, NULL, "metrics", "");
    return timer_init(&server->restart, supervisor->loop, start_process, server);
}

int metrics_server_listener(const struct supervisor *supervisor)
{
    return supervisor->metrics->listener;
}

int metrics_server_open(const struct profile *profile, int reusable, int *out, struct error *error)
{
    const struct endpoint *endpoint = &profile->instance.metrics;
    *out = -1;
    if (!endpoint->host && !endpoint->path)
        return 0;
    struct listen_request request = {endpoint, profile->instance.control_group, NOT_SET};
    int fd = listener_open(&request, reusable, error);
    if (fd < 0)
        return fail(error, fd, "metrics: %s", error->text);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    *out = fd;
    return 0;
}

void metrics_server_serve(struct supervisor *supervisor, int listener)
{
    struct metrics_server *server = supervisor->metrics;
    if (listeners_are_one(listener, server->listener)) {
        close(listener);
        return;
    }
    child_abandon(supervisor, &server->child);
    watch_end(&server->channel);
    timer_at(&server->restart, NEVER);
    listener_discard(&server->listener);
    server->listener = listener;
    if (listener >= 0)
        start_process(server);
}

json_t *metrics_server_report(const struct supervisor *supervisor)
{
    const struct metrics_server *server = supervisor->metrics;
    if (server->listener < 0)
        return json_null();
    return json_pack("{s:o, s:o}", "address", listener_report(server->listener), "pid",
                     server->child.pid > 0 ? json_integer(server->child.pid) : json_null());
}
