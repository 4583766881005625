/* Work put off to a later turn of the event loop, where it takes turns with everything else. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>
#include <systemd/sd-event.h>

struct chore {
    void (*run)(void *owner);
    void *owner;
    bool queued;
    TAILQ_ENTRY(chore) link;
};

struct chores {
    TAILQ_HEAD(, chore) queue;
    sd_event_source *source;
    bool ringing;
};

int chores_init(struct chores *chores, sd_event *loop);
/* However often it is requested before its turn, it runs once. */
void chore_request(struct chores *chores, struct chore *chore);
/* The same, but ahead of those that wait, unless it is one of them. */
void chore_request_first(struct chores *chores, struct chore *chore);
void chore_cancel(struct chores *chores, struct chore *chore);
