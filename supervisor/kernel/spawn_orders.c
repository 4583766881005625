/*
 * The file is an image that needs only its pointers adjusted, since each page of library code or
 * heap that a forked process touches costs it a fault.
 */
#include "kernel/spawn_orders.h"

#include "base/files.h"

enum {
    SLOTS_AFTER_LIST = 2,     /* a spare one, and the NULL */
    IMAGE_SIZE_MAX = 8 << 20, /* exec takes 6 MiB at most */
};

union slot {
    size_t offset; /* into the text, in the file */
    char *pointer;
};

/* After the slots come the groups, and then the text, which begins with the directory. */
struct image {
    struct spawn_settings settings;
    size_t group_count, slot_count;
    size_t environment, denied_calls; /* the first slot of each; the arguments have slot 0 */
    union slot slots[];
};

/* Gives the number of slots that are then in use. */
static size_t append_list(struct buffer *slots, struct buffer *text, char *const *list)
{
    for (; list && *list; list++) {
        buffer_append(slots, &(union slot){.offset = text->length}, sizeof(union slot));
        buffer_append(text, *list, strlen(*list) + 1);
    }
    buffer_append(slots, (union slot[SLOTS_AFTER_LIST]){0}, SLOTS_AFTER_LIST * sizeof(union slot));
    return (slots->length - sizeof(struct image)) / sizeof(union slot);
}

int spawn_orders_write(const struct spawn_orders *orders)
{
    struct image image = {.settings = orders->settings, .group_count = orders->group_count};
    auto_buffer struct buffer bytes = {0};
    auto_buffer struct buffer text = {0};
    buffer_append(&bytes, &image, sizeof(image));
    buffer_append(&text, orders->directory, strlen(orders->directory) + 1);
    image.environment = append_list(&bytes, &text, orders->arguments);
    image.denied_calls = append_list(&bytes, &text, orders->environment);
    image.slot_count = append_list(&bytes, &text, orders->denied_calls);
    buffer_append(&bytes, orders->groups, orders->group_count * sizeof(gid_t));
    buffer_append(&bytes, text.data, text.length);
    if (bytes.failed || text.failed)
        return -ENOMEM;
    memcpy(bytes.data, &image, sizeof(image));
    return memory_file("orders", bytes.data, bytes.length);
}

int spawn_orders_read(int fd, struct spawn_orders *out)
{
    /* Only the pages that the file fills are ever touched. */
    static _Alignas(struct image) char room[IMAGE_SIZE_MAX];
    ssize_t size = read(fd, room, sizeof(room));
    if (size < 0 || size == sizeof(room))
        return size < 0 ? -errno : -E2BIG;
    struct image *image = (struct image *)(void *)room;
    gid_t *groups = (gid_t *)(void *)(image->slots + image->slot_count);
    char *text = (char *)(groups + image->group_count);
    for (union slot *slot = image->slots; slot < image->slots + image->slot_count; slot++)
        slot->pointer = slot->offset ? text + slot->offset : NULL;
    *out = (struct spawn_orders){
        .settings = image->settings,
        .groups = groups,
        .group_count = image->group_count,
        .directory = text,
        .arguments = &image->slots[0].pointer,
        .environment = &image->slots[image->environment].pointer,
        .denied_calls = &image->slots[image->denied_calls].pointer,
    };
    return 0;
}
