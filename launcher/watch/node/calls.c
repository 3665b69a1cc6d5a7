/* Frames are told apart by the names of their functions and libraries. */
#include "watch/node/calls.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "inspect/function_name.h"

#define C_LIBRARY "libc.so*|libc-2*|libpthread[.-]*|ld-*|vdso"
#define MPI_LIBRARY "libmpi.so*|libmpich.so*|libmpi_mpifh*|libmpi_usempi*|libmpi*fort*"
#define MPI_FUNCTION "MPI_[A-Z][!A-Z]*|PMPI_[A-Z][!A-Z]*"
#define RUNTIMES MPI_LIBRARY "|libopen-pal*|libpmix*|libevent*|libuc[pst].*|libfabric*|mca_*"

static bool is_named(const struct frame *frame, const char *patterns)
{
    return frame->function && text_matches(frame->function, patterns);
}

static bool is_of_program(const struct frame *frame)
{
    return !text_matches(frame->module, C_LIBRARY "|" RUNTIMES);
}

/* The number of frames up to the outermost in MPI's library. */
static size_t count_library_frames(const struct frame *frames, size_t count)
{
    while (count > 0 && !text_matches(frames[count - 1].module, MPI_LIBRARY))
        count--;
    return count;
}

/* The number of frames that lie inside the program's innermost. MPI may call back into the program,
 * as for a reduction of its own. Such a frame is in a module that has also led into MPI. */
static size_t count_frames_inside_program(const struct frame *frames, size_t count)
{
    const size_t inner = count_library_frames(frames, count);
    for (size_t i = 0; i < inner; i++)
        for (size_t caller = inner; caller < count; caller++)
            if (text_equal(frames[i].module, frames[caller].module) && is_of_program(&frames[i]))
                return i;
    return inner;
}

/* The number of frames of the MPI call that the innermost is in, or 0. A call that has jumped on,
 * and left no frame with its name, is known by its library. A program may have an MPI_ function of
 * its own, so the name counts only where MPI is linked statically. */
static size_t count_mpi_frames(const struct frame *frames, size_t count)
{
    if (count_library_frames(frames, count) > 0)
        return count_library_frames(frames, count_frames_inside_program(frames, count));
    while (count > 0 && !is_named(&frames[count - 1], MPI_FUNCTION))
        count--;
    return count;
}

/* The number of innermost frames that are the C library's. */
static size_t count_c_frames(const struct frame *frames, size_t count)
{
    size_t inner = 0;
    while (inner < count && text_matches(frames[inner].module, C_LIBRARY))
        inner++;
    return inner;
}

/* The number of frames without those that start a program or a thread. */
static size_t count_own_frames(const struct frame *frames, size_t count)
{
    while (count > 1 && (text_matches(frames[count - 1].module, C_LIBRARY) ||
                         is_named(&frames[count - 1], "_start") ||
                         is_named(&frames[count - 2], "__libc_start_main*")))
        count--;
    return count;
}

/* A thread that MPI has started itself has no caller in the program. A main() that ends with
 * `return MPI_Finalize()` has left no frame either, but _start has. */
uint64_t calls_find_mpi_return(const struct frame *frames, size_t count)
{
    const size_t inner = count_mpi_frames(frames, count);
    for (size_t i = inner; inner > 0 && i < count; i++)
        if (is_of_program(&frames[i]))
            return frames[inner].pc;
    return 0;
}

bool calls_are_of_runtime(const struct frame *frames, size_t count)
{
    const size_t inner = count_c_frames(frames, count);
    return inner < count && text_matches(frames[inner].module, RUNTIMES);
}

bool calls_are_in_failed_open(const struct frame *frames, size_t count)
{
    bool is_closing = false;
    for (const struct frame *frame = frames; frame < frames + count; frame++) {
        if (is_closing && is_named(frame, "ompi_file_open|MPI_File_open|PMPI_File_open"))
            return true;
        is_closing |= is_named(frame, "mca_*_ompio_file_close");
    }
    return false;
}

static void push(struct rank_stack *stack, const char *function, const char *place)
{
    strvec_push(&stack->functions, function);
    strvec_push(&stack->places, place ? place : "");
}

/* Fortran's call goes on into C's, whose name is the one that the standard uses. In Open MPI 4.1
 * and 5, MPI_Finalize jumps to ompi_mpi_finalize and leaves no frame. */
static void push_mpi_call(struct rank_stack *stack, const struct frame *frames, size_t count)
{
    const char *name = frames[count - 1].function;
    for (const struct frame *frame = frames; frame < frames + count; frame++) {
        if (is_named(frame, MPI_FUNCTION))
            name = strstr(frame->function, "MPI_");
        else if (is_named(frame, "ompi_mpi_finalize"))
            name = "MPI_Finalize";
    }
    push(stack, name ? name : "MPI", NULL);
}

/* Without symbols, the offset tells one call from another, and serves addr2line. */
static void push_frame(struct rank_stack *stack, const struct frame *frame)
{
    AUTO_FREE char *offset = xformat("+0x%" PRIx64, frame->offset);
    AUTO_FREE char *name = frame->function ? function_name_shorten(frame->function) : NULL;
    if (name)
        push(stack, name, frame->place);
    else
        push(stack, frame->module, frame->place ? frame->place : offset);
}

void calls_describe(const struct frame *frames, size_t count, struct rank_stack *stack)
{
    const size_t own = count_own_frames(frames, count);
    size_t next = count_mpi_frames(frames, own);
    if (next > 0) {
        push_mpi_call(stack, frames, next);
    } else if ((next = count_c_frames(frames, own)) > 0) {
        const char *name = frames[next - 1].function;
        push(stack, name ? name + strspn(name, "_") : frames[next - 1].module, NULL);
    }
    while (next < own) {
        const struct frame *rest = frames + next;
        const size_t calling_back = is_of_program(rest) ? 0 : count_mpi_frames(rest, own - next);
        if (calling_back > 0)
            push_mpi_call(stack, rest, calling_back);
        else
            push_frame(stack, rest);
        next += calling_back > 0 ? calling_back : 1;
    }
}
