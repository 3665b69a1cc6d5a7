# Finds the compiler, the warnings that it knows, and the libraries. The answers go to config.mk,
# which the hand-written Makefile includes.
AC_PREREQ([2.69])
AC_INIT([htmpirun], m4_esyscmd_s([cat VERSION]))
AC_CONFIG_SRCDIR([lib/base/alloc.c])

AC_ARG_WITH([static-libs],
    [AS_HELP_STRING([--without-static-libs],
        [link hwloc, libnuma, libsodium, libgcrypt, Jansson and libdw as shared libraries, and load PMIx at run time])],
    [], [with_static_libs=yes])
AC_ARG_WITH([pmix], [AS_HELP_STRING([--without-pmix], [leave out the PMIx server])])
AC_ARG_VAR([PKG_CONFIG], [the pkg-config program])

AC_PROG_CC
AC_CHECK_TOOL([AR], [ar])
AC_CHECK_TOOL([PKG_CONFIG], [pkg-config])
AS_IF([test -z "$PKG_CONFIG"], [AC_MSG_ERROR([pkg-config is missing; ./quickstart installs it])])

AC_MSG_CHECKING([which warnings $CC knows])
given_cflags=$CFLAGS
for flag in -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wundef -Wvla -Walloca \
    -Wstrict-prototypes -Wmissing-prototypes -Wold-style-definition -Wpointer-arith \
    -Wwrite-strings -Wimplicit-fallthrough -Wduplicated-cond -Wduplicated-branches -Wlogical-op \
    -Wdouble-promotion -Wno-missing-field-initializers; do
    CFLAGS="-Werror $WARNINGS $flag"
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([int main(void) { return 0; }])],
        [WARNINGS="$WARNINGS $flag"])
done
CFLAGS=$given_cflags
AC_MSG_RESULT([$WARNINGS])

# use_library NAME MODULE VERSION [COMPANION]
# Takes libNAME's archive where there is one, and libCOMPANION's, so that the launcher is one file
# that can be transferred to a node. What else they need (libm, libudev) stays shared.
use_library() {
    AC_MSG_CHECKING([for $2 $3 or later])
    AS_IF([! $PKG_CONFIG --atleast-version="$3" "$2"],
        [AC_MSG_ERROR([its development package is missing or too old; ./quickstart installs it])])
    LIBRARY_CFLAGS="$LIBRARY_CFLAGS $($PKG_CONFIG --cflags "$2")"
    archive=$($PKG_CONFIG --variable=libdir "$2")/lib$1.a
    AS_IF([test "$with_static_libs" != no && test -f "$archive"], [
        LIBS="$LIBS $archive $($PKG_CONFIG --libs --static "$2" |
            sed "s/-l$1\b//; ${4:+s/-l$4\b/-l:lib$4.a/}")"
        AC_MSG_RESULT([static])
    ], [
        LIBS="$LIBS $($PKG_CONFIG --libs "$2")"
        AC_MSG_RESULT([shared])
    ])
}

AC_SEARCH_LIBS([dlopen], [dl])
use_library hwloc hwloc 2.1
use_library numa numa 2.0.11
use_library sodium libsodium 1.0.16
use_library gcrypt libgcrypt 1.8.5 gpg-error
use_library jansson jansson 2.11
LIBS="$LIBS -lm -pthread"

# libdw's archive is of use only with those of libelf and the compression libraries.
AC_MSG_CHECKING([for libdw 0.176 or later])
AS_IF([! $PKG_CONFIG --atleast-version=0.176 libdw],
    [AC_MSG_ERROR([elfutils' development package is missing or too old; ./quickstart installs it])])
LIBRARY_CFLAGS="$LIBRARY_CFLAGS $($PKG_CONFIG --cflags libdw)"
given_libs=$LIBS libdw_use=shared
archives=$($PKG_CONFIG --libs-only-L --libs-only-l --static libdw | sed 's/-lpthread\|-ldl\b//g')
LIBS="-Wl,-Bstatic $archives -Wl,-Bdynamic $given_libs"
AS_IF([test "$with_static_libs" != no],
    [AC_LINK_IFELSE([AC_LANG_CALL([], [dwfl_standard_find_debuginfo])], [libdw_use=static])])
test $libdw_use = static || LIBS="$($PKG_CONFIG --libs libdw libelf) $given_libs"
AC_MSG_RESULT([$libdw_use])

AC_MSG_CHECKING([that the libraries link])
CPPFLAGS="$CPPFLAGS $LIBRARY_CFLAGS"
AC_LINK_IFELSE([AC_LANG_PROGRAM([#include <hwloc.h>],
        [hwloc_topology_t topology; return hwloc_topology_init(&topology);])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_ERROR([see config.log; install what it names (often libudev's development package),
or use --without-static-libs])])

# PMIx's headers are enough for a launcher that loads the library at run time. An archive of 5.x is
# linked in, with the archives of what it needs, so that a node needs no PMIx of its own.
AC_MSG_CHECKING([for PMIx 4.2 to 6.x])
pmix_use='no; Open MPI will need its mpirun'
AS_IF([test "$with_pmix" != no && $PKG_CONFIG --exists 'pmix >= 4.2 pmix < 7'], [
    HAVE_PMIX=yes pmix_use='loaded at run time'
    for flag in $($PKG_CONFIG --cflags-only-I pmix); do
        test "$flag" = -I/usr/include || CPPFLAGS="$CPPFLAGS -idirafter ${flag#-I}"
    done
    archive=$($PKG_CONFIG --variable=libdir pmix)/libpmix.a
    AS_IF([test "$with_static_libs" != no && test -f "$archive" && $PKG_CONFIG --exists 'pmix >= 5 pmix < 6'], [
        given_libs=$LIBS
        for extra in '' -lz '-lz -lmunge'; do
            LIBS="$archive -Wl,-Bstatic -levent_core -levent_pthreads $extra -Wl,-Bdynamic $given_libs"
            AC_LINK_IFELSE([AC_LANG_PROGRAM([#include <pmix_server.h>],
                    [return PMIx_server_init(0, 0, 0);])],
                [pmix_use=static CPPFLAGS="$CPPFLAGS -DPMIX_IS_LINKED"; break], [LIBS=$given_libs])
        done
    ])
])
AC_MSG_RESULT([$pmix_use])

AC_SUBST([HAVE_PMIX])
AC_SUBST([WARNINGS])
AC_CONFIG_FILES([config.mk:packaging/config.mk.in])
AC_OUTPUT
