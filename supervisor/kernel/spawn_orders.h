/* What a new process is to become. It travels in a memfd, which only that process reads. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

struct spawn_settings {
    bool change_identity, allow_setuid, die_with_supervisor;
    uid_t uid;
    gid_t gid;
    mode_t umask;
    uint64_t capabilities;
    struct rlimit open_files;
};

struct spawn_orders {
    struct spawn_settings settings;
    const gid_t *groups;
    size_t group_count;
    const char *directory;
    char *const *arguments, *const *environment, *const *denied_calls; /* each ends in NULL */
};

/* Gives a memfd. */
int spawn_orders_write(const struct spawn_orders *orders);
/* Once, in the new process. `environment` has room for one more. */
int spawn_orders_read(int fd, struct spawn_orders *out);
