# make                 build/htmpirun; runs ./configure first where that has not been done
# make install         honours prefix and DESTDIR; `make uninstall` undoes it
# make check           the tests that need no root: unit and system
# make check-SUITE     one suite: unit, system, fuzz, guest, pool, compat, apps or slow (see test/run)
# make check-gpu       the tests that need an NVIDIA GPU, from the bundle (see docs/acceptance.md)
# make gpu-bundle      packs that bundle, with an MPI from conda-forge, under build/
# make bench, soak     measurements and the endurance test, on the test pool
# make dist, deb, rpm  a tarball or a package, under build/; `make distcheck` tries the tarball
# make portable        build/portable/htmpirun, which needs only glibc 2.28 (see docs/installing.md)
# make lint, format    of every file, or of FILES="..."
#
# BUILD=DIR            build there instead of in build/
# DEVELOPER=1          warnings are errors
# SANITIZE=1           AddressSanitizer and UndefinedBehaviorSanitizer, in build/sanitize
# V=1                  show the commands

all:

.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules --no-print-directory

BUILD = $(if $(SANITIZE),build/sanitize,build)
MPICC = mpicc
CLANG = clang

# All of the source: what git would keep or, in an unpacked tarball, what was not built.
FILES = $(if $(wildcard .git),$(wildcard $(shell git ls-files -co --exclude-standard)), \
    $(shell find . -path ./build -prune -o -type f ! -path './config.*' -printf '%P\n'))

say = $(if $(V),,@printf '  %-6s %s\n' $1 $@;) mkdir -p $(@D);

# Configuration

ifneq ($(filter-out clean distclean format check-gpu,$(or $(MAKECMDGOALS),all)),)
include config.mk
endif

configure: configure.ac VERSION
	autoconf --force
	@rm -rf autom4te.cache configure~

config.mk: configure packaging/config.mk.in
	if [ -x config.status ]; then ./config.status --recheck && ./config.status; else ./configure; fi

SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
LANGUAGE = -std=c11 -D_GNU_SOURCE
STRICTNESS = $(WARNINGS) $(if $(DEVELOPER),-Werror)
ALL_CPPFLAGS = $(LANGUAGE) -Iinclude -include base/banned.h \
    -DHTMPIRUN_VERSION=\"$(VERSION)\" $(CPPFLAGS)
ALL_CFLAGS = $(STRICTNESS) -fstack-protector-strong $(CFLAGS) $(if $(SANITIZE),$(SANITIZERS))
COMPILE = $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS)

# The library is built without the launcher's headers.
OWN_HEADERS = $(if $(filter lib/%,$<),,-iquote . -iquote launcher)
LINK = $(CC) $(ALL_CFLAGS) $(LDFLAGS)

# Rewritten only when the flags change, and then everything is rebuilt.
$(BUILD)/flags: export FLAGS = $(COMPILE) $(LDFLAGS) $(LIBS)
$(BUILD)/flags: FORCE
	@mkdir -p $(@D); echo "$$FLAGS" | cmp -s - $@ || echo "$$FLAGS" >$@

# The launcher

objects = $(patsubst %.c,$(BUILD)/%.o,$1)
programs = $(patsubst %.c,$(BUILD)/%,$(wildcard $1))

LIBRARY_SOURCES = $(wildcard lib/*/*.c)
PMIX_SOURCES = $(wildcard launcher/launch/pmix/openpmix/*.c)
LAUNCHER_SOURCES = $(filter-out $(if $(HAVE_PMIX),%/pmix/absent.c), \
    $(wildcard launcher/*/*.c launcher/launch/*/*.c launcher/files/*/*.c launcher/watch/*/*.c)) \
    $(if $(HAVE_PMIX),$(PMIX_SOURCES))
ARCHIVES = $(BUILD)/liblauncher.a $(BUILD)/libhtmpirun.a

all: $(BUILD)/htmpirun

$(BUILD)/htmpirun: $(BUILD)/launcher/main.o $(ARCHIVES)
	$(call say,LINK) $(LINK) -o $@ $^ $(LIBS)

$(BUILD)/liblauncher.a: $(call objects,$(LAUNCHER_SOURCES))
$(BUILD)/libhtmpirun.a: $(call objects,$(LIBRARY_SOURCES))

$(BUILD)/%.a:
	$(call say,AR) rm -f $@; $(AR) qcs $@ $^

$(BUILD)/%.o: %.c $(BUILD)/flags
	$(call say,CC) $(COMPILE) $(OWN_HEADERS) -MMD -MP -c -o $@ $<

# The compiler does not report what .incbin reads.
$(BUILD)/launcher/check/build.o: $(wildcard launcher/check/program/*)

-include $(wildcard $(addprefix $(BUILD)/,launcher/*.d launcher/*/*.d launcher/*/*/*.d \
    launcher/*/*/*/*.d lib/*/*.d test/*/*.d))

# Programs for the tests. Those in C link the launcher's code and test/support; those in
# test/programs and examples stand alone, on MPI.

UNIT_TESTS = $(call programs,test/unit/*_test.c)
FUZZERS = $(call programs,test/fuzz/*_fuzz.c)
BENCHMARKS = $(call programs,test/bench/*.c)
MPI_PROGRAMS = $(call programs,test/programs/*.c examples/*.c)
SUPPORT = $(filter-out %_test.c,$(wildcard test/support/*.c test/unit/*.c))

$(BUILD)/libsupport.a: $(call objects,$(SUPPORT))

$(UNIT_TESTS): TEST_LIBS = -lcmocka
$(FUZZERS): TEST_LIBS = -fsanitize=fuzzer
$(UNIT_TESTS) $(FUZZERS) $(BENCHMARKS): %: %.o $(BUILD)/libsupport.a $(ARCHIVES)
	$(call say,LINK) $(LINK) -o $@ $^ $(TEST_LIBS) $(LIBS)

$(MPI_PROGRAMS): $(BUILD)/%: %.c $(wildcard test/programs/*.h examples/*.h) $(BUILD)/flags
	$(call say,MPICC) $(MPICC) $(LANGUAGE) $(STRICTNESS) -O2 -g -fopenmp -o $@ $< -lm

# The simulated NVIDIA driver. Its callers declare its functions, and have no sanitizers.
GPU_DRIVER = $(addprefix $(BUILD)/test/gpu-driver/,libcuda.so.1 libnvidia-ml.so.1 runtime/libcudart.so.13)

$(BUILD)/test/gpu-driver/libcuda.so.1: $(addprefix test/gpu-driver/,machine.c device.c memory.c ipc.c absent.c)
$(BUILD)/test/gpu-driver/libnvidia-ml.so.1: test/gpu-driver/machine.c test/gpu-driver/nvml.c
$(BUILD)/test/gpu-driver/runtime/libcudart.so.13: test/gpu-driver/runtime.c $(BUILD)/test/gpu-driver/libcuda.so.1
$(GPU_DRIVER): $(wildcard test/gpu-driver/*.h) $(BUILD)/flags
	$(call say,CC) $(CC) $(LANGUAGE) $(STRICTNESS) -Wno-missing-prototypes -O1 -g -shared -fPIC \
	    -Wl,-Bsymbolic-functions,-soname,$(@F) $(if $(filter %.13,$@),-Xlinker --default-symver) \
	    -o $@ $(filter %.c %.so.1,$^)

unit-tests: $(UNIT_TESTS)
benchmarks: $(BENCHMARKS)
mpi-programs: $(MPI_PROGRAMS) $(GPU_DRIVER)

# libFuzzer needs clang and instrumented code, so the fuzzers have a build of their own.
fuzzers:
	@$(MAKE) BUILD=$(BUILD)/fuzz CC=$(CLANG) SANITIZE=1 WARNINGS= \
	    CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' $(FUZZERS:$(BUILD)/%=$(BUILD)/fuzz/%)

# Tests

export BUILD

check: all unit-tests mpi-programs
	test/run unit system

check-unit: unit-tests
check-fuzz: fuzzers
check-system check-guest check-pool check-compat check-apps check-slow: all mpi-programs
check-unit check-system check-fuzz check-guest check-pool check-compat check-apps check-slow: check-%:
	test/run $*

GPU_BUNDLE = $(BUILD)/htmpirun-gpu.tar.gz

gpu-bundle: all
	test/gpu/pack $(BUILD)/htmpirun $(GPU_BUNDLE)

# A machine that cannot pack the bundle uses one that was brought there, and builds nothing.
check-gpu:
	@if command -v micromamba >/dev/null || [ ! -f $(GPU_BUNDLE) ]; then $(MAKE) gpu-bundle; fi
	@rm -rf $(BUILD)/htmpirun-gpu && tar -xzf $(GPU_BUNDLE) -C $(BUILD)
	@$(BUILD)/htmpirun-gpu/accept $(BUILD)/acceptance.log

bench: all benchmarks mpi-programs
	test/bench/run

soak: all mpi-programs
	TEST_LAUNCH=mpirun test/soak
	TEST_LAUNCH=direct test/soak

# Style

C_FILES = $(filter %.c %.h %.cu,$(FILES))
SHELL_FILES = $(filter %.bash %.bats %.sh,$(FILES)) \
    $(shell awk 'FNR == 1 && /^.!.*sh$$/ {print FILENAME} {nextfile}' /dev/null $(FILES))
TIDIED = $(patsubst %.c,$(BUILD)/%.tidy,$(filter %.c,$(FILES)))
MPI_INCLUDES = $(patsubst -I%,-isystem %,$(filter -I%,$(shell $(MPICC) -show)))

lint: lint-layers lint-format lint-tidy lint-shell lint-python

lint-layers: $(BUILD)/htmpirun
	@test/layers $(call objects,launcher/main.c $(LAUNCHER_SOURCES) $(LIBRARY_SOURCES))

lint-format:
	$(if $(C_FILES),@clang-format --dry-run --Werror $(C_FILES))

lint-tidy: $(TIDIED)

$(BUILD)/%.tidy: %.c .clang-tidy $(filter %.h,$(FILES))
	$(call say,TIDY) clang-tidy --quiet $< -- $(ALL_CPPFLAGS) $(OWN_HEADERS) $(MPI_INCLUDES) \
	    -idirafter "$$($(CC) -print-file-name=include)" >$@ 2>&1 || { cat $@; false; }

lint-shell:
	$(if $(strip $(SHELL_FILES)),@shellcheck --external-sources $(sort $(SHELL_FILES)))

PYTHON_SOURCE = $(filter-out test/%,$(filter %.py,$(FILES)))

lint-python:
	$(if $(PYTHON_SOURCE),@mypy --strict --ignore-missing-imports --no-error-summary \
	    --cache-dir=$(BUILD)/mypy $(PYTHON_SOURCE))

format:
	@clang-format -i $(C_FILES)

# Installing. Site files get the real paths, and wait in pkgdatadir until someone links them.

pkgdatadir = $(datadir)/htmpirun
completiondir = $(datadir)/bash-completion/completions
SITE_FILES = htmpirun.conf htmpirun.sub htmpirun-execute.conf gang.sub
MANUAL = README.md CHANGELOG.md $(filter-out %.1,$(wildcard docs/*.*)) $(shell find examples -type f)

install: all
	install -D $(BUILD)/htmpirun '$(DESTDIR)$(bindir)/htmpirun'
	install -D -m 644 docs/htmpirun.1 '$(DESTDIR)$(mandir)/man1/htmpirun.1'
	install -D -m 644 packaging/htmpirun.bash '$(DESTDIR)$(completiondir)/htmpirun'
	install -D -m 644 packaging/htmpirun.cpf '$(DESTDIR)$(pkgdatadir)/htmpirun.cpf'
	install -D packaging/self-test '$(DESTDIR)$(pkgdatadir)/self-test'
	for file in $(SITE_FILES); do \
	    text=$$(packaging/expand $$file '$(VERSION)' '$(bindir)' '$(pkgdatadir)') && \
	        printf '%s\n' "$$text" | install -m 644 /dev/stdin '$(DESTDIR)$(pkgdatadir)'/$$file || exit; \
	done
	@for file in $(MANUAL); do \
	    [ -x $$file ] && mode=755 || mode=644; \
	    install -D -m $$mode $$file '$(DESTDIR)$(docdir)'/$$file || exit; \
	done

uninstall:
	rm -f '$(DESTDIR)$(bindir)/htmpirun' '$(DESTDIR)$(mandir)/man1/htmpirun.1' \
	    '$(DESTDIR)$(completiondir)/htmpirun' \
	    $(addprefix '$(DESTDIR)$(pkgdatadir)'/,$(SITE_FILES) htmpirun.cpf self-test)
	@rm -f $(addprefix '$(DESTDIR)$(docdir)'/,$(MANUAL))
	@for folder in '$(DESTDIR)$(pkgdatadir)' '$(DESTDIR)$(docdir)'; do \
	    [ ! -d "$$folder" ] || find "$$folder" -type d -empty -delete; \
	done

# Releasing. The file VERSION is the one place that holds the version.

RELEASE = htmpirun-$(VERSION)
TARBALL = $(BUILD)/$(RELEASE).tar.gz

# rpmbuild and dpkg-buildpackage need the version written out, so the tarball has these ready.
VERSIONED = packaging/htmpirun.spec packaging/debian/changelog

$(VERSIONED): %: %.in VERSION
	@sed -e 's/@version@/$(VERSION)/' -e "s/@debian_date@/$$(date -uR)/" \
	    -e "s/@rpm_date@/$$(LC_ALL=C date -u '+%a %b %d %Y')/" $< >$@

dist: configure $(VERSIONED)
	@mkdir -p $(BUILD)
	@tar -czf $(TARBALL) --transform 's|^|$(RELEASE)/|S' --owner=0 --group=0 --mode=u+w,go=rX \
	    $(sort configure $(VERSIONED) $(FILES))
	@echo $(TARBALL)

# The tarball must build, pass, install, and uninstall without a trace.
distcheck: dist
	rm -rf $(BUILD)/distcheck && mkdir $(BUILD)/distcheck && tar -xzf $(TARBALL) -C $(BUILD)/distcheck
	cd $(BUILD)/distcheck/$(RELEASE) && ./configure --quiet --prefix=/usr && \
	    $(MAKE) BUILD=build check && $(MAKE) BUILD=build DESTDIR="$$PWD/../stage" install && \
	    ../stage/usr/bin/htmpirun --version && $(MAKE) DESTDIR="$$PWD/../stage" uninstall
	! find $(BUILD)/distcheck/stage ! -type d | grep .
	rm -rf $(BUILD)/distcheck

deb: dist
	rm -rf $(BUILD)/deb && mkdir $(BUILD)/deb && tar -xzf $(TARBALL) -C $(BUILD)/deb
	cp $(TARBALL) $(BUILD)/deb/htmpirun_$(VERSION).orig.tar.gz
	cd $(BUILD)/deb/$(RELEASE) && cp -r packaging/debian . && MAKEFLAGS= dpkg-buildpackage --no-sign

rpm: dist
	MAKEFLAGS= rpmbuild -tb --define '_topdir $(abspath $(BUILD))/rpm' $(RPMBUILD_FLAGS) $(TARBALL)

portable: dist
	+packaging/portable/build $(TARBALL) $(BUILD)/portable

clean:
	rm -rf $(BUILD)

distclean: clean
	rm -f config.log config.mk config.status

.PHONY: FORCE all unit-tests benchmarks mpi-programs fuzzers check check-unit \
    check-system check-fuzz check-guest check-pool check-compat check-apps check-gpu gpu-bundle \
    check-slow bench soak lint lint-layers lint-format lint-tidy \
    lint-shell lint-python format install uninstall dist distcheck deb rpm portable \
    clean distclean
