/* Reading the files that options name, as users really give and save them. */
#include "cli/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/proc.h"
#include "base/text.h"
#include "cli/host_list.h"

/* For anything to open a FIFO for writing. */
enum { WRITER_SECONDS = 5 };

static bool is_stream(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISDIR(status.st_mode) &&
           (!S_ISREG(status.st_mode) || text_matches(path, "/dev/stdin|/dev/fd/*|/proc/self/*"));
}

/* A FIFO that has had no writer yet reads as ended, but does not poll as ready. */
static int read_stream(int fd, int seconds, struct strbuf *contents, struct error *error)
{
    const double start = clock_now();
    while (contents->length <= MAX_FILE_BYTES) {
        struct pollfd input = {.fd = fd, .events = POLLIN};
        const bool ready = poll(&input, 1, WRITER_SECONDS * 1000) > 0;
        char block[8192];
        const ssize_t count = read(fd, block, sizeof block);
        if (count == 0)
            return ready ? 0 : error_set(error, "nothing writes to it");
        if (count > 0)
            strbuf_add(contents, block, (size_t)count);
        else if (errno != EAGAIN)
            return error_set(error, "%s", strerror(errno));
        if (clock_now() > start + seconds)
            return error_set(error, "it did not end within --start-timeout");
    }
    return error_set(error, "it is longer than %d bytes", MAX_FILE_BYTES);
}

/* The copy stays open for as long as the launcher runs. */
static int capture(struct options *options, const char *name, const char *path, struct error *error)
{
    if (!path || !is_stream(path))
        return 0;
    AUTO_STRBUF struct strbuf contents = {0};
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || read_stream(fd, options->start_timeout, &contents, error) < 0)
        return error_set_status(error, STATUS_USAGE, "cannot read --%s %s: %s; give a file", name,
                                path, fd < 0 ? strerror(errno) : error->text);
    const int copy = memfd_create(name, MFD_CLOEXEC);
    if (copy < 0 || fd_write_all(copy, contents.data, contents.length) < 0)
        return error_set(error, "cannot copy --%s %s: %s", name, path, strerror(errno));
    AUTO_STRVEC struct strvec word = {0};
    strvec_pushf(&word, "%s=/proc/%d/fd/%d", name, (int)proc_self(), copy);
    return options_add_words(options, &word, error);
}

/* Only the list travels on, so the file need be nowhere else. */
int input_file_read_hosts(struct options *options, bool *is_foreign, struct error *error)
{
    *is_foreign = options->hosts; /* Open MPI takes those for a choice among the file's */
    if (!options->hostfile)
        return 0;
    if (options->hosts)
        return error_set_status(error, STATUS_USAGE, "give either --host or --hostfile");
    if (capture(options, "hostfile", options->hostfile, error) < 0)
        return -1;
    AUTO_FREE char *list = host_list_read_file(options->hostfile, is_foreign, error);
    AUTO_FREE char *word = list ? xformat("host-list=%s", list) : NULL;
    return word ? options_set(options, word, "--hostfile", error) : -1;
}

int input_files_capture(struct options *options, struct error *error)
{
    if (capture(options, "script", options->script, error) < 0 ||
        capture(options, "setup", options->setup, error) < 0 ||
        capture(options, "topology", options->topology, error) < 0)
        return -1;
    return capture(options, "contact-file", options->contact_file, error);
}

bool input_file_is_captured(const char *path)
{
    AUTO_FREE char *own = xformat("/proc/%d/fd/", (int)proc_self());
    return path && text_after(path, own);
}

void input_file_parse_interpreter(const char *text, struct strvec *interpreter)
{
    if (!text_after(text, "#!"))
        return;
    AUTO_FREE char *line = xstrndup(text, strcspn(text, "\n"));
    char *words = text_trim(line + strlen("#!"));
    const size_t length = strcspn(words, " \t");
    if (length > 0)
        strvec_push_owned(interpreter, xstrndup(words, length));
    if (words[length])
        strvec_push(interpreter, text_trim(words + length));
}

static bool is_for_shell(const struct strvec *interpreter)
{
    AUTO_FREE char *line = strvec_join(interpreter, " ");
    AUTO_STRVEC struct strvec words = {0};
    strvec_split(&words, line, " \t");
    for (size_t i = 0; i < words.count; i++)
        if (text_matches(basename(words.items[i]), SHELL_NAMES))
            return true;
    return words.count == 0;
}

/* The number of the first line that ends in CR LF, or of the only line if that has a CR; or 0. An
 * archive may follow the text, and begins about where the first NUL is. */
static int find_carriage_return(const char *text, bool in_any_line)
{
    if (!strchr(text, '\n'))
        return strchr(text, '\r') != NULL;
    const char *found = in_any_line ? strstr(text, "\r\n") : NULL;
    const char *document = strstr(text, "<<");
    if (found && document && document < found && memchr(text, '\n', (size_t)(found - text)))
        return 0; /* a here-document may have them on purpose */
    int line = found != NULL;
    for (; found && text < found; text++)
        line += *text == '\n';
    return line;
}

int input_file_read_script(const char *option, const char *path, struct strbuf *text,
                           struct strvec *interpreter, struct error *error)
{
    if (access(path, R_OK) < 0 || file_exists("%s/.", path))
        return error_set_status(error, STATUS_NOT_FOUND,
                                "cannot read %s %s; check the path, or add it to "
                                "transfer_input_files",
                                option, path);
    file_read_start(path, MAX_FILE_BYTES, text);
    const char *start = strbuf_text(text);
    if (text_after(start, BYTE_ORDER_MARK))
        return error_set_status(error, STATUS_USAGE,
                                "%s %s begins with a byte-order mark; remove that with dos2unix",
                                option, path);
    if (text_after(start, "\xff\xfe") || text_after(start, "\xfe\xff") ||
        (text->length > 1 && strlen(start) <= 1))
        return error_set_status(error, STATUS_USAGE,
                                "%s %s is in UTF-16; convert it with dos2unix, or save it as UTF-8",
                                option, path);
    AUTO_STRVEC struct strvec none = {0};
    if (interpreter)
        input_file_parse_interpreter(start, interpreter);
    const int line = find_carriage_return(start, is_for_shell(interpreter ? interpreter : &none));
    if (line == 0)
        return 0;
    return error_set_status(error, STATUS_USAGE,
                            "%s %s: line %d ends in %s; convert the file with %s", option, path,
                            line, strchr(start, '\n') ? "CR LF, as on Windows" : "a bare CR",
                            strchr(start, '\n') ? "dos2unix" : "mac2unix");
}
