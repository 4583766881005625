/*
 * Admission in a running gate. A slot is a place in the queue's count, a unit of the gate's ledger,
 * a unit of its resource and, but for a moment after a failure, a place at a backend. They are
 * taken together or not at all, and only a client with a call holds them.
 */
#pragma once

#include "gate/stream.h"
#include "policy/admission.h"
#include "policy/breaker.h"
#include "policy/ledger.h"

struct proxy;
struct client;

TAILQ_HEAD(calls, call);

/* What the first waiter lacks that another process could free. */
enum hunger {
    HUNGER_NONE,
    HUNGER_SLOT,
    HUNGER_RESOURCE,
};

struct slots {
    struct admission admission;
    struct breaker breaker;
    bool backend_greets;  /* it has been seen to speak before its TCP client */
    uint64_t tenant_seed; /* for the board, if that has none yet */
    bool has_tenants_elsewhere;
    usec_t tenants_reviewed;
    struct ledger_account own, resource; /* resource.ledger may be NULL */
    ino_t resource_inode;
    struct stream bell;
    struct stream resource_bell;
    bool hears_resource; /* only around hunger, so that an idle gate sleeps */
    enum hunger hunger;
    bool awaiting_worker;
    struct calls calls, seeking; /* all, and those that need another backend */
    size_t stalled_calls;        /* waiting for their clients */
    size_t turned_away;          /* for want of room, since the last check of those */
    usec_t stalls_checked;
    /* The count of admissions at the last two marks. */
    uint64_t admitted_at_mark, admitted_at_mark_before;
    usec_t marked;
};

int slots_init(struct proxy *proxy);
/* `resource` and `bell` may be -1. Takes `bell`. */
int slots_configure(struct proxy *proxy, int resource, int bell, unsigned member);
/* After orders: sees what waiters may now hope for. */
void slots_review_workers(struct proxy *proxy);

/* Leaves the client with a call, waiting, or refused. `tenant` is a name. */
void slots_request(struct proxy *proxy, struct client *client, const void *tenant, size_t length);
/* Whether a request would be refused whatever its tenant. */
bool slots_would_refuse(const struct proxy *proxy);
bool slots_have_room(struct proxy *proxy);
/* Tells the breaker. Only a client's first word on a call counts. */
void slots_judge(struct proxy *proxy, struct client *client, enum outcome outcome);
/* Gives up the client's slot, or its place in the queue. */
void slots_leave(struct proxy *proxy, struct client *client);
/* How long a call may go on looking for another backend. */
usec_t slots_seek_until(const struct proxy *proxy, const struct call *call);
/* Hands out what is free. */
void slots_dispatch(struct proxy *proxy);

/* Once a turn. */
void slots_serve(struct proxy *proxy);
usec_t slots_due(const struct proxy *proxy);
