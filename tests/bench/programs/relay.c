/*
 * relay PORT UPSTREAM-PORT
 *
 * The floor for a proxy: one read and one write for each message, no parsing, no limit, no timer.
 */
#include <signal.h>

#include "common.h"

struct end {
    int fd;
    struct end *other;
};

/* As the gate does on loopback. */
static int unpace(int fd)
{
    MUST(setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno")));
    return fd;
}

static void admit(int epoll, int listener, long upstream)
{
    struct sockaddr_in address = loopback(upstream);
    struct end *ends = allocate(2, sizeof(*ends));
    ends[0] = (struct end){MUST(accept(listener, NULL, NULL)), &ends[1]};
    ends[1] = (struct end){unpace(tcp_socket(0)), &ends[0]};
    MUST(connect(ends[1].fd, (struct sockaddr *)&address, sizeof(address)));
    for (int i = 0; i < 2; i++)
        watch(epoll, EPOLL_CTL_ADD, ends[i].fd, EPOLLIN, &ends[i]);
}

static void pass_on(struct end *from)
{
    static char buffer[1 << 18];
    if (from->fd < 0)
        return;
    ssize_t got = recv(from->fd, buffer, sizeof(buffer), 0);
    if (got > 0 && send(from->other->fd, buffer, got, 0) == got)
        return;
    close(from->fd);
    close(from->other->fd);
    from->fd = from->other->fd = -1;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: relay PORT UPSTREAM-PORT");
    alarm(LIFETIME_SECONDS);
    signal(SIGPIPE, SIG_IGN);
    int listener = unpace(listen_on(number(argv[1])));
    int epoll = MUST(epoll_create1(0));
    watch(epoll, EPOLL_CTL_ADD, listener, EPOLLIN, NULL);
    for (;;) {
        struct epoll_event events[EVENTS_MAX];
        int count = epoll_wait(epoll, events, EVENTS_MAX, -1);
        for (int i = 0; i < count; i++)
            if (events[i].data.ptr)
                pass_on(events[i].data.ptr);
            else
                admit(epoll, listener, number(argv[2]));
    }
}
