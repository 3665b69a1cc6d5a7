/* An exchange is atomic, so a wrapper script's background process always finds the name. */
#include "files/forward.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "files/copy/folder.h"

/* Moving a folder changes its `..`, which takes leave to write in it. */
static int exchange(const char *name)
{
    AUTO_FREE char *aside = xformat(FORWARD_FOLDER "/%s", name);
    AUTO_CLOSE int folder = open(name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (folder < 0)
        folder = open(aside, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    const bool is_opened = fstat(folder, &status) == 0 && !(status.st_mode & S_IWUSR) &&
                           fchmod(folder, status.st_mode | S_IWUSR) == 0;
    const int result = renameat2(AT_FDCWD, name, AT_FDCWD, aside, RENAME_EXCHANGE);
    return is_opened && fchmod(folder, status.st_mode) < 0 ? -1 : result;
}

static void list_inputs(const struct local *local, const struct strvec *made, struct strvec *names)
{
    AUTO(folder_release) struct folder folder;
    folder_init(&folder, local, NULL);
    DIR *list = opendir(".");
    for (const struct dirent *entry; list && (entry = readdir(list));)
        if (folder_admits(&folder, entry->d_name) && !strvec_contains(made, entry->d_name) &&
            !file_holds_any(entry->d_name, &folder.private_paths))
            strvec_push(names, entry->d_name);
    if (list)
        closedir(list);
}

int forward_begin(const struct local *local, const struct strvec *made, const char *directory,
                  struct strvec *names, struct error *error)
{
    AUTO_STRVEC struct strvec inputs = {0};
    AUTO_FREE char *folder = realpath(".", NULL);
    AUTO_FREE char *aside = xformat("%s/" FORWARD_FOLDER, folder);
    list_inputs(local, made, &inputs);
    if (inputs.count > 0 && mkdir(FORWARD_FOLDER, 0700) == 0)
        janitor_add_folder(local->workspace.janitor, aside);
    for (char *const *name = inputs.items; name && *name; name++) {
        AUTO_FREE char *link = xformat(FORWARD_FOLDER "/%s", *name);
        AUTO_FREE char *target = xformat("%s/%s", directory, *name);
        if (symlink(target, link) < 0 || exchange(*name) < 0)
            return error_set(error, "cannot make its %s lead to node 0's: %s; use --files end",
                             *name, strerror(errno));
        strvec_push(names, *name);
    }
    return 0;
}

/* A rank may have put a file in a link's place, which is then a result like any other. */
void forward_end(struct strvec *names)
{
    for (char *const *name = names->items; name && *name; name++)
        if (readlink(*name, &(char){0}, 1) > 0)
            (void)exchange(*name);
    strvec_release(names);
}

bool forward_covers(const char *path)
{
    AUTO_FREE char *aside = xformat(FORWARD_FOLDER "/%.*s", (int)strcspn(path, "/"), path);
    return lstat(aside, &(struct stat){0}) == 0;
}
