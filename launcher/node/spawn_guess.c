/* Compiled programs are searched for MPI's names here, and scripts by node/command.c. */
#include "node/spawn_guess.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/elf.h"
#include "base/text.h"

/* Fortran's names are these in lower case, with a suffix. */
static bool calls_process_manager(const char *program)
{
    AUTO_STRBUF struct strbuf names = {0};
    elf_read_names(program, &names);
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1)
        if (strncasecmp(names.data + at, "MPI_", strlen("MPI_")) == 0 &&
            text_matches(names.data + at + strlen("MPI_"),
                         "[Cc]omm_spawn*|[Pp]ublish_name*|[Ll]ookup_name*"))
            return true;
    return false;
}

const char *spawn_find(const struct command_traits *command)
{
    for (size_t i = 0; i < command->program_count && !command->spawner; i++)
        if (calls_process_manager(command->programs[i].path))
            return basename(command->programs[i].path);
    return command->spawner;
}

bool spawn_guess(const struct options *options, const struct strvec *env)
{
    AUTO(command_traits_release) struct command_traits command = {0};
    AUTO_FREE char *here = getcwd(NULL, 0);
    if (!here || !(options_are_exact(options) || options->hostfile))
        return false;
    command_inspect(&command, &options->programs,
                    &(struct program_search){options->wdir ? options->wdir : here, here, env});
    return spawn_find(&command);
}
