/* The live directory's server, asked as a relay asks it. */
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/file.h"
#include "files/live/held.h"
#include "files/live/known.h"
#include "files/live/lane.h"
#include "files/live/twins.h"
#include "test/support/made_up_tree.h"
#include "test/support/served_tree.h"
#include "test/support/stream_pair.h"

enum { TOP = FUSE_ROOT_ID };

static const struct server *server;
static _Thread_local struct {
    struct fuse_out_header header;
    union {
        struct fuse_entry_out entry;
        struct fuse_open_out open;
        char bytes[MESSAGE_BYTES / 8];
    };
} reply;

/* Returns the error. The names end with NULL. */
static int ask(uint32_t opcode, uint64_t inode, const void *in, size_t in_bytes, ...)
{
    AUTO_STRBUF struct strbuf request = {0};
    va_list names;
    strbuf_add(&request, &(struct fuse_in_header){0, opcode, 0, inode},
               sizeof(struct fuse_in_header));
    strbuf_add(&request, in, in_bytes);
    va_start(names, in_bytes);
    for (const char *name; (name = va_arg(names, const char *));)
        strbuf_add(&request, name, strlen(name) + 1);
    va_end(names);
    server_answer(server, 1, request.data, request.length, &reply);
    return -reply.header.error;
}

#define NOTHING "", 0
#define IN(kind, ...) &(struct fuse_##kind##_in){__VA_ARGS__}, sizeof(struct fuse_##kind##_in)

static uint64_t find(uint64_t parent, const char *name)
{
    assert_int_equal(ask(FUSE_LOOKUP, parent, NOTHING, name, NULL), 0);
    return reply.entry.nodeid;
}

/* Its id is left in the reply. */
static uint64_t create(const char *name, mode_t mode)
{
    assert_int_equal(ask(FUSE_CREATE, TOP, IN(create, O_RDWR, mode), name, NULL), 0);
    return ((const struct fuse_open_out *)(&reply.entry + 1))->fh;
}

static int check_outside(void **state)
{
    (void)state;
    served_reset();
    return served_has_touched_outside() ? -1 : 0;
}

static void the_watch_notices_a_read_and_a_change_outside(void **state)
{
    (void)state;
    free(file_read_line("%s/served/to-file", tree_root()));
    assert_true(served_has_touched_outside());
    assert_int_equal(chmod(tree_expand("@/served/folder/up"), 0700), 0);
    assert_true(served_has_touched_outside());
}

static void a_name_is_one_component(void **state)
{
    (void)state;
    const char *const names[] = {
        "", ".", "..", "../secret", "to-folder/", "to-folder/secret", tree_expand("@/secret")};
    const uint64_t file = find(TOP, "file");
    for (size_t i = 0; i < LENGTH(names); i++) {
        assert_int_equal(ask(FUSE_LOOKUP, TOP, NOTHING, names[i], NULL), EINVAL);
        assert_int_equal(ask(FUSE_UNLINK, TOP, NOTHING, names[i], NULL), EINVAL);
        assert_int_equal(ask(FUSE_RMDIR, TOP, NOTHING, names[i], NULL), EINVAL);
        assert_int_equal(ask(FUSE_SYMLINK, TOP, NOTHING, names[i], "file", NULL), EINVAL);
        assert_int_equal(ask(FUSE_MKDIR, TOP, IN(mkdir, 0700), names[i], NULL), EINVAL);
        assert_int_equal(ask(FUSE_MKNOD, TOP, IN(mknod, S_IFIFO), names[i], NULL), EINVAL);
        assert_int_equal(ask(FUSE_CREATE, TOP, IN(create, O_RDWR), names[i], NULL), EINVAL);
        assert_int_equal(ask(FUSE_LINK, TOP, IN(link, file), names[i], NULL), EINVAL);
        assert_int_equal(ask(FUSE_RENAME, TOP, IN(rename, TOP), names[i], "new", NULL), EINVAL);
        assert_int_equal(ask(FUSE_RENAME, TOP, IN(rename, TOP), "file", names[i], NULL), EINVAL);
    }
}

static void a_link_to_a_file_is_not_followed(void **state)
{
    (void)state;
    const uint64_t link = find(TOP, "to-file");
    assert_true(S_ISLNK(reply.entry.attr.mode));
    assert_int_equal(ask(FUSE_OPEN, link, IN(open, O_RDONLY), NULL), ENXIO);
    assert_int_equal(ask(FUSE_READ, link, IN(read, OWN_HANDLE, .size = 9), NULL), ENXIO);
    assert_int_equal(ask(OP_DIGEST, link, NOTHING, NULL), ENXIO);
    assert_int_equal(ask(FUSE_SETLK, link, IN(lk, .lk.type = F_WRLCK), NULL), EBADF);
    assert_int_equal(ask(FUSE_SETATTR, link, IN(setattr, FATTR_SIZE), NULL), EINVAL);
    assert_int_equal(ask(FUSE_SETATTR, link, IN(setattr, FATTR_UID | FATTR_MTIME), NULL), 0);
    (void)ask(FUSE_SETATTR, link, IN(setattr, FATTR_MODE), NULL);
    assert_int_not_equal(ask(FUSE_SETXATTR, link, IN(getxattr, 0), "user.a", "b", NULL), 0);
    assert_int_equal(ask(FUSE_CREATE, TOP, IN(create, O_RDWR | O_TRUNC), "to-file", NULL), ESTALE);
    assert_int_equal(ask(FUSE_CREATE, TOP, IN(create, O_RDWR), "to-nothing", NULL), ESTALE);
    assert_int_equal(ask(FUSE_LINK, TOP, IN(link, link), "new", NULL), 0);
    assert_true(S_ISLNK(reply.entry.attr.mode));
}

static void a_link_to_a_folder_is_not_followed(void **state)
{
    (void)state;
    const uint64_t link = find(TOP, "to-folder");
    assert_int_equal(ask(FUSE_OPENDIR, link, IN(open, O_RDONLY), NULL), ENXIO);
    assert_int_equal(ask(FUSE_LOOKUP, link, NOTHING, "secret", NULL), ENOTDIR);
    assert_int_equal(ask(FUSE_UNLINK, link, NOTHING, "secret", NULL), ENOTDIR);
    assert_int_equal(ask(FUSE_CREATE, link, IN(create, O_RDWR), "new", NULL), ENOTDIR);
    assert_int_equal(ask(FUSE_RENAME, TOP, IN(rename, link), "file", "new", NULL), ENOTDIR);
}

static void no_device_is_made_and_no_pipe_is_opened(void **state)
{
    (void)state;
    assert_int_equal(ask(FUSE_MKNOD, TOP, IN(mknod, S_IFCHR | 0600), "new", NULL), EPERM);
    assert_int_equal(ask(FUSE_MKNOD, TOP, IN(mknod, S_IFIFO | 0600), "new", NULL), 0);
    assert_int_equal(ask(FUSE_OPEN, reply.entry.nodeid, IN(open, O_RDONLY), NULL), ENXIO);
}

static void only_ids_and_handles_in_use_are_accepted(void **state)
{
    (void)state;
    const uint64_t handle = create("new", 0600);
    const uint64_t file = reply.entry.nodeid;
    assert_int_equal(ask(FUSE_GETATTR, handle, NOTHING, NULL), EFORGOTTEN);
    assert_int_equal(ask(FUSE_GETATTR, 0, NOTHING, NULL), EFORGOTTEN);
    assert_int_equal(ask(FUSE_WRITE, file, IN(write, file), "a", NULL), EBADF);
    assert_int_equal(ask(FUSE_WRITE, file, IN(write, OWN_HANDLE | 1), "a", NULL), EBADF);
    assert_int_equal(ask(FUSE_WRITE, file, IN(write, handle), "a", NULL), 0);
    for (int i = 0; i < 2; i++)
        assert_int_equal(ask(FUSE_RELEASE, file, IN(release, handle), NULL), 0);
    assert_int_equal(ask(FUSE_WRITE, file, IN(write, handle), "a", NULL), EBADF);
}

static void a_request_that_is_cut_short_is_refused(void **state)
{
    (void)state;
    assert_int_equal(ask(FUSE_WRITE, TOP, NOTHING, NULL), EINVAL);
    assert_int_equal(ask(FUSE_LOOKUP, TOP, "file", 4, NULL), EINVAL);
    assert_int_equal(ask(FUSE_SYMLINK, TOP, "new\0file", 8, NULL), EINVAL);
    assert_int_equal(ask(FUSE_REMOVEXATTR, TOP, "user.a", 6, NULL), EINVAL);
}

static void a_file_can_be_locked_whatever_its_mode(void **state)
{
    (void)state;
    const uint64_t handle = create("new", 0);
    const uint64_t file = reply.entry.nodeid;
    for (uint32_t flags = 0; flags <= FUSE_LK_FLOCK; flags += FUSE_LK_FLOCK) {
        assert_int_equal(ask(FUSE_SETLK, file, IN(lk, handle, 1, {.type = F_WRLCK}, flags), NULL),
                         0);
        assert_int_not_equal(
            ask(FUSE_SETLK, file, IN(lk, handle, 2, {.type = F_WRLCK}, flags), NULL), 0);
        assert_int_equal(ask(FUSE_FLUSH, file, IN(flush, handle, .lock_owner = 1), NULL), 0);
        assert_int_equal(ask(FUSE_SETLK, file, IN(lk, handle, 2, {.type = F_WRLCK}, flags), NULL),
                         0);
        assert_int_equal(ask(OP_UNLOCK_ALL, file, IN(flush, handle), NULL), 0);
    }
    assert_int_equal(ask(FUSE_RELEASE, file, IN(release, handle), NULL), 0);
}

static void *remove_again_and_again(void *is_over)
{
    while (!*(_Atomic bool *)is_over)
        (void)ask(FUSE_RMDIR, TOP, NOTHING, "new", NULL);
    return NULL;
}

static void making_a_name_succeeds_though_another_node_removes_it_at_once(void **state)
{
    (void)state;
    _Atomic bool is_over = false;
    pthread_t thread;
    int error = 0;
    assert_int_equal(pthread_create(&thread, NULL, remove_again_and_again, (void *)&is_over), 0);
    for (int i = 0; i < 5000 && (error == 0 || error == EEXIST); i++)
        error = ask(FUSE_MKDIR, TOP, IN(mkdir, 0700), "new", NULL);
    is_over = true;
    pthread_join(thread, NULL);
    assert_true(error == 0 || error == EEXIST);
}

static void flood(void)
{
    for (int i = 0; i < 2 * SERVED_MOST_DESCRIPTORS; i++) {
        AUTO_FREE char *name = xformat("%d", i);
        assert_int_equal(ask(FUSE_MKDIR, TOP, IN(mkdir, 0700), name, NULL), 0);
        assert_int_equal(ask(FUSE_MKNOD, reply.entry.nodeid, IN(mknod, S_IFREG), name, NULL), 0);
    }
}

static void many_inodes_take_few_descriptors_and_push_out_no_open_file(void **state)
{
    (void)state;
    const uint64_t idle = find(TOP, "file");
    const uint64_t handle = create("new", 0600);
    const uint64_t file = reply.entry.nodeid;
    AUTO_STRVEC struct strvec descriptors = {0};
    assert_int_equal(ask(FUSE_UNLINK, TOP, NOTHING, "new", NULL), 0);
    flood();
    file_glob(&descriptors, "/proc/self/fd/*");
    assert_in_range(descriptors.count, 1, SERVED_MOST_DESCRIPTORS / 2);
    assert_int_equal(ask(FUSE_GETATTR, idle, NOTHING, NULL), EFORGOTTEN);
    assert_int_equal(find(TOP, "file"), idle);
    assert_int_equal(ask(FUSE_WRITE, file, IN(write, handle), "a", NULL), 0);
    assert_int_equal(ask(FUSE_RELEASE, file, IN(release, handle), NULL), 0);
    held_drop_idle(-1);
    assert_int_equal(ask(FUSE_GETATTR, file, NOTHING, NULL), EFORGOTTEN);
}

static void *serve(void *stream)
{
    struct error error;
    void *request = NULL;
    for (ssize_t length; (length = stream_receive(stream, &request, &error)) >= 0;)
        (void)stream_send(stream, &reply, server_answer(server, 1, request, (size_t)length, &reply),
                          &error);
    return NULL;
}

static void a_forgotten_inode_is_found_again_by_its_names_or_is_stale(void **state)
{
    (void)state;
    struct stream *ends[2];
    pthread_t thread;
    stream_pair_create(ends);
    assert_int_equal(pthread_create(&thread, NULL, serve, ends[1]), 0);
    const struct lane lane = {ends[0]};
    known_init();
    const uint64_t folder = known_note_lookup(find(TOP, "folder"), TOP, "folder")->id;
    const uint64_t file = known_note_lookup(find(folder, "file"), folder, "file")->id;
    const struct fuse_in_header request = {sizeof request, FUSE_GETATTR, 0, file};
    flood();
    assert_int_equal(ask(FUSE_GETATTR, folder, NOTHING, NULL), EFORGOTTEN);
    assert_int_equal(lane_call(&lane, &request)->error, 0);
    assert_int_equal(ask(FUSE_RENAME, TOP, IN(rename, folder), "file", "file", NULL), 0);
    held_drop_idle(-1);
    assert_int_equal(lane_call(&lane, &request)->error, -ESTALE);
    stream_destroy(ends[0]);
    pthread_join(thread, NULL);
    stream_destroy(ends[1]);
}

static void a_twin_has_zeros_where_a_hole_was_punched(void **state)
{
    (void)state;
    struct known known = {.twin = -1};
    char page[] = "abcd....";
    twins_count_writer(&known, 1);
    assert_int_equal(twins_note_read(&known, page, 4, 4, 0), 0);
    twins_zero(&known, 1, 2);
    assert_true(twins_exchange(&known, page, 4, 0));
    assert_memory_equal(page, "abcda\0\0d", 8);
    twins_count_writer(&known, -1);
}

#define SERVER_TEST(name) cmocka_unit_test_teardown(name, check_outside)

int main(void)
{
    enum { NOBODY = 65534 };
    const struct CMUnitTest tests[] = {
        SERVER_TEST(the_watch_notices_a_read_and_a_change_outside),
        SERVER_TEST(a_name_is_one_component),
        SERVER_TEST(a_link_to_a_file_is_not_followed),
        SERVER_TEST(a_link_to_a_folder_is_not_followed),
        SERVER_TEST(no_device_is_made_and_no_pipe_is_opened),
        SERVER_TEST(only_ids_and_handles_in_use_are_accepted),
        SERVER_TEST(a_request_that_is_cut_short_is_refused),
        SERVER_TEST(a_file_can_be_locked_whatever_its_mode),
        SERVER_TEST(making_a_name_succeeds_though_another_node_removes_it_at_once),
        SERVER_TEST(many_inodes_take_few_descriptors_and_push_out_no_open_file),
        SERVER_TEST(a_forgotten_inode_is_found_again_by_its_names_or_is_stale),
        cmocka_unit_test(a_twin_has_zeros_where_a_hole_was_punched),
    };
    /* Root could open a file of any mode. */
    if (geteuid() == 0 && chdir("/") == 0 && setuid(NOBODY) == 0)
        prctl(PR_SET_DUMPABLE, 1);
    server = served_create();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
