/*
 * A count of units that several processes share through memory, with no lock.
 *
 * Each process writes only its own seat, so one that dies at any instruction is undone by clearing
 * that seat. A taker counts itself in first and checks the sum afterwards: of two that race for the
 * last unit at least one sees the other, so `capacity` is never exceeded. A member's reserve is
 * never lent. Lent units go first to the hungry member that has borrowed least, then to the one
 * hungry longest; a hungry process that is stalled holds back one unit, and no more.
 *
 * After ledger_give(), a failed ledger_take() or the end of its hunger, a process must wake the
 * others if ledger_others_hunger(). After it begins to hunger, it must look for room once more.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/clock.h"

enum {
    LEDGER_SEATS = 16,
    LEDGER_MEMBERS = 8192,
};

struct ledger_seat {
    _Atomic uint32_t held;
    _Atomic uint32_t missed_at;  /* when a caller was turned away: milliseconds, wrapping; or 0 */
    _Atomic usec_t hungry_since; /* 0 when it wants nothing */
};

/* A compartment. It has several processes only while an old gate finishes its calls. */
struct ledger_member {
    _Atomic uint32_t reserve;
    struct ledger_seat seats[LEDGER_SEATS];
};

/* All zero when new. Pages past `member_count` are never touched. */
struct ledger {
    _Atomic uint32_t capacity;
    _Atomic uint32_t member_count, seat_count;
    struct ledger_member members[LEDGER_MEMBERS];
};

struct ledger_account {
    struct ledger *ledger;
    unsigned member, seat;
};

/* Sets the account to `held` units, room or not, and ends its hunger. */
void ledger_reset(const struct ledger_account *account, uint32_t held);
/* For a seat with no process. */
void ledger_vacate(const struct ledger_account *account);
bool ledger_has_room(const struct ledger_account *account);
bool ledger_take(const struct ledger_account *account);
void ledger_give(const struct ledger_account *account);
/* `since` is 0 to end it. */
void ledger_hunger(const struct ledger_account *account, usec_t since);
bool ledger_others_hunger(const struct ledger_account *account);
/* A caller that could not wait found no unit. Unlike hunger, this holds none back. */
void ledger_miss(const struct ledger_account *account, usec_t now);
/* Whether another that could use a unit of this account's hungers, or missed one `within` of now.
 */
bool ledger_is_wanted(const struct ledger_account *account, usec_t now, usec_t within);

unsigned ledger_seat_count(const struct ledger *ledger);
uint64_t ledger_held(const struct ledger *ledger, unsigned member);
