/* Finds the files of an MPI install by the MPI's table of places, and searches them for macros and
 * strings. This is how an MPI's abilities are learnt without running it. */
#include "install_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

/* Whether a place is worth trying for this prefix. A place outside the prefix belongs only to the
 * distribution's own package, not to an install that happens to lie as deep, such as /opt/mpi/5.0.
 * Debian's multiarch folders are always below a usr. */
static bool applies(const char *prefix, const char *directory)
{
    if (strstr(directory, "-linux-"))
        return text_equal(strrchr(prefix, '/'), "/usr");
    if (text_after(directory, "../../"))
        return text_after(prefix, "/usr/lib") != NULL;
    return !text_after(directory, "../") || text_equal(prefix, "/usr");
}

static char *escape_pattern(const char *text)
{
    struct strbuf pattern = {0};
    for (; *text; text++)
        strbuf_addf(&pattern, "%s%c", strchr("*?[\\", *text) ? "\\" : "", *text);
    return strbuf_detach(&pattern);
}

char *install_file(const struct mpi_install *install, const struct install_place *places,
                   enum install_part part, const char *name)
{
    if (!install->prefix)
        return NULL;
    AUTO_FREE char *prefix = escape_pattern(install->prefix);
    AUTO_STRVEC struct strvec paths = {0};
    for (size_t i = 0; places[i].directory && paths.count == 0; i++)
        if (places[i].part == part && applies(install->prefix, places[i].directory))
            file_glob(&paths, "%s/%s/%s", prefix, places[i].directory, name);
    return paths.count > 0 ? xstrdup(paths.items[0]) : NULL;
}

char *install_find_library_with(const struct mpi_install *install,
                                const struct install_place *places, const char *name,
                                const char *other_name, const char *text)
{
    AUTO_FREE char *path = install_file(install, places, INSTALL_LIBRARY, name);
    if (!path)
        path = install_file(install, places, INSTALL_LIBRARY, other_name);
    return install_file_mentions(path, text) ? xstrdup(path) : NULL;
}

bool install_library_mentions(const struct mpi_install *install, const struct install_place *places,
                              const char *name, const char *other_name, const char *text)
{
    AUTO_FREE char *path = install_find_library_with(install, places, name, other_name, text);
    return path != NULL;
}

char *install_header(const struct mpi_install *install, const struct install_place *places,
                     const char *name)
{
    AUTO_FREE char *path = install_file(install, places, INSTALL_HEADER, name);
    struct strbuf contents = {0};
    if (path)
        file_read(path, 4 << 20, &contents, &(struct error){0});
    return strbuf_detach(&contents);
}

char *install_macro(const char *header, const char *macro)
{
    AUTO_FREE char *definition = xformat("#define %s ", macro);
    const char *value = strstr(header, definition);
    if (!value)
        return NULL;
    value += strlen(definition);
    value += strspn(value, " \t\"");
    return xstrndup(value, strcspn(value, " \t\r\n\""));
}

static bool search_file(int fd, size_t size, const char *bytes, size_t length)
{
    void *contents = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (contents == MAP_FAILED)
        return false;
    const bool found = memmem(contents, size, bytes, length) != NULL;
    munmap(contents, size);
    return found;
}

/* A library may have tens of megabytes, and every step of a script asks the same, so the answers
 * are remembered for as long as the file is unchanged. */
bool install_file_holds(const char *path, const char *bytes, size_t length)
{
    static struct strvec answers;
    AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return false;
    AUTO_FREE char *question =
        xformat("%s %ju %jd %" PRIu64 " %zu %.*s", path, (uintmax_t)status.st_ino,
                (intmax_t)status.st_size, file_time(status.st_ctim), length, (int)length, bytes);
    for (size_t i = 0; i < answers.count; i++)
        if (text_equal(answers.items[i] + 1, question))
            return answers.items[i][0] == 'y';
    const bool found = search_file(fd, (size_t)status.st_size, bytes, length);
    strvec_pushf(&answers, "%c%s", found ? 'y' : 'n', question);
    return found;
}

bool install_file_mentions(const char *path, const char *text)
{
    return install_file_holds(path, text, strlen(text));
}
