#include "daemon/launcher.h"

#include "daemon/compartment.h"
#include "daemon/spawners.h"
#include "daemon/task.h"

enum {
    /* So a new one is never far from the front, and a spawner's socket never fills. */
    REQUESTS_MAX = 4,
};

struct launcher {
    TAILQ_HEAD(, compartment) turns;
    struct chore chore;
};

void launcher_resume(struct supervisor *supervisor)
{
    struct launcher *launcher = supervisor->launcher;
    if (!TAILQ_EMPTY(&launcher->turns) && spawners_requests(supervisor) < REQUESTS_MAX)
        chore_request(&supervisor->chores, &launcher->chore);
}

static void take_turn(void *owner)
{
    struct supervisor *supervisor = owner;
    struct launcher *launcher = supervisor->launcher;
    struct compartment *compartment = TAILQ_FIRST(&launcher->turns);
    if (!compartment || spawners_requests(supervisor) >= REQUESTS_MAX)
        return;
    TAILQ_REMOVE(&launcher->turns, compartment, turn_link);
    TAILQ_INSERT_TAIL(&launcher->turns, compartment, turn_link);
    struct task *task = TAILQ_FIRST(&compartment->queued);
    struct error error;
    if (spawners_ask_for(task, &error) < 0)
        task_fail_to_start(task, error.text);
    else
        task_instruct(task);
    launcher_resume(supervisor);
}

void launcher_submit(struct task *task)
{
    struct compartment *compartment = task->compartment;
    struct launcher *launcher = compartment->supervisor->launcher;
    /* A lone start, as after a crash, goes ahead of the bookkeeping that the crash left. */
    if (TAILQ_EMPTY(&launcher->turns) && spawners_requests(compartment->supervisor) == 0)
        chore_request_first(&compartment->supervisor->chores, &launcher->chore);
    if (TAILQ_EMPTY(&compartment->queued))
        TAILQ_INSERT_TAIL(&launcher->turns, compartment, turn_link);
    TAILQ_INSERT_TAIL(&compartment->queued, task, queue_link);
    launcher_resume(compartment->supervisor);
}

void launcher_withdraw(struct task *task)
{
    struct compartment *compartment = task->compartment;
    TAILQ_REMOVE(&compartment->queued, task, queue_link);
    if (TAILQ_EMPTY(&compartment->queued))
        TAILQ_REMOVE(&compartment->supervisor->launcher->turns, compartment, turn_link);
}

int launcher_start(struct supervisor *supervisor)
{
    struct launcher *launcher = supervisor->launcher = calloc(1, sizeof(*launcher));
    if (!launcher)
        return -ENOMEM;
    TAILQ_INIT(&launcher->turns);
    launcher->chore = (struct chore){.run = take_turn, .owner = supervisor};
    return 0;
}
