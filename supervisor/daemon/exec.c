#include "daemon/exec.h"

#include <inttypes.h>

#include "daemon/launch.h"
#include "daemon/requests.h"
#include "daemon/setup.h"
#include "daemon/task.h"
#include "daemon/worker_address.h"

enum {
    STANDARD_STREAMS = 3,
};

struct exec {
    struct task task;
    struct client *client; /* NULL once it has gone */
    struct worker_address address;
};

static int prepare(void *owner, struct launch *launch, struct error *error)
{
    struct exec *exec = owner;
    struct client *client = exec->client;
    for (size_t i = 0; i < STANDARD_STREAMS; i++)
        launch->fds[SPAWN_STDIN + i] = take_fd(&client->fds.fd[i]);
    client->fds.count = 0;
    const json_t *arguments = json_object_get(client->request, "arguments");
    for (size_t i = 0; i < json_array_size(arguments); i++)
        if (strings_adopt(&launch->arguments, handover_load_text(json_array_get(arguments, i))) < 0)
            return fail_memory(error);
    /* The profile's variables may be built on $PORT. */
    int r = worker_address_reserve(&exec->address, exec->task.compartment, error);
    launch->facts.port = exec->address.port;
    launch->facts.socket = exec->address.path;
    return r ?: launch_environment(launch, error);
}

static void on_ended(void *owner)
{
    struct exec *exec = owner;
    const struct ending *ending = &exec->task.ending;
    if (exec->client) {
        if (ending->cause != CAUSE_EXITED)
            client_say(exec->client, "%s", ending_text(ending));
        client_finish(exec->client, ending_exit_status(ending));
        exec->client->exec = NULL;
    }
    worker_address_release(&exec->address);
    task_free(&exec->task);
    free(exec);
}

static const struct task_callbacks callbacks = {.prepare = prepare, .ended = on_ended};

static int exec_new(struct client *client)
{
    char leaf[32];
    snprintf(leaf, sizeof(leaf), "exec.%" PRIu64, ++client->supervisor->serial);
    auto_free struct exec *exec = calloc(1, sizeof(*exec));
    int r = exec ? task_init(&exec->task, request_compartment(client, 0), leaf, &callbacks, exec)
                 : -ENOMEM;
    if (r < 0)
        return r;
    exec->task.guest = true;
    exec->client = client;
    exec->address = WORKER_ADDRESS_NONE;
    client->exec = TAKE(exec);
    return 0;
}

/* One that has never started has yet to look up its user. */
static void set_up(struct client *client, struct compartment *compartment)
{
    if (!client_recall(client, "since"))
        client_remember(client, "since", ++client->supervisor->serial);
    if (compartment->trouble_at > client_recall(client, "since"))
        client_fail(client, EXIT_FAILED, "%s: %s", compartment_name(compartment),
                    ending_text(&compartment->trouble));
    else if (setup_for_guest(compartment) < 0)
        client_fail(client, EXIT_FAILED, "out of memory");
}

static void resume_exec(struct client *client)
{
    if (client->exec || !request_may_change(client))
        return;
    struct compartment *compartment = request_compartment(client, 0);
    if (!compartment || client->fds.count != STANDARD_STREAMS)
        client_fail(client, EXIT_USAGE, "exec needs a compartment and three open streams");
    else if (compartment->preparing)
        return;
    else if (!config_of(compartment)->command)
        client_fail(client, EXIT_FAILED, "%s has no workers", compartment_name(compartment));
    else if (compartment->frozen)
        client_fail(client, EXIT_FAILED, "%s is frozen; thaw it first",
                    compartment_name(compartment));
    else if (compartment->missing & SETUP_FOR_GUESTS)
        set_up(client, compartment);
    else if (exec_new(client) < 0)
        client_fail(client, EXIT_FAILED, "out of memory");
    else
        task_start(&client->exec->task);
}

const struct request_handler exec_request = {"exec", NULL, resume_exec};

void exec_abandon(struct client *client)
{
    struct exec *exec = TAKE(client->exec);
    if (!exec)
        return;
    exec->client = NULL;
    task_kill(&exec->task);
}

bool execs_are_ending(const struct supervisor *supervisor)
{
    const struct compartment *compartment;
    const struct task *task;
    TAILQ_FOREACH(compartment, &supervisor->compartments, link)
        TAILQ_FOREACH(task, &compartment->tasks, link)
            if (task->callbacks == &callbacks && !((const struct exec *)task->owner)->client)
                return true;
    return false;
}

json_t *exec_save(const struct client *client, struct handover *handover)
{
    if (!client->exec)
        return json_null();
    return json_pack("{s:o, s:o}", "task", task_save(&client->exec->task, handover), "address",
                     worker_address_save(&client->exec->address, handover));
}

int exec_load(struct client *client, const json_t *saved)
{
    if (!json_is_object(saved))
        return 0;
    int r = request_compartment(client, 0) ? exec_new(client) : -EPROTO;
    if (r < 0)
        return r;
    worker_address_load(json_object_get(saved, "address"), &client->exec->address);
    return task_load(&client->exec->task, json_object_get(saved, "task"));
}
