# Builds the four programs into $(BUILD)/bin. mk/ holds the other targets: run, test, lint, bench, install.

VERSION := 0.1.0
PROGRAMS := gerouter webr-dispatch webr-worker webrctl
LIBRARIES := librabbitmq libssh2 json-c libcurl duktape yaml-0.1 openssl libuv libmicrohttpd gnutls sqlite3 libpcre2-8 \
    liblz4 libxxhash

# make's defaults are cc, which may be another compiler, and ar, which cannot index GCC's LTO objects.
ifeq ($(origin CC),default)
CC := gcc
endif
ifeq ($(origin AR),default)
AR := gcc-ar
endif

# SANITIZE=1 builds with AddressSanitizer and UndefinedBehaviorSanitizer, in a directory of its own.
ifdef SANITIZE
BUILD ?= build/sanitize
CFLAGS ?= -O1 -g1
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# Links every object, so that a symbol defined twice is always an error, whatever the link order.
EVERY_OBJECT := -Wl,--whole-archive
else
BUILD ?= build
CFLAGS ?= -O2 -g -flto=auto
# -fhardened spelled out, since it gives only _FORTIFY_SOURCE=2 on glibc 2.36. -ftrivial-auto-var-init is omitted: it
# would clear a struct error on many calls per event.
HARDENING := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3 -fstack-protector-strong -fstack-clash-protection -fPIE \
    $(if $(filter x86_64,$(shell uname -m)),-fcf-protection=full)
LINK_HARDENING := -pie -Wl,-z,relro,-z,now
endif

WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
# Evaluated on first use, since missing libraries are installed first.
LIBRARY_FLAGS = $(eval LIBRARY_FLAGS := $(shell pkg-config --cflags $(LIBRARIES)))$(LIBRARY_FLAGS)
SOURCE_FLAGS = -std=c23 -D_GNU_SOURCE -DWEBR_VERSION='"$(VERSION)"' -I. $(LIBRARY_FLAGS)
# -UNDEBUG: a violated invariant must abort a release too, rather than lose or reorder events.
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) $(SANITIZERS) $(CPPFLAGS) $(CFLAGS) $(HARDENING) -UNDEBUG -pthread
LINK = $(CC) $(SANITIZERS) $(CFLAGS) $(HARDENING) $(LINK_HARDENING) $(LDFLAGS) -pthread -Wl,--as-needed
LDLIBS = $(shell pkg-config --libs $(LIBRARIES)) -lm

# Expands to nothing, or stops make. It runs once, and only if something is compiled. clang is for the fuzzers.
CHECK_COMPILER = $(eval CHECK_COMPILER :=)$(if $(IS_COMPILER_SUPPORTED),,$(error $(COMPILER_ERROR)))
IS_COMPILER_SUPPORTED = $(shell $(CC) -dM -E -x c /dev/null | \
    awk '$$2 == "__GNUC__" && $$3 >= 16 || $$2 == "__clang_major__" && $$3 >= 22')
COMPILER_ERROR = GCC 16 or later is required, but CC=$(CC) is \
    $(or $(shell $(CC) --version 2>/dev/null | head -n 1),not installed). \
    Put GCC 16 first on the PATH, or name it: make CC=gcc-16 AR=gcc-ar-16

# Recipes write to $@.tmp and rename it. Otherwise a killed build leaves a partial file that looks up to date.
RENAME_OUTPUT = mv -f $@.tmp $@
# $(call link,ARGUMENTS) links $@.
link = mkdir -p $(@D) && $(LINK) $(1) $(LDLIBS) -o $@.tmp && $(RENAME_OUTPUT)

sources = $(sort $(shell find $(wildcard $(1)) /dev/null -name '*.c'))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
archive = $(BUILD)/lib/lib$(1).a

.PHONY: all clean check-layers
.SUFFIXES:
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:

all: $(patsubst %/main.c,$(BUILD)/bin/%,$(wildcard $(PROGRAMS:%=%/main.c)))

$(BUILD)/obj/%.o: %.c | $(if $(shell pkg-config --exists $(LIBRARIES) 2>&1 || echo missing),dependencies-build)
	@$(CHECK_COMPILER)mkdir -p $(@D)
	@echo "  cc $<"
	@$(COMPILE) -MMD -MP -MT $@ -MF $(@:.o=.d).tmp -c $< -o $@.tmp
	@rm -f $@ && mv -f $(@:.o=.d).tmp $(@:.o=.d) && $(RENAME_OUTPUT)

# Everything but main.c is archived, so that unit tests link what they need. Deleting a source file changes the
# modification time of its directory, which removes its object from the archive.
$(call archive,%): $$(call objects,$$(filter-out $$*/main.c,$$(call sources,$$*))) $$(shell find $$* -type d) \
		| check-layers
	@mkdir -p $(@D)
	@rm -f $@.tmp && $(AR) qcs $@.tmp $(filter %.o,$^) && $(RENAME_OUTPUT)

check-layers:
	@scripts/check-layers $(PROGRAMS)

$(BUILD)/bin/%: $(BUILD)/obj/%/main.o $(call archive,%) $(call archive,common)
	@echo "  ld $@"
	@$(call link,$(EVERY_OBJECT) $^ -Xlinker --no-whole-archive)

# tests/unit/PART/test_X.c tests PART: common or one of the programs.
$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $$(call archive,$$(*D)) $(call archive,common)
	@$(call link,$^ -lcmocka)

clean:
	rm -rf build

include $(wildcard mk/*.mk)
-include $(shell find $(wildcard $(BUILD)/obj) /dev/null -name '*.d')
