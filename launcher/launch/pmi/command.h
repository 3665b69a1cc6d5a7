/* Reads PMI-1's commands, which are lines such as "cmd=put kvsname=job key=a value=b=c". */
#ifndef LAUNCH_PMI_COMMAND_H
#define LAUNCH_PMI_COMMAND_H

#include "base/strbuf.h"
#include "base/strvec.h"

/* What the server announces, each with its NUL. */
enum { PMI_NAME_BYTES = 256, PMI_KEY_BYTES = 64, PMI_VALUE_BYTES = 1024 };

/* An abort has a message, and a spawn has arguments, of any length. */
enum { PMI_COMMAND_BYTES = 1 << 20 };

enum pmi_reading { PMI_INCOMPLETE, PMI_COMMAND, PMI_NONSENSE };

/* Takes the first command off `input`, and pushes its fields, for env_get(). The first is "cmd". A
 * command that begins with "mcmd" instead has a line for each field, up to "endcmd". */
enum pmi_reading pmi_command_read(struct strbuf *input, struct strvec *fields);

#endif
