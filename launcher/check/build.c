/* Unpacks the source in check/, which is carried inside the launcher, and builds it. */
#include "check/build.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"

enum { BUILD_SECONDS = 120 };

/* Defines `symbol` as the text of a file. The path is from the top of the source tree. */
#define CARRY(symbol, path)                                                                        \
    __asm__(".pushsection .rodata\n" #symbol ": .incbin \"" path "\"\n.byte 0\n.popsection");      \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

CARRY(carried_header, "launcher/check/program/parts.h");
CARRY(carried_main, "launcher/check/program/main.c");
CARRY(carried_host, "launcher/check/program/host.c");
CARRY(carried_links, "launcher/check/program/links.c");
CARRY(carried_cuda, "launcher/check/program/cuda.c");
CARRY(carried_gpu, "launcher/check/program/gpu.c");
CARRY(carried_routes, "launcher/check/program/routes.c");
CARRY(carried_traces, "launcher/check/program/traces.c");
CARRY(carried_sockets, "launcher/check/program/sockets.c");
CARRY(carried_claims, "launcher/check/program/claims.c");
CARRY(carried_memlock, "launcher/check/program/memlock.c");

static const struct {
    const char *name;
    const char *text;
    bool compiled;
} sources[] = {
    {"parts.h", carried_header, false},   {"main.c", carried_main, true},
    {"host.c", carried_host, true},       {"links.c", carried_links, true},
    {"cuda.c", carried_cuda, true},       {"gpu.c", carried_gpu, true},
    {"sockets.c", carried_sockets, true}, {"claims.c", carried_claims, true},
    {"memlock.c", carried_memlock, true}, {"routes.c", carried_routes, true},
    {"traces.c", carried_traces, true},
};

static int unpack(const char *directory, struct strvec *command, struct error *error)
{
    for (size_t i = 0; i < LENGTH(sources); i++) {
        AUTO_FREE char *path = xformat("%s/%s", directory, sources[i].name);
        AUTO_STRBUF struct strbuf text = {0};
        strbuf_adds(&text, sources[i].text);
        if (file_write(path, 0600, &text, error) < 0)
            return -1;
        if (sources[i].compiled)
            strvec_push(command, path);
    }
    return 0;
}

static int compile(const struct strvec *command, const struct strvec *env, struct error *error)
{
    AUTO_STRBUF struct strbuf output = {0};
    const int status = child_run(command, env, BUILD_SECONDS, &output, error);
    if (status <= 0)
        return status;
    AUTO_STRVEC struct strvec lines = {0};
    strvec_split(&lines, strbuf_text(&output), "\n");
    AUTO_FREE char *said = strvec_join(&lines, " ");
    return error_set(error,
                     "--check: %s cannot build the test program; install a C compiler and the "
                     "MPI's development files on this host. It said: %.1500s",
                     command->items[0], text_trim(said));
}

/* An mpicc calls the compiler that built it, which conda's packages do not bring along. */
static int compile_with_any_compiler(const struct strvec *command, struct strvec *env,
                                     struct error *error)
{
    if (compile(command, env, error) == 0)
        return 0;
    AUTO_FREE char *compiler = file_find_program("cc", env_get(env, "PATH"));
    if (!compiler || env_get(env, "OMPI_CC") || env_get(env, "MPICH_CC"))
        return -1;
    env_set(env, "OMPI_CC", compiler);
    env_set(env, "MPICH_CC", compiler);
    *error = (struct error){0};
    return compile(command, env, error);
}

int check_build(const struct mpi_install *install, const struct strvec *env, const char *directory,
                struct strvec *argv, struct error *error)
{
    if (install->kind == MPI_KIND_NONE)
        return error_set_status(error, STATUS_USAGE, "--check tests an MPI; leave out --mpi none");
    if (!install->mpicc)
        return error_set(error,
                         "--check builds its test program with mpicc, which %s lacks; install "
                         "the MPI's development files on this host",
                         install->description);
    AUTO_FREE char *program = xformat("%s/htmpirun-check", directory);
    AUTO_STRVEC struct strvec command = {0};
    strvec_pushl(&command, install->mpicc, "-std=gnu11", "-D_GNU_SOURCE", "-o", program, NULL);
    if (unpack(directory, &command, error) < 0)
        return -1;
    strvec_push(&command, "-ldl");
    if (install->libdir)
        strvec_pushl(&command, "-Xlinker", "-rpath", "-Xlinker", install->libdir, NULL);

    AUTO_STRVEC struct strvec build_env = {0};
    strvec_extend(&build_env, env);
    env_apply(&build_env, &install->env);
    env_set(&build_env, "TMPDIR", directory);
    env_set_default(&build_env, "HOME", directory); /* Open MPI 5's mpicc fails without one */
    const char *path = env_get_nonempty(env, "PATH");
    env_setf(&build_env, "PATH", "%s:/usr/bin:/bin", path ? path : install->bindir);
    if (install->libdir)
        env_prepend_path(&build_env, "LD_LIBRARY_PATH", install->libdir);
    if (compile_with_any_compiler(&command, &build_env, error) < 0)
        return -1;
    strvec_push(argv, program);
    return 0;
}
