/* What the head does with names that no honest node would send, and HTCondor's rules for output. */
#include <fcntl.h>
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
#include "condor/outputs.h"
#include "files/copy/commit.h"
#include "files/copy/merge.h"
#include "files/copy/scan.h"

static const struct secret SECRET = {{1}};

static void on_proven(void *data)
{
    *(bool *)data = true;
}

static struct stream *open_stream(int fd, enum side side)
{
    static const struct channel_handler handler = {on_proven};
    bool is_proven = false;
    struct loop *loop = loop_create(NULL, &(struct error){0});
    struct channel *channel = channel_create(loop, fd, side, &SECRET);
    channel_set_handler(channel, &handler, &is_proven);
    while (!is_proven)
        loop_step(loop, NEVER);
    struct stream *stream = stream_create(channel, 60);
    loop_destroy(loop);
    return stream;
}

/* Plays a spoke that gives this list, with the files of ../node. */
static int give(const struct local *local, struct manifest *list, int fd)
{
    struct folder folder = {local, &SECRET, .manifest = *list, .activity.fd = -1};
    struct transfer hub = {&folder, open_stream(fd, SIDE_CALLER)};
    struct wire clock = {0};
    struct wire message = {0};
    wire_u64(&clock, &(uint64_t){file_time_now()});
    manifest_wire(&message, list);
    return chdir("../node") < 0 || transfer_say(&hub, &clock) < 0 ||
           transfer_say(&hub, &message) < 0 || transfer_serve(&hub, list) < 0 ||
           transfer_hear(&hub, &message) < 0;
}

/* Empties the list. */
static void merge(struct history *history, struct manifest *list)
{
    int ends[2];
    int status = -1;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    manifest_sort(list);
    const pid_t spoke = fork();
    if (spoke == 0)
        _exit(give(history->folder.local, list, ends[1]));
    close(ends[1]);
    struct transfer transfer = {&history->folder, open_stream(ends[0], SIDE_LISTENER)};
    merge_scan(history);
    assert_int_equal(merge_from_spoke(history, &(struct donor){&transfer, 1}), 0);
    assert_true(waitpid(spoke, &status, 0) == spoke && status == 0);
    stream_destroy(transfer.stream);
    manifest_release(list);
}

/* A change to the version that the hub has. */
static struct entry *add(const struct history *history, struct manifest *list, const char *path,
                         enum entry_type type, const char *target)
{
    const struct entry *own = manifest_find(&history->folder.manifest, path);
    struct entry *entry = manifest_add(list, path);
    *entry = (struct entry){entry->path,
                            type,
                            0777,
                            .target = xstrdup(target),
                            .version = own ? own->version : 0,
                            .changes = CHANGED_CONTENT};
    return entry;
}

static void make_file(const char *path)
{
    assert_int_equal(file_write(path, 0600, &(struct strbuf){0}, &(struct error){0}), 0);
}

static void assert_untouched(const char *path, const struct stat *before)
{
    struct stat now;
    assert_int_equal(lstat(path, &now), 0);
    assert_int_equal(now.st_mode, before->st_mode);
    assert_int_equal(now.st_ino, before->st_ino);
    assert_int_equal(file_time(now.st_mtim), file_time(before->st_mtim));
}

static void give_bad_names(struct history *history, const char *top)
{
    AUTO_FREE char *absolute = xformat("%s/outside/made", top);
    const char *const names[] = {"../outside/made",
                                 "a/../../outside/made",
                                 "../outside/precious",
                                 absolute,
                                 "",
                                 ".",
                                 "..",
                                 "a//b",
                                 ".htmpirun-made",
                                 ".job.ad"};
    struct manifest list = {0};
    for (enum entry_type type = ENTRY_ABSENT; type <= ENTRY_LINK; type++) {
        for (size_t i = 0; i < LENGTH(names); i++)
            add(history, &list, names[i], type, "target");
        merge(history, &list);
    }
}

/* `up` is a folder at first, like the one outside, and a link to that then takes its place. */
static void give_paths_through_links(struct history *history)
{
    struct manifest list = {0};
    add(history, &list, "up", ENTRY_LINK, "../outside");
    add(history, &list, "up/folder", ENTRY_ABSENT, NULL);
    add(history, &list, "up/folder/file", ENTRY_ABSENT, NULL);
    add(history, &list, "pointer", ENTRY_LINK, "../outside/precious");
    merge(history, &list);
    assert_int_equal(history->conflict_count, 0);
    assert_true(file_exists("up/precious"));

    for (enum entry_type type = ENTRY_ABSENT; type <= ENTRY_LINK; type++) {
        add(history, &list, "pointer", type, "target")->changes = CHANGED_MODE;
        add(history, &list, "up/folder", type, "target")->changes = CHANGED_MODE;
        add(history, &list, "up/made", type, "target");
        add(history, &list, "up/precious", type, "target");
        merge(history, &list);
    }
    add(history, &list, "pointer", ENTRY_FILE, NULL);
    merge(history, &list);

    /* The link appears after the hub's last scan. */
    assert_true(rename("late", "early") == 0 && symlink("../outside", "late") == 0);
    (void)commit_deletion(&history->folder, "late/precious");
    folder_settle(&history->folder);
}

static void no_path_from_a_node_reaches_outside_the_directory(void **state)
{
    (void)state;
    static const char *const folders[] = {"outside", "outside/folder", "node",          "node/up",
                                          "hub",     "hub/up",         "hub/up/folder", "hub/late"};
    static const char *const files[] = {"outside/precious",   "node/pointer",
                                        "node/up/made",       "node/up/precious",
                                        "hub/up/folder/file", "hub/late/precious"};
    static const char *const watched[] = {"..", "../outside", "../outside/folder",
                                          "../outside/precious"};
    static struct history history; /* a keeper's is never released */
    char top[] = "/tmp/htmpirun-test-XXXXXX";
    struct stat before[LENGTH(watched)];
    assert_true(mkdtemp(top) && chdir(top) == 0);
    for (size_t i = 0; i < LENGTH(folders); i++)
        assert_int_equal(mkdir(folders[i], 0700), 0);
    for (size_t i = 0; i < LENGTH(files); i++)
        make_file(files[i]);
    assert_int_equal(chdir("hub"), 0);
    for (size_t i = 0; i < LENGTH(watched); i++)
        assert_true(folder_set_mtime(AT_FDCWD, watched[i], 1) == 0 &&
                    lstat(watched[i], &before[i]) == 0);

    const struct local local = {.in_job = true, .identity.directory = top};
    folder_init(&history.folder, &local, &SECRET);
    history.folder.is_checked = true;
    scan_widen(&history.folder, NULL, UINT64_MAX);
    give_bad_names(&history, top);
    assert_false(file_exists("a") || file_exists(".job.ad") || file_exists(".htmpirun-made"));
    give_paths_through_links(&history);
    for (size_t i = 0; i < LENGTH(watched); i++)
        assert_untouched(watched[i], &before[i]);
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
        cmocka_unit_test(no_path_from_a_node_reaches_outside_the_directory),
        cmocka_unit_test(named_outputs_and_remaps_are_read_as_users_write_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
