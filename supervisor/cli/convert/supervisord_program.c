/* One [program:NAME] or [fcgi-program:NAME]: a compartment, or one for each of its processes. */
#include <inttypes.h>

#include "cli/convert/supervisord.h"

/* FastCGI expects on descriptor 0 what `protocol = direct` gives on 3. */
#define FASTCGI_SCRIPT "unset LISTEN_FDS LISTEN_FDNAMES LISTEN_PID; exec \"$@\" <&3 3<&-"

enum {
    DEFAULT_STOP_SECONDS = 10,
};

/* Gives whether it ever restarts. */
static bool write_restart(const struct program *program)
{
    const struct scope *scope = &program->scope;
    struct importer *importer = scope->importer;
    struct ini_section *section = program->section;
    const char *written = take_text(scope, section, "autorestart").text;
    struct setting_text codes = take_text(scope, section, "exitcodes");
    bool unexpected = !written || strcasecmp(written, "unexpected") == 0;
    bool restarts = unexpected || take_boolean(scope, section, "autorestart", true);
    importer_set(importer, "restart", unexpected ? "on-failure" : restarts ? "always" : "never");
    if (codes.text && !text_equal(codes.text, "0"))
        value_note(importer, codes.value, "left out (%.60s): only status 0 is a success",
                   codes.text);
    long seconds = take_integer(scope, section, "startsecs", 0, 0);
    if (seconds > 0)
        value_note(importer, ini_take(section, "startsecs"),
                   "left out (%ld): a worker is ready once it runs, unless `ready` names a check",
                   seconds);
    long retries = take_integer(scope, section, "startretries", 0, -1);
    if (retries > 0 || (retries == 0 && restarts))
        value_note(importer, ini_take(section, "startretries"), "left out (%ld): %s", retries,
                   restarts ? "restarts go on, ever more slowly, unless max_restarts is set"
                            : "with restart = never a failed start is not tried again");
    return restarts;
}

static void write_stop(const struct program *program)
{
    const struct scope *scope = &program->scope;
    struct importer *importer = scope->importer;
    struct setting_text name = take_text(scope, program->section, "stopsignal");
    struct error error;
    int signal;
    if (name.text && parse_signal(name.text, &signal, &error) < 0)
        value_error(importer, name.value, "%s", error.text);
    else if (name.text)
        importer_set(importer, "stop_signal", "%s", format_signal(signal).text + strlen("SIG"));
    long seconds = take_integer(scope, program->section, "stopwaitsecs", 0, DEFAULT_STOP_SECONDS);
    if (seconds != DEFAULT_STOP_SECONDS)
        importer_set(importer, "stop_timeout", "%lds", seconds);
    if (take_boolean(scope, program->section, "stopasgroup", false))
        importer_set(importer, "stop_group", "yes");
    if (!take_boolean(scope, program->section, "killasgroup", true))
        value_note(importer, ini_take(program->section, "killasgroup"),
                   "left out (false): no process outlives its worker");
}

/* One that may have ended for good by then would hold the later ones back, so none waits for it. */
static void write_life_cycle(const struct program *program, const char *name)
{
    struct daemon *daemon = program->daemon;
    struct importer *importer = daemon->importer;
    bool starts = take_boolean(&program->scope, program->section, "autostart", true);
    if (!starts)
        importer_set(importer, "autostart", "no");
    if (starts && daemon->earlier.count > 0) {
        conversion_note(importer->conversion, (struct place){.file = importer->input->name},
                        "priority became `after`, which also holds a compartment back while an "
                        "earlier one cannot start; remove it where the order does not matter");
        buffer_add(&importer->conversion->out, "after =");
        for (size_t i = 0; i < daemon->earlier.count; i++)
            buffer_printf(&importer->conversion->out, " %s", daemon->earlier.items[i]);
        buffer_add(&importer->conversion->out, "\n");
    }
    if (write_restart(program) && starts)
        conversion_check(importer->conversion, strings_add(&daemon->started, name));
    write_stop(program);
}

static void write_socket(const struct program *program)
{
    const struct scope *scope = &program->scope;
    struct importer *importer = scope->importer;
    struct setting_text url = take_text(scope, program->section, "socket");
    const char *path = text_after(url.text ?: "", "unix://");
    const char *address = path ?: text_after(url.text ?: "", "tcp://");
    if (!address) {
        conversion_error(importer->conversion, program->section->place,
                         "[%.100s] needs a socket, such as tcp://localhost:9000 or unix:///PATH",
                         program->section->name);
        return;
    }
    importer_set_path(importer, "listen", address, url.value->place);
    importer_set(importer, "protocol", "direct");
    if (!path)
        return;
    struct setting_text mode = take_text(scope, program->section, "socket_mode");
    struct setting_text owner = take_text(scope, program->section, "socket_owner");
    const char *group = strchr(owner.text ?: "", ':');
    if (mode.text)
        importer_set_path(importer, "listen_mode", mode.text, mode.value->place);
    if (group)
        importer_set_path(importer, "listen_group", group + 1, owner.value->place);
    value_note(importer, owner.value ?: url.value,
               "the socket belongs to the supervisor's user; listen_group and listen_mode say who "
               "else may connect");
}

static void write_command(const struct program *program, const struct process *process)
{
    static const char *const wrapper[] = {"sh", "-c", FASTCGI_SCRIPT, "sh"};
    struct importer *importer = program->scope.importer;
    auto_strings struct strings words = {0};
    bool fastcgi = text_after(program->section->name, "fcgi-");
    for (size_t i = 0; fastcgi && i < LENGTH(wrapper); i++)
        conversion_check(importer->conversion, strings_add(&words, wrapper[i]));
    for (size_t i = 0; i < process->words.count; i++)
        conversion_check(importer->conversion, strings_add(&words, process->words.items[i]));
    importer_set_command(importer, &words);
    if (process->words.count > 0 && text_equal(basename(process->words.items[0]), "sudo"))
        importer_set(importer, "setuid", "yes");
    if (fastcgi)
        write_socket(program);
}

static void write_compartment(const struct program *program, const struct process *process,
                              const struct variables *variables, const char *wanted)
{
    struct importer *importer = program->scope.importer;
    const struct numbering *numbering = &process->numbering;
    const char *name = importer_begin_compartment(importer, wanted, program->section->place);
    write_command(program, process);
    if (process->directory)
        importer_set_word(importer, "directory", process->directory);
    write_user(&program->scope, program->section);
    write_umask(&program->scope, program->section);
    for (size_t i = 0; i < process->environment.count; i++)
        importer_set_variable(importer, process->environment.items[i]);
    if (numbering->count > 1)
        importer_set(importer, "workers", "%" PRIu64, numbering->count);
    if (numbering->digits)
        importer_set(importer, "first_number", "%0*" PRIu64, numbering->digits, numbering->first);
    write_life_cycle(program, name);

    struct numbering first = *numbering;
    struct scope scope = program->scope;
    first.count = 1;
    scope.numbering = &first;
    scope.variables = variables;
    write_log(program, &scope);
    ini_note_unused(importer->conversion, program->section, "no equivalent");
}

/* False when the workers of one pool cannot tell themselves apart as the processes did. */
static bool write_processes(const struct program *program, struct numbering numbering)
{
    CLEANUP(process_free) struct process process = {.numbering = numbering};
    auto_variables struct variables variables = {0};
    /* After an error it goes on, to find those in the other keys. */
    bool whole = process_gather(program, &process, &variables);
    if (whole && process.numbering.unpoolable && !numbering.unpoolable)
        return false;
    bool by_process = whole && numbering.unpoolable && !strchr(process.name, *NAME_OPEN);
    write_compartment(program, &process, &variables,
                      by_process ? process.name : program->scope.program);
    return true;
}

void program_write(struct program *program)
{
    struct importer *importer = program->scope.importer;
    uint64_t count = (uint64_t)take_integer(&program->scope, program->section, "numprocs", 0, 1);
    uint64_t first =
        (uint64_t)take_integer(&program->scope, program->section, "numprocs_start", 0, 0);
    const struct ini_value *numprocs = ini_take(program->section, "numprocs");
    if (count == 0) {
        value_note(importer, numprocs, "[%.100s] is left out, since it has no processes",
                   program->section->name);
    } else if (count > WORKERS_MAX) {
        value_error(importer, numprocs, "it is past the limit of %d workers", WORKERS_MAX);
    } else if (!write_processes(program, (struct numbering){first, count, count, 0, false})) {
        value_note(importer, numprocs,
                   "each process of %.100s is a compartment, since a pool's workers cannot spell "
                   "process_num in all these ways",
                   program->scope.program);
        for (uint64_t i = 0; i < count && !conversion_has_failed(importer->conversion) &&
                             !conversion_is_spent(importer->conversion, numprocs->place);
             i++)
            write_processes(program, (struct numbering){first + i, 1, count, 0, true});
    }
}
