#include "cli/convert/import.h"

#include <glob.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/files.h"
#include "cli/commands.h"
#include "cli/convert/result.h"
#include "profile/source.h"

static int stops_search(const char *path, int errnum)
{
    (void)path;
    return errnum != ENOENT && errnum != ENOTDIR;
}

static int match_files(void *context, const char *pattern, struct strings *paths)
{
    glob_t found;
    (void)context;
    int code = glob(pattern, GLOB_NOESCAPE, stops_search, &found);
    int r = code == GLOB_NOSPACE ? -ENOMEM : code == GLOB_ABORTED ? as_negative(errno) : 0;
    for (size_t i = 0; code == 0 && i < found.gl_pathc; i++)
        r = r ?: strings_add(paths, found.gl_pathv[i]);
    globfree(&found);
    return r;
}

/* Not a pipe, which would wait for ever. */
static int read_beside(void *context, const char *path, struct buffer *out)
{
    struct stat status;
    (void)context;
    if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
        return -ENODEV;
    return read_file(AT_FDCWD, path, PROFILE_SIZE_MAX, out);
}

/* An absolute path keeps its links: /srv/current must go on meaning whichever release it names. */
static char *folder_of(const char *path, const char *resolved)
{
    const char *slash = strrchr(path, '/');
    bool keeps =
        *path == '/' && slash > path && !text_after(path, "/dev/") && !text_after(path, "/proc/");
    return keeps ? strndup(path, (size_t)(slash - path)) : strdup(resolved);
}

static int run_import(const struct invocation *invocation)
{
    static const struct import_files files = {match_files, read_beside, NULL};
    const char *path =
        text_equal(invocation->operands[0], "-") ? "/dev/stdin" : invocation->operands[0];
    CLEANUP(source_free) struct profile_source *source = NULL;
    CLEANUP(findings_free) struct findings findings = {0};
    auto_buffer struct buffer profile = {0};
    struct utsname system = {0};
    struct stat status;
    struct error error;
    int r = stat(path, &status) == 0 && S_ISDIR(status.st_mode)
                ? -EISDIR
                : source_read(path, &source, &error);
    r = r ?: source->files.items[0].failure;
    if (r < 0) {
        complain("cannot read %s: %s", path, source_failure_text(r));
        return r == -ENOMEM ? EXIT_FAILED : EXIT_USAGE;
    }
    uname(&system);
    const struct source_file *file = &source->files.items[0];
    auto_free char *folder = folder_of(path, file->folder);
    struct import_input input = {path, folder, &file->bytes, system.nodename, &files};
    r = folder ? import_profile(&input, &profile, &findings) : -ENOMEM;
    return result_print(r, &profile, &findings);
}

const struct command import_command = {
    .name = "import",
    .operands = "FILE",
    .least = 1,
    .most = 1,
    .summary = "Print the profile for a supervisord configuration or a Procfile",
    .details = "The profile runs the same commands, with no limits yet: `advise` suggests them.\n"
               "What has no equivalent is named on stderr and in a comment. Run it with the\n"
               "environment that supervisord has. A FILE of - is the standard input.",
    .run = run_import,
};
