#include "daemon/requests.h"

#include "daemon/drill.h"
#include "daemon/roster.h"
#include "profile/suggest.h"

const struct request_handler *request_handler_find(const char *command)
{
    static const struct request_handler *const handlers[] = {
        &status_request, &wait_request, &events_request,  &logs_request,  &exec_request,
        &reload_request, &set_request,  &upgrade_request, &drill_request,
    };
    for (size_t i = 0; i < LENGTH(handlers); i++)
        if (text_equal(handlers[i]->command, command))
            return handlers[i];
    return request_action_find(command);
}

static const char *name_at(const struct client *client, size_t index)
{
    return json_string_value(json_array_get(json_object_get(client->request, "names"), index));
}

struct compartment *request_compartment(const struct client *client, size_t index)
{
    return roster_find(client->supervisor, name_at(client, index));
}

static void refuse_name(struct client *client, const char *name)
{
    struct suggestion suggestion = {.typed = name};
    const struct compartment *compartment;
    TAILQ_FOREACH(compartment, &client->supervisor->compartments, link)
        suggestion_consider(&suggestion, compartment_name(compartment));
    if (suggestion.best)
        client_fail(client, EXIT_USAGE, "no compartment is named '%s'; did you mean '%s'?", name,
                    suggestion.best);
    else
        client_fail(client, EXIT_USAGE,
                    "no compartment is named '%s'; 'bulkhead status' lists them", name);
}

bool request_names_exist(struct client *client)
{
    for (size_t i = 0; name_at(client, i); i++)
        if (!request_compartment(client, i)) {
            refuse_name(client, name_at(client, i));
            return false;
        }
    return true;
}

bool request_may_change(struct client *client)
{
    if (client->supervisor->stopping)
        client_fail(client, EXIT_FAILED, "the supervisor is stopping");
    if (client->finished || !request_names_exist(client))
        return false;
    const struct compartment *compartment;
    for (size_t i = 0; (compartment = request_compartment(client, i)); i++)
        if (compartment->leaving)
            client_fail(client, EXIT_FAILED, "a reload is removing %s",
                        compartment_name(compartment));
    return !client->finished;
}
