/* What the head does with names that no honest node would send, and HTCondor's rules for output. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/file.h"
#include "files/merge.h"

static void on_proven(void *data)
{
    *(bool *)data = true;
}

static struct stream *open_stream(int fd, enum side side)
{
    static const struct channel_handler handler = {on_proven};
    bool is_proven = false;
    struct loop *loop = loop_create(NULL, &(struct error){0});
    struct channel *channel = channel_create(loop, fd, side, &(struct secret){{1}});
    channel_set_handler(channel, &handler, &is_proven);
    while (!is_proven)
        loop_step(loop, NEVER);
    struct stream *stream = stream_create(channel, -1);
    loop_destroy(loop);
    return stream;
}

/* Another process sends the list, as node 1. */
static int merge(struct folder *folder, struct manifest *list)
{
    int ends[2];
    struct error error = {0};
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    manifest_sort(list);
    const pid_t sender = fork();
    if (sender == 0)
        _exit(transfer_send(open_stream(ends[1], SIDE_CALLER), list, &(uint64_t){0}, &error) < 0);
    close(ends[1]);
    AUTO_STRVEC struct strvec contested = {0};
    struct stream *stream = open_stream(ends[0], SIDE_LISTENER);
    const int result = merge_from_node(folder, stream, 1, &(uint64_t){0}, &contested, &error);
    stream_destroy(stream);
    waitpid(sender, NULL, 0);
    manifest_release(list);
    return result;
}

static struct entry *add(struct manifest *list, const char *path, enum entry_type type,
                         const char *target)
{
    struct entry *entry = manifest_add(list, path);
    *entry = (struct entry){
        entry->path, type, 0777, .target = xstrdup(target), .version = 1, .has_new_content = true};
    return entry;
}

static void no_name_from_a_node_reaches_outside_the_directory(void **state)
{
    (void)state;
    char top[] = "/tmp/htmpirun-test-XXXXXX";
    assert_true(mkdtemp(top) && chdir(top) == 0 && mkdir("sandbox", 0700) == 0 &&
                chdir("sandbox") == 0);
    assert_int_equal(file_write("../precious", 0600, &(struct strbuf){0}, &(struct error){0}), 0);
    const struct local local = {.in_job = true, .identity.directory = top};
    struct folder folder = {&local, xstrdup(".htmpirun-files"), .inotify = -1};
    assert_int_equal(mkdir(folder.staging, 0700), 0);

    AUTO_FREE char *absolute = xformat("%s/made", top);
    const char *const refused[] = {"../made", "a/../../made", absolute,  "",
                                   ".",       "a//b",         ".job.ad", ".htmpirun-files/made"};
    struct manifest list = {0};
    for (size_t i = 0; i < LENGTH(refused); i++)
        add(&list, refused[i], ENTRY_FOLDER, NULL);
    add(&list, "../precious", ENTRY_ABSENT, NULL);
    add(&list, "stolen", ENTRY_FILE, NULL)->old_path = xstrdup("../precious");
    add(&list, "up", ENTRY_LINK, "..");
    add(&list, "pointer", ENTRY_LINK, "../precious");
    assert_int_equal(merge(&folder, &list), 0);
    assert_true(file_exists("up/precious"));

    add(&list, "up/precious", ENTRY_ABSENT, NULL);
    add(&list, "pointer", ENTRY_FILE, NULL)->has_new_content = false;
    assert_int_equal(merge(&folder, &list), 0);
    add(&list, "up/made", ENTRY_FOLDER, NULL);
    assert_int_equal(merge(&folder, &list), -1);

    AUTO_STRVEC struct strvec found = {0};
    file_glob(&found, "../*");
    file_glob(&found, "*");
    file_glob(&found, ".j*");
    file_glob(&found, ".htmpirun-files/*");
    AUTO_FREE char *all = strvec_join(&found, " ");
    assert_string_equal(all, "../precious ../sandbox pointer up");
    struct stat status;
    assert_true(stat("../precious", &status) == 0 && (status.st_mode & ALLPERMS) == 0600);
    folder_release(&folder);
    file_remove_tree(top);
}

static void read_outputs(struct outputs *outputs, const char *text)
{
    AUTO_AD struct ad job = {0};
    assert_int_equal(ad_parse(&job, "ad", text, strlen(text), &(struct error){0}), 0);
    outputs_read(outputs, &job);
}

static void named_outputs_and_remaps_are_read_as_users_write_them(void **state)
{
    (void)state;
    AUTO(outputs_release) struct outputs head = {0};
    AUTO(outputs_release) struct outputs own = {0};
    read_outputs(&head, "TransferOutput = \"\"\nTransferOutputRemaps = \"b=c;log = log.0\"\n");
    read_outputs(&own, "TransferOutput = \" ./case/ , a b,deep//log,/etc,../up\"\n"
                       "TransferOutputRemaps = \" b = c ; log=log.1\"\n"
                       "TransferOutputStats = [ CedarFilesCountTotal = 8; CedarFilesCountLastRun = "
                       "3; OsdfFilesCountTotal = 1 ]\n");
    AUTO_FREE char *names = strvec_join(&own.names, "|");
    assert_string_equal(names, "case|a b|deep/log");
    assert_true(outputs_cover(&own, "case/x") && !outputs_cover(&own, "cases") &&
                !outputs_cover(&head, "x"));
    assert_true(outputs_cover(&(struct outputs){0}, "x") &&
                !outputs_cover(&(struct outputs){0}, "x/y"));
    assert_int_equal(own.earlier_count, 9);

    AUTO_STRVEC struct strvec remapped = {0};
    outputs_list_remapped(&own, &head, &remapped);
    assert_true(strvec_contains(&remapped, "deep/log") && !strvec_contains(&remapped, "b"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_name_from_a_node_reaches_outside_the_directory),
        cmocka_unit_test(named_outputs_and_remaps_are_read_as_users_write_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
