/* An eventfd rather than a defer source, which sd-event would always run ahead of waiting I/O. */
#include "daemon/chore.h"

#include <sys/eventfd.h>

#include "daemon/watch.h"

static int on_ring(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    (void)source, (void)events;
    struct chores *chores = userdata;
    struct chore *chore = TAILQ_FIRST(&chores->queue);
    if (chore) {
        chore_cancel(chores, chore);
        chore->run(chore->owner);
    }
    eventfd_t count;
    if (TAILQ_EMPTY(&chores->queue) && eventfd_read(fd, &count) == 0)
        chores->ringing = false;
    return 0;
}

int chores_init(struct chores *chores, sd_event *loop)
{
    TAILQ_INIT(&chores->queue);
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return fd < 0 ? -errno : watch_fd(loop, &chores->source, fd, EPOLLIN, on_ring, chores);
}

static void enqueue(struct chores *chores, struct chore *chore, bool first)
{
    if (chore->queued)
        return;
    chore->queued = true;
    if (first)
        TAILQ_INSERT_HEAD(&chores->queue, chore, link);
    else
        TAILQ_INSERT_TAIL(&chores->queue, chore, link);
    if (!chores->ringing)
        chores->ringing = eventfd_write(watched_fd(chores->source), 1) == 0;
}

void chore_request(struct chores *chores, struct chore *chore)
{
    enqueue(chores, chore, false);
}

void chore_request_first(struct chores *chores, struct chore *chore)
{
    enqueue(chores, chore, true);
}

void chore_cancel(struct chores *chores, struct chore *chore)
{
    if (chore->queued)
        TAILQ_REMOVE(&chores->queue, chore, link);
    chore->queued = false;
}
