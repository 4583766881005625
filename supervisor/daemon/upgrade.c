#include "daemon/upgrade.h"

#include <signal.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "base/files.h"
#include "daemon/checker.h"
#include "daemon/errand.h"
#include "daemon/events.h"
#include "daemon/exec.h"
#include "daemon/monitor.h"
#include "daemon/pool.h"
#include "daemon/reload.h"
#include "daemon/requests.h"
#include "daemon/setup.h"
#include "daemon/snapshot.h"
#include "daemon/spawners.h"
#include "daemon/upgrade_proof.h"

#define PATIENCE (60 * SECOND)
#define PROOF_PATIENCE (20 * SECOND)
#define ERRAND_PATIENCE (3 * SECOND)
#define LULL_PAUSE MILLISECOND
/* Checks are held back for this long at most, and then get as long to themselves. */
#define LONGEST_LULL (2 * SECOND)

enum phase {
    PHASE_BEFORE_PROOF,
    PHASE_PROVING,
    PHASE_PROVEN,
    PHASE_LULL, /* no check starts */
};

struct upgrade {
    struct supervisor *supervisor;
    json_t *request; /* gets "failure" if it fails */
    enum phase phase;
    usec_t deadline, lull_began;
    usec_t held_since; /* by nothing but errands, or NEVER */
    struct timer timer;
    struct child prover;
    int verdict;
    struct stat program; /* as it was proven */
    bool reload_deferred;
};

static void upgrade_free(struct upgrade *upgrade)
{
    if (upgrade->reload_deferred)
        raise(SIGHUP);
    upgrade->supervisor->upgrade = NULL;
    child_abandon(upgrade->supervisor, &upgrade->prover);
    timer_free(&upgrade->timer);
    close_fd(&upgrade->verdict);
    json_decref(upgrade->request);
    free(upgrade);
}

static void give_up(struct upgrade *upgrade, const char *why)
{
    json_integer_set(json_object_get(upgrade->request, "failed"), true);
    json_object_set_new(upgrade->request, "failure", handover_save_text(why));
    event_emit(upgrade->supervisor, NULL, NO_WORKER, "refused",
               "upgrade refused, and this supervisor carries on: %s", why);
    upgrade_free(upgrade);
}

/* What cannot be written down, and may take a while. */
static const char *lasting_obstacle(const struct supervisor *supervisor)
{
    const struct compartment *compartment;
    TAILQ_FOREACH(compartment, &supervisor->compartments, link)
        if (compartment->leaving || compartment->gate_closing || setup_writes_cgroups(compartment))
            return "a compartment's removal, a gate's closing or a change of limits";
    if (reload_is_busy(supervisor))
        return "a reload";
    return execs_are_ending(supervisor) ? "an exec" : NULL;
}

static const char *passing_obstacle(const struct supervisor *supervisor)
{
    const struct compartment *compartment;
    TAILQ_FOREACH(compartment, &supervisor->compartments, link)
        if (checkers_remain(compartment))
            return "a check";
    return spawners_requests(supervisor) > 0 ? "a start" : NULL;
}

static void begin_lull(struct upgrade *upgrade)
{
    upgrade->phase = PHASE_LULL;
    upgrade->lull_began = clock_now();
    struct compartment *compartment;
    TAILQ_FOREACH(compartment, &upgrade->supervisor->compartments, link)
        FOREACH_WORKER(worker, compartment)
            monitor_drop_check(worker);
}

/* Gives what is in the way, if anything is. */
static const char *seek_lull(struct upgrade *upgrade)
{
    const char *obstacle = lasting_obstacle(upgrade->supervisor);
    /* exec waits for every thread to end, and one on a dead disk cannot be made to. */
    bool held = !obstacle && errands_are_running(upgrade->supervisor);
    upgrade->held_since = held ? MIN(upgrade->held_since, clock_now()) : NEVER;
    if (held)
        obstacle = "work on a file";
    if (upgrade->phase == PHASE_BEFORE_PROOF)
        return obstacle;
    usec_t since = clock_now() - upgrade->lull_began;
    if (upgrade->phase == PHASE_PROVEN && !obstacle && since >= 2 * LONGEST_LULL)
        begin_lull(upgrade);
    else if (since >= LONGEST_LULL)
        upgrade->phase = PHASE_PROVEN;
    return obstacle ?: passing_obstacle(upgrade->supervisor);
}

static void on_proof(void *owner, int status)
{
    struct upgrade *upgrade = owner;
    char verdict[sizeof(struct error)] = "";
    bool said = pread(upgrade->verdict, verdict, sizeof(verdict) - 1, 0) > 0;
    if (status == 0 && text_equal(verdict, PROVEN)) {
        upgrade->phase = PHASE_PROVEN;
        timer_in(&upgrade->timer, 0);
        return;
    }
    CLEANUP(ending_clear) struct ending ending = {0};
    ending_from_wait_status(&ending, status);
    struct error why;
    error_describe(&why, 0, "%s cannot take over: %s%s", upgrade->supervisor->origin.program,
                   said ? "" : "it gave no answer, and ", said ? verdict : ending_text(&ending));
    give_up(upgrade, why.text);
}

static int begin_proof(struct upgrade *upgrade, struct error *error)
{
    struct supervisor *supervisor = upgrade->supervisor;
    if (stat(supervisor->origin.program, &upgrade->program) < 0)
        return fail_errno(error, errno, "cannot find %s", supervisor->origin.program);
    struct handover handover = {0};
    auto_close int state = snapshot_write(supervisor, &handover);
    buffer_free(&handover.fds);
    upgrade->verdict = memory_file("verdict", NULL, 0);
    if (state < 0 || upgrade->verdict < 0)
        return fail_errno(error, MIN(state, upgrade->verdict), "cannot write down the state");
    upgrade->phase = PHASE_PROVING;
    timer_in(&upgrade->timer, PROOF_PATIENCE);
    struct message_fds fds = {{state, upgrade->verdict}, 2};
    return helper_start_installed(supervisor, UPGRADE_PROOF_COMMAND, &fds, &upgrade->prover, error);
}

static void set_close_on_exec(const json_t *fds, int flag)
{
    for (size_t i = 0; i < json_array_size(fds); i++)
        fcntl((int)json_integer_value(json_array_get(fds, i)), F_SETFD, flag);
}

/* Returns only if it fails. */
static int hand_over(struct upgrade *upgrade, struct error *error)
{
    struct supervisor *supervisor = upgrade->supervisor;
    const char *program = supervisor->origin.program;
    struct stat now;
    if (stat(program, &now) < 0 || now.st_ino != upgrade->program.st_ino ||
        memcmp(&now.st_ctim, &upgrade->program.st_ctim, sizeof(now.st_ctim)) != 0)
        return fail(error, ESTALE, "%s changed while it was being tried", program);
    struct handover handover = {0};
    auto_close int state = snapshot_write(supervisor, &handover);
    char number[16];
    snprintf(number, sizeof(number), "%d", handover_keep(&handover, state));
    json_auto_t *kept = handover_list(&handover);
    buffer_free(&handover.fds);
    int r = state < 0 ? state : !kept || setenv(UPGRADE_VARIABLE, number, true) < 0 ? -ENOMEM : 0;
    if (r == 0) {
        set_close_on_exec(kept, 0);
        sd_notify(false, "WATCHDOG=1");
        if (upgrade->reload_deferred)
            raise(SIGHUP);
        execv(program, supervisor->options.arguments);
        r = -errno;
        set_close_on_exec(kept, FD_CLOEXEC);
        unsetenv(UPGRADE_VARIABLE);
    }
    return fail_errno(error, r, "cannot execute %s", program);
}

static void advance(void *owner)
{
    struct upgrade *upgrade = owner;
    const char *obstacle = upgrade->phase == PHASE_PROVING ? NULL : seek_lull(upgrade);
    struct error error;
    int r = 0;
    if (upgrade->supervisor->stopping)
        r = fail(&error, ECANCELED, "the supervisor is stopping");
    else if (upgrade->phase == PHASE_PROVING)
        r = fail(&error, ETIMEDOUT, "%s gave no answer in %s", upgrade->supervisor->origin.program,
                 format_time(PROOF_PATIENCE).text);
    else if (clock_now() > clock_add(upgrade->held_since, ERRAND_PATIENCE))
        r = fail(&error, ETIMEDOUT, "a file or a look-up has not answered in %s",
                 format_time(ERRAND_PATIENCE).text);
    else if (obstacle && clock_now() > upgrade->deadline)
        r = fail(&error, ETIMEDOUT, "%s has not ended in %s", obstacle, format_time(PATIENCE).text);
    else if (obstacle)
        timer_in(&upgrade->timer, LULL_PAUSE);
    else
        r = (upgrade->phase == PHASE_BEFORE_PROOF ? begin_proof : hand_over)(upgrade, &error);
    if (r < 0)
        give_up(upgrade, error.text);
}

static int upgrade_begin(struct client *client)
{
    struct supervisor *supervisor = client->supervisor;
    struct upgrade *upgrade = supervisor->upgrade = malloc(sizeof(*upgrade));
    if (!upgrade)
        return -ENOMEM;
    *upgrade = (struct upgrade){
        .supervisor = supervisor,
        .request = json_incref(client->request),
        .deadline = clock_now() + PATIENCE,
        .held_since = NEVER,
        .prover = {.exited = on_proof, .owner = upgrade},
        .verdict = -1,
    };
    client_remember(client, "failed", false);
    if (client->broken || timer_init(&upgrade->timer, supervisor->loop, advance, upgrade) < 0) {
        upgrade_free(upgrade);
        return -ENOMEM;
    }
    timer_in(&upgrade->timer, 0);
    return 0;
}

/* The new program finds this request begun and not failed, and so answers it. */
static void resume_upgrade(struct client *client)
{
    /* A drill cannot be carried over, so it is waited out. */
    if (client->supervisor->upgrade || client->supervisor->drill)
        return;
    auto_free char *failure = handover_load_text(json_object_get(client->request, "failure"));
    if (client_recall(client, "failed"))
        client_fail(client, EXIT_FAILED, "%s; the running supervisor carries on",
                    failure ?: "failed");
    else if (json_object_get(client->request, "failed"))
        client_finish(client, EXIT_DONE);
    else if (request_may_change(client) && upgrade_begin(client) < 0)
        client_fail(client, EXIT_FAILED, "out of memory");
}

const struct request_handler upgrade_request = {"upgrade", NULL, resume_upgrade};

bool upgrade_holds_checks(const struct upgrade *upgrade)
{
    return upgrade && upgrade->phase == PHASE_LULL;
}

void upgrade_defer_reload(struct upgrade *upgrade)
{
    upgrade->reload_deferred = true;
}
