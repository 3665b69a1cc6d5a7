/* Creates and removes the temporary trees of files that unit tests use as /sys, /proc, /dev and MPI
 * installs. */
#include "made_up_tree.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

static char *root;
static struct strvec expansions;

int tree_create(void **state)
{
    (void)state;
    char pattern[] = "/tmp/htmpirun-test.XXXXXX";
    root = xcheck(realpath(xcheck(mkdtemp(pattern)), NULL));
    return 0;
}

int tree_destroy(void **state)
{
    (void)state;
    file_remove_tree(root);
    free(root);
    strvec_release(&expansions);
    return 0;
}

const char *tree_root(void)
{
    return root;
}

const char *tree_expand(const char *text)
{
    struct strbuf expanded = {0};
    for (; *text; text++) {
        if (*text == '@')
            strbuf_adds(&expanded, root);
        else
            strbuf_addc(&expanded, *text);
    }
    strvec_push_owned(&expansions, strbuf_detach(&expanded));
    return expansions.items[expansions.count - 1];
}

void tree_put(const char *path, const char *contents)
{
    AUTO_FREE char *whole = xformat("%s/%s", root, path);
    for (char *slash = whole + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        (void)mkdir(whole, 0700);
        *slash = '/';
    }
    AUTO_STRBUF struct strbuf text = {0};
    struct error error;
    strbuf_adds(&text, contents);
    const char *target = text_after(contents, "->");
    if ((target ? symlink(tree_expand(target), whole) : file_write(whole, 0700, &text, &error)) < 0)
        abort();
}

void tree_put_nvidia(const char *pci, const char *uuid, int minor, const char *model, bool hidden)
{
    AUTO_FREE char *path = xformat("proc/driver/nvidia/gpus/%s/information", pci);
    AUTO_FREE char *device = xformat("dev/nvidia%d", minor);
    AUTO_FREE char *text = xformat("Model: \t\t %s\nIRQ:   \t\t 210\nGPU UUID: \t %s\n"
                                   "Bus Type: \t PCIe\nBus Location: \t %s\nDevice Minor: \t %d\n"
                                   "GPU Excluded:\t No\n",
                                   model, uuid, pci, minor);
    tree_put(path, text);
    if (!hidden)
        tree_put(device, "");
}
