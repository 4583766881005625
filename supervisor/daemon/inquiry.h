/*
 * An errand that may never return, as on a dead file server. It owns all that its thread touches,
 * so whoever began it can walk away.
 */
#pragma once

#include "base/clock.h"
#include "base/error.h"

struct supervisor;
struct inquiry;

struct inquiry_kind {
    int (*ask)(struct inquiry *inquiry, struct error *error); /* in a thread */
    void (*answered)(struct inquiry *inquiry);                /* unless it was abandoned */
    void (*release)(struct inquiry *inquiry);                 /* last, in any case */
    void (*abandoned)(struct inquiry *inquiry);               /* may be NULL */
};

/* The first member of what its kind works on. */
struct inquiry {
    const struct inquiry_kind *kind;
    struct inquiry **holder; /* NULL once it is abandoned */
    struct error subject;    /* what it waits for, for a person */
    usec_t began;
    int result;
    struct error error;
};

/* `*holder` points at it until it is answered. On failure it is released. */
int inquiry_start(struct supervisor *supervisor, struct inquiry *inquiry, struct inquiry **holder,
                  struct error *error);
/* Clears `*holder`, which may be NULL. */
void inquiry_abandon(struct inquiry **holder);
