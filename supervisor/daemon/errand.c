#include "daemon/errand.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/queue.h>

#include "daemon/supervisor.h"
#include "daemon/watch.h"
#include "kernel/process.h"

struct errands {
    int finished; /* the write end of a pipe that carries each finished errand's address */
    LIST_HEAD(, errand) running;
    sd_event_source *source;
};

struct errand {
    LIST_ENTRY(errand) link;
    void (*work)(void *data);
    void (*done)(void *data);
    void *data;
    int finished;
};

static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    errand->work(errand->data);
    while (write(errand->finished, &errand, sizeof(errand)) < 0 && errno == EINTR)
        continue;
    return NULL;
}

static int on_finished(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    (void)source, (void)events, (void)userdata;
    struct errand *errand;
    if (read(fd, &errand, sizeof(errand)) != sizeof(errand))
        return 0;
    LIST_REMOVE(errand, link);
    errand->done(errand->data);
    free(errand);
    return 0;
}

int errand_start(struct supervisor *supervisor, void (*work)(void *data), void (*done)(void *data),
                 void *data)
{
    struct errand *errand = malloc(sizeof(*errand));
    if (!errand)
        return -ENOMEM;
    *errand = (struct errand){
        .work = work, .done = done, .data = data, .finished = supervisor->errands->finished};
    pthread_t thread;
    int r = pthread_create(&thread, NULL, run_errand, errand);
    if (r != 0) {
        free(errand);
        return -r;
    }
    pthread_detach(thread);
    LIST_INSERT_HEAD(&supervisor->errands->running, errand, link);
    return 0;
}

bool errands_are_running(const struct supervisor *supervisor)
{
    return !LIST_EMPTY(&supervisor->errands->running) || process_threads(getpid()) > 1;
}

int errands_start(struct supervisor *supervisor)
{
    /* Errands are brief, and an arena for each thread would only hold on to memory. */
    mallopt(M_ARENA_MAX, 1);
    struct errands *errands = supervisor->errands = calloc(1, sizeof(*errands));
    int ends[2];
    if (!errands || pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    errands->finished = ends[1];
    return watch_fd(supervisor->loop, &errands->source, ends[0], EPOLLIN, on_finished, errands);
}
