/* libc calls that are too easy to misuse. The Makefile includes this file ahead of every source
 * file, so a call to one does not compile, and the compiler's message names what to use. */
#ifndef BASE_BANNED_H
#define BASE_BANNED_H

/* Their declarations must come before the macros. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef sprintf
#undef vsprintf

#define strcpy(...) banned_use_xstrdup_or_strbuf
#define strncpy(...) banned_use_xstrndup_or_snprintf
#define strcat(...) banned_use_strbuf
#define strncat(...) banned_use_strbuf
#define sprintf(...) banned_use_xformat
#define vsprintf(...) banned_use_xformat
#define strtok(...) banned_use_strvec_split
#define atoi(...) banned_use_text_to_int
#define atol(...) banned_use_text_to_int
#define atoll(...) banned_use_text_to_int
#define atof(...) banned_use_strtod
#define system(...) banned_use_child_run
#define popen(...) banned_use_child_run
#define mktemp(...) banned_use_mkdtemp
#define tmpnam(...) banned_use_mkdtemp

#endif
