/* A client for the starter's Chirp proxy.
 *
 * A request is one line; a reply is a line with a number, negative for an error, that may count the
 * bytes that follow. The starter serves a request while all else waits, so each is sent in one
 * piece. `open` is never used, since it makes the starter abort while its shadow is away. */
#include "condor/chirp.h"

#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"

#define FILE_SWITCHES "ENABLE_CHIRP and ENABLE_CHIRP_IO on the execute host, and want_io_proxy"
#define UPDATE_SWITCHES "ENABLE_CHIRP_UPDATES and ENABLE_CHIRP_IO on the execute host"

enum {
    DEFAULT_TIMEOUT_SECONDS = 20,
    MAX_REQUEST_BYTES = 5000, /* the proxy's buffer has 5120 */
    MAX_REPLY_LINE_BYTES = 1024,
    MAX_EVENT_BYTES = 120, /* the starter cuts an event's text at 127 */
};

enum {
    REPLY_NOT_AUTHENTICATED = -1,
    REPLY_NOT_AUTHORIZED = -2,
    REPLY_DOES_NOT_EXIST = -3,
    REPLY_TOO_BIG = -5,
    REPLY_NO_SPACE = -6,
    REPLY_INVALID_REQUEST = -8,
    REPLY_BUSY = -10,
    REPLY_TRY_AGAIN = -11,
    REPLY_OFFLINE = -17,
};

struct chirp {
    struct addrinfo *address;
    char *cookie;
    int fd;
    struct strbuf input;
    double timeout;
    double deadline;
};

struct request {
    const char *command;
    const char *arguments[4]; /* end with NULL */
    const char *switches;     /* what must be true for the pool to allow it */
};

struct chirp *chirp_create(const char *config_path, struct error *error)
{
    AUTO_FREE char *line = config_path ? file_read_line("%s", config_path) : NULL;
    if (!line) {
        error_set(error, "this job has no Chirp, through which its nodes find each other; set "
                         "to true " FILE_SWITCHES " in the submit file");
        return NULL;
    }
    AUTO_STRVEC struct strvec words = {0};
    strvec_split(&words, line, " \t");
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                                   .ai_socktype = SOCK_STREAM};
    struct addrinfo *address = NULL;
    if (words.count != 3 || getaddrinfo(words.items[0], words.items[1], &hints, &address) != 0) {
        error_set(error, "%s, line 1: not \"address port cookie\", as the starter writes it",
                  config_path);
        return NULL;
    }
    struct chirp *chirp = xcalloc(1, sizeof *chirp);
    chirp->address = address;
    chirp->cookie = xstrdup(words.items[2]);
    chirp->fd = -1;
    chirp->timeout = DEFAULT_TIMEOUT_SECONDS;
    return chirp;
}

static void hang_up(struct chirp *chirp)
{
    fd_close(&chirp->fd);
    strbuf_release(&chirp->input);
}

void chirp_destroy(struct chirp *chirp)
{
    if (!chirp)
        return;
    hang_up(chirp);
    freeaddrinfo(chirp->address);
    free(chirp->cookie);
    free(chirp);
}

void chirp_set_timeout(struct chirp *chirp, double seconds)
{
    chirp->timeout = seconds;
}

/* For a link that has failed with errno. Only a starter that is gone refuses a connection. */
static enum chirp_result link_failed(struct chirp *chirp, struct error *error)
{
    const int cause = errno;
    hang_up(chirp);
    error_set(error, "no answer from the starter's Chirp proxy: %s", strerror(cause));
    return cause == ETIMEDOUT || cause == ECONNRESET || cause == EPIPE ? CHIRP_BUSY : CHIRP_FAILED;
}

static enum chirp_result bad_reply(struct chirp *chirp, struct error *error)
{
    hang_up(chirp);
    error_set(error, "the starter's Chirp proxy sent a reply that is not Chirp, or is too long");
    return CHIRP_FAILED;
}

static int wait_for(const struct chirp *chirp, short events)
{
    struct pollfd watched = {.fd = chirp->fd, .events = events};
    const long ready = TEMP_FAILURE_RETRY(poll(&watched, 1, clock_ms_until(chirp->deadline)));
    if (ready == 0)
        errno = ETIMEDOUT;
    return ready > 0 ? 0 : -1;
}

static int send_all(const struct chirp *chirp, const struct strbuf *bytes)
{
    for (size_t sent = 0; sent < bytes->length;) {
        const ssize_t count =
            send(chirp->fd, bytes->data + sent, bytes->length - sent, MSG_NOSIGNAL);
        if (count >= 0)
            sent += (size_t)count;
        else if (errno != EAGAIN || wait_for(chirp, POLLOUT) < 0)
            return -1;
    }
    return 0;
}

static int receive_more(struct chirp *chirp)
{
    /* The proxy writes a count and its bytes apart, and would wait 40 ms for a delayed ACK. */
    (void)setsockopt(chirp->fd, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
    if (wait_for(chirp, POLLIN) < 0)
        return -1;
    char block[16384];
    const ssize_t count = recv(chirp->fd, block, sizeof block, 0);
    if (count == 0)
        errno = ECONNRESET;
    if (count <= 0)
        return -1;
    strbuf_add(&chirp->input, block, (size_t)count);
    return 0;
}

static enum chirp_result describe_refusal(const struct request *request, int code,
                                          struct error *error)
{
    AUTO_FREE char *call = xformat("Chirp's %s %.200s", request->command,
                                   request->switches ? request->arguments[0] : "(not shown)");
    switch (code) {
    case REPLY_DOES_NOT_EXIST:
        error_set(error, "%s: no such file or directory", call);
        return CHIRP_MISSING;
    case REPLY_BUSY:
    case REPLY_TRY_AGAIN:
    case REPLY_OFFLINE:
        error_set(error, "%s: the access point does not answer", call);
        return CHIRP_BUSY;
    case REPLY_INVALID_REQUEST:
        error_set(error, "%s is switched off; set to true %s", call,
                  request->switches ? request->switches : "ENABLE_CHIRP");
        return CHIRP_FAILED;
    case REPLY_NOT_AUTHENTICATED:
    case REPLY_NOT_AUTHORIZED:
        error_set(error, "%s is not permitted; see the access point's LIMIT_DIRECTORY_ACCESS",
                  call);
        return CHIRP_FAILED;
    case REPLY_NO_SPACE:
        error_set(error, "%s: no space is left in the access point's SPOOL", call);
        return CHIRP_FAILED;
    default:
        error_set(error, "%s failed with code %d; see the access point's ShadowLog", call, code);
        return CHIRP_FAILED;
    }
}

static enum chirp_result receive_line(struct chirp *chirp, struct strbuf *line, struct error *error)
{
    size_t length = 0;
    while ((length = strcspn(strbuf_text(&chirp->input), "\n")) == chirp->input.length) {
        if (length > MAX_REPLY_LINE_BYTES)
            return bad_reply(chirp, error);
        if (receive_more(chirp) < 0)
            return link_failed(chirp, error);
    }
    if (chirp->input.data[length] != '\n')
        return bad_reply(chirp, error);
    strbuf_add(line, chirp->input.data, length);
    strbuf_consume(&chirp->input, length + 1);
    return CHIRP_OK;
}

/* Sends `bytes` and reads the number that answers them. */
static enum chirp_result exchange(struct chirp *chirp, const struct request *request,
                                  const struct strbuf *bytes, int *reply, struct error *error)
{
    if (send_all(chirp, bytes) < 0)
        return link_failed(chirp, error);
    AUTO_STRBUF struct strbuf line = {0};
    const enum chirp_result result = receive_line(chirp, &line, error);
    if (result != CHIRP_OK)
        return result;
    if (!text_to_int(strbuf_text(&line), INT_MIN, INT_MAX, reply))
        return bad_reply(chirp, error);
    return *reply < 0 ? describe_refusal(request, *reply, error) : CHIRP_OK;
}

static enum chirp_result send_request(struct chirp *chirp, const struct request *request,
                                      int *reply, struct error *error)
{
    AUTO_STRBUF struct strbuf line = {0};
    strbuf_adds(&line, request->command);
    for (const char *const *argument = request->arguments; *argument; argument++) {
        strbuf_addc(&line, ' ');
        for (const char *next = *argument; *next; next++)
            strbuf_addf(&line, "%s%c", strchr(" \t\\", *next) ? "\\" : "", *next);
    }
    if (line.length > MAX_REQUEST_BYTES || strpbrk(line.data, "\r\n")) {
        error_set(error, "Chirp's %s cannot carry a line break or more than %d bytes",
                  request->command, MAX_REQUEST_BYTES);
        return CHIRP_FAILED;
    }
    strbuf_addc(&line, '\n');
    return exchange(chirp, request, &line, reply, error);
}

static enum chirp_result log_in(struct chirp *chirp, struct error *error)
{
    const struct addrinfo *address = chirp->address;
    chirp->fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (chirp->fd < 0 ||
        (connect(chirp->fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS))
        return link_failed(chirp, error);
    (void)setsockopt(chirp->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));

    const struct request request = {"cookie", {chirp->cookie}, NULL};
    int reply = 0;
    const enum chirp_result result = send_request(chirp, &request, &reply, error);
    if (reply >= 0)
        return result;
    hang_up(chirp);
    error_set(error, "the Chirp proxy refused the cookie; _CONDOR_CHIRP_CONFIG must name the file "
                     "that this job's own starter wrote");
    return CHIRP_FAILED;
}

static enum chirp_result call(struct chirp *chirp, const struct request *request, int *reply,
                              struct error *error)
{
    chirp->deadline = clock_now() + chirp->timeout;
    const enum chirp_result result = chirp->fd < 0 ? log_in(chirp, error) : CHIRP_OK;
    return result == CHIRP_OK ? send_request(chirp, request, reply, error) : result;
}

/* Appends the bytes that a reply has announced. */
static enum chirp_result receive_bytes(struct chirp *chirp, int count, struct strbuf *bytes,
                                       struct error *error)
{
    if (count > MAX_MESSAGE_BYTES)
        return bad_reply(chirp, error);
    while (chirp->input.length < (size_t)count)
        if (receive_more(chirp) < 0)
            return link_failed(chirp, error);
    strbuf_add(bytes, chirp->input.data, (size_t)count);
    strbuf_consume(&chirp->input, (size_t)count);
    return CHIRP_OK;
}

enum chirp_result chirp_get_file(struct chirp *chirp, const char *path, struct strbuf *contents,
                                 struct error *error)
{
    const struct request request = {"getfile", {path}, FILE_SWITCHES};
    int reply = 0;
    const enum chirp_result result = call(chirp, &request, &reply, error);
    if (reply == REPLY_TOO_BIG) /* is what HTCondor 25.11 and later say of an empty file */
        return CHIRP_OK;
    return result == CHIRP_OK ? receive_bytes(chirp, reply, contents, error) : result;
}

static enum chirp_result put_file(struct chirp *chirp, const char *path,
                                  const struct strbuf *contents, struct error *error)
{
    AUTO_FREE char *size = xformat("%zu", contents->length);
    const struct request put = {"putfile", {path, "384" /* 0600 */, size}, FILE_SWITCHES};
    int reply = 0;
    enum chirp_result result = call(chirp, &put, &reply, error);
    if (result == CHIRP_OK && contents->length > 0)
        result = exchange(chirp, &put, contents, &reply, error);
    if (result == CHIRP_OK && contents->length > 0 && (size_t)reply != contents->length)
        result = describe_refusal(&put, REPLY_NO_SPACE, error);
    return result;
}

/* If it cannot create a file that is to have contents, the shadow answers twice (23.9, and still in
 * 25). The starter then drops the connection, which a parallel job does not survive. So the file is
 * first made empty. */
enum chirp_result chirp_put_file(struct chirp *chirp, const char *path,
                                 const struct strbuf *contents, struct error *error)
{
    const enum chirp_result result = put_file(chirp, path, &(struct strbuf){0}, error);
    return result == CHIRP_OK && contents->length > 0 ? put_file(chirp, path, contents, error)
                                                      : result;
}

enum chirp_result chirp_remove_file(struct chirp *chirp, const char *path, struct error *error)
{
    const struct request request = {"unlink", {path}, FILE_SWITCHES};
    int reply = 0;
    return call(chirp, &request, &reply, error);
}

enum chirp_result chirp_get_attribute(struct chirp *chirp, const char *name, struct strbuf *value,
                                      struct error *error)
{
    const struct request request = {"get_job_attr", {name}, UPDATE_SWITCHES};
    AUTO_STRBUF struct strbuf text = {0};
    int reply = 0;
    enum chirp_result result = call(chirp, &request, &reply, error);
    if (result == CHIRP_OK)
        result = receive_bytes(chirp, reply, &text, error);
    if (result != CHIRP_OK)
        return result;
    if (strcasecmp(strbuf_text(&text), "UNDEFINED") == 0) {
        error_set(error, "the job has no attribute %s", name);
        return CHIRP_MISSING;
    }
    strbuf_add(value, text.data, text.length);
    return CHIRP_OK;
}

enum chirp_result chirp_set_attribute(struct chirp *chirp, const char *name, const char *expression,
                                      struct error *error)
{
    const struct request request = {"set_job_attr", {name, expression}, UPDATE_SWITCHES};
    int reply = 0;
    return call(chirp, &request, &reply, error);
}

/* How much of `text` goes into one event: a line, or as many whole words of it as fit. */
static size_t event_length(const char *text)
{
    const size_t line = strcspn(text, "\r\n");
    if (line <= MAX_EVENT_BYTES)
        return line;
    const char *blank = memrchr(text, ' ', MAX_EVENT_BYTES + 1);
    return blank ? (size_t)(blank - text) : MAX_EVENT_BYTES;
}

enum chirp_result chirp_log(struct chirp *chirp, const char *text, struct error *error)
{
    enum chirp_result result = CHIRP_OK;
    while (result == CHIRP_OK && *(text += strspn(text, " \r\n"))) {
        AUTO_FREE char *event = xstrndup(text, event_length(text));
        const struct request request = {"ulog", {event}, UPDATE_SWITCHES};
        int reply = 0;
        result = call(chirp, &request, &reply, error);
        text += strlen(event);
    }
    return result;
}
