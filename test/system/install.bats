#!/usr/bin/env bats
# What `make install` leaves, what the launcher needs from a machine, and its completion.

load helpers

make_here() {
    MAKEFLAGS='' make -s -C "$TOP" -o all BUILD="$BUILD" DESTDIR="$PWD/a stage" "$@"
}

@test "install honours prefix and DESTDIR, and writes the real paths into the site files" {
    make_here install prefix=/opt/tools
    cd 'a stage'
    find . ! -type d >../installed
    assert_lacks ../installed '^\./([^o]|opt/[^t])'
    opt/tools/bin/htmpirun --version
    assert_has opt/tools/share/htmpirun/htmpirun.sub '^executable += /opt/tools/bin/htmpirun$'
    assert_has opt/tools/share/htmpirun/htmpirun.conf '^ +executable += /opt/tools/bin/htmpirun$'
    cat opt/tools/share/htmpirun/* >../site-files
    assert_lacks ../site-files '@[a-z_]+@'
}

@test "uninstall removes what was installed, and nothing else" {
    make_here install prefix=/usr
    touch 'a stage/usr/share/htmpirun/local.conf'
    make_here uninstall prefix=/usr
    assert_equal "$(find 'a stage' ! -type d)" 'a stage/usr/share/htmpirun/local.conf'
}

@test "the launcher, the site files and the changelog's first section have the version of the file VERSION" {
    local version
    version=$(<"$TOP/VERSION")
    assert_equal "$(htmpirun --version)" "htmpirun $version"
    make_here install prefix=/usr
    assert_has 'a stage/usr/share/htmpirun/htmpirun.sub' "^MY.HtmpirunWantVersion = \"$version\"$"
    grep -m 1 '^## ' 'a stage/usr/share/doc/htmpirun/CHANGELOG.md' >heading
    assert_has heading "^## $version( |$)"
}

# The changelog and the records of test/compat are about releases, so they may name one.
@test "the tarball has the version in VERSION, in the three files that are made from it, and nowhere else" {
    local version
    version=$(<"$TOP/VERSION")
    make_here dist BUILD="$PWD"
    tar -xzf "htmpirun-$version.tar.gz"
    cd "htmpirun-$version"
    rm -r CHANGELOG.md test/compat
    assert_equal "$(grep -rlE "(^|[^0-9.])${version//./\\.}(\$|[^0-9.]|\.(\$|[^0-9]))" . | LC_ALL=C sort | xargs)" \
        './VERSION ./configure ./packaging/debian/changelog ./packaging/htmpirun.spec'
    assert_has packaging/htmpirun.spec "^Version: +$version$"
    assert_has packaging/debian/changelog "^htmpirun \($version-1\)"
}

@test "the manual names each build dependency of the .deb" {
    local names name
    names=$(sed -n '/^Build-Depends:/,/^[A-Z]/p' "$TOP/packaging/debian/control" | sed '$d' |
        sed 's/Build-Depends:\|-compat\|([^)]*)\|<[^>]*>\|,//g' | grep .)
    sed -n '/^## A .deb/,/^make deb/p' "$TOP/docs/installing.md" >section
    for name in $names; do
        assert_has section " $name( |$)"
    done
}

@test "make portable refuses a folder that is no sysroot, and leaves no earlier launcher" {
    [[ $(gcc -dumpmachine) == x86_64-linux-gnu ]] || skip "it builds only on x86-64 Debian"
    touch htmpirun
    SYSROOT=$PWD run -1 "$TOP/packaging/portable/build" none.tar.gz .
    assert_has <(echo "$output") 'lacks glibc 2.28 or its headers; unset SYSROOT'
    [[ ! -e htmpirun ]]
}

@test "the launcher calls nothing that glibc 2.28 lacks" {
    objdump -T "$(ldd "$HTMPIRUN" | awk '/libc\.so/ {print $3}')" |
        awk '$(NF ? NF - 1 : 0) ~ /GLIBC_2/ {split($(NF - 1), v, /[.)]/); print $NF, v[2]}' >versions
    nm --undefined-only --format=posix "$BUILD"/{libhtmpirun.a,liblauncher.a,launcher/main.o} >called
    assert_has versions '^gettid 30$'

    # Newer headers choose other symbols for stat, mknod and strtol and their kin; the source is the same.
    awk 'NR == FNR { if (!($1 in first) || $2 < first[$1]) first[$1] = $2; next }
         first[$1] > 28 && $1 !~ /^(__isoc23_.*|mknod|[fl]?stat(at)?(64)?)$/ { print $1 }' \
        versions called >too-new
    assert_empty too-new
}

completions() { # WORD... - for the last of them
    # shellcheck source=packaging/htmpirun.bash
    source "$TOP/packaging/htmpirun.bash"
    COMP_WORDS=(htmpirun "$@") COMP_CWORD=$#
    _htmpirun "$HTMPIRUN" || true
    printf '%s\n' "${COMPREPLY[@]}" | sort | xargs
}

@test "completion offers every long option of the help" {
    assert_equal "$(completions --)" \
        "$(htmpirun --help | grep -oE -- '--[a-z][a-z-]+' | sort -u | xargs)"
}

@test "completion offers an option's choices" {
    assert_equal "$(completions -n 2 --bind '')" 'auto cores none'
    assert_equal "$(completions --membind = p)" preferred
    assert_equal "$(completions --mca btl self --report --gpud)" --gpudirect
    assert_equal "$(completions --bind = cores --gpud)" --gpudirect
}

@test "completion leaves the program's arguments to the shell" {
    assert_equal "$(completions --report --gpud)" --gpudirect
    prints_nothing completions --report a.out --
    prints_nothing completions -- --
}
