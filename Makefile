VERSION := 0.1.0
PREFIX ?= /usr/local
BUILD ?= build

# Programs that run during the build are made with HOST_CC; CC_ARCH names the machine that CC is for, if another.
HOST_CC ?= $(CC)
CC_ARCH :=
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes $(if $(CI),-Werror)
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -DKERN_VERSION='"$(VERSION)"' -DFORKER_PATH='"$(BUILD)/forker.so"' -Ilib -I$(BUILD)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -fstack-protector-strong -ffunction-sections -fdata-sections $(CPPFLAGS) $(CFLAGS)

# Each shared library costs every run its loading time, so these go in statically where the host has them so.
archive = $(firstword $(foreach name,$(1),$(filter /%,$(shell $(CC) -print-file-name=lib$(name).a))) -l$(lastword $(1)))
LIBS := $(call archive,cap) $(call archive,yajl_s yajl) $(call archive,md) -pthread -ldl
LINK = $(CC) $(CFLAGS) -Wl,--gc-sections,--as-needed,-z,relro,-z,now,-z,noseparate-code $(LDFLAGS)

APPLETS := $(filter-out main docker_flags,$(basename $(notdir $(wildcard cmd/*.c))))
LIB_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(filter-out %/seccomp_compile.c %/seccomp_compact.c,$(wildcard lib/*/*.c)))
CMD_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard cmd/*.c))
UNIT_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/unit/*.c))
PAGES := $(patsubst man/%.md,$(BUILD)/man/%,$(wildcard man/*.[1-8].md))

.PHONY: all man install uninstall demo test test-guest test-programs test-frameworks bench bench-guest
.PHONY: lint format tidy sanitized clean
.DELETE_ON_ERROR:

all: $(BUILD)/kern $(APPLETS:%=$(BUILD)/kern-%)

$(BUILD)/kern: $(CMD_OBJECTS) $(LIB_OBJECTS)
	$(LINK) -o $@ $^ $(LIBS)

$(BUILD)/kern-%: | $(BUILD)/kern
	ln -sf kern $@

$(BUILD)/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c -o $@ $<

$(BUILD)/lib/seccomp/seccomp.o $(BUILD)/tests/unit/seccomp.o: $(BUILD)/seccomp_compact.h
# The library shifts signed numbers, and runs only in a confined child.
$(BUILD)/lib/text/picture_codec.o: COMPILE += -fno-sanitize=undefined
$(BUILD)/lib/image/bytecode.o: lib/image/compile_bytecode.py

$(BUILD)/seccomp_filters.h: lib/seccomp/seccomp_compile.c $(wildcard lib/seccomp/*_rules.h) lib/seccomp/seccomp_marks.h
	@mkdir -p $(@D)
	$(HOST_CC) $(LANGUAGE) $(WARNINGS) -o $(BUILD)/seccomp_compile $< -lseccomp
	$(BUILD)/seccomp_compile $(CC_ARCH) >$@

$(BUILD)/seccomp_compact.h: lib/seccomp/seccomp_compact.c $(BUILD)/seccomp_filters.h
	$(HOST_CC) $(LANGUAGE) $(WARNINGS) -O1 -o $(BUILD)/seccomp_compact $<
	$(BUILD)/seccomp_compact >$@

$(BUILD)/unit: $(UNIT_OBJECTS) $(LIB_OBJECTS)
	$(LINK) -o $@ $^ $(LIBS)

# Static, so that it runs in any image.
$(BUILD)/probe: tests/support/probe.c
	$(CC) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -O1 -static -o $@ $<

man: $(PAGES)

$(BUILD)/man/%: man/%.md scripts/man-tables.awk
	@mkdir -p $(@D)
	go-md2man -in $< -out $@.raw
	awk -f scripts/man-tables.awk $@.raw >$@ && rm $@.raw

BINARY = $(BUILD)/kern
ROOT = $(DESTDIR)$(PREFIX)
BASH_DIR := share/bash-completion/completions
FISH_DIR := share/fish/vendor_completions.d
ZSH_FILE := share/zsh/site-functions/_kern

# bash and fish load a completion by the command's name, so each applet gets a link there too.
install: $(BINARY) $(PAGES)
	install -D -m 755 "$(BINARY)" "$(ROOT)/bin/kern"
	install -D -m 644 scripts/dist/completions/kern.bash "$(ROOT)/$(BASH_DIR)/kern"
	install -D -m 644 scripts/dist/completions/kern.fish "$(ROOT)/$(FISH_DIR)/kern.fish"
	install -D -m 644 scripts/dist/completions/kern.zsh "$(ROOT)/$(ZSH_FILE)"
	cd "$(ROOT)" && for name in $(APPLETS:%=kern-%); do \
		ln -sf kern bin/$$name && ln -sf kern $(BASH_DIR)/$$name && ln -sf kern.fish $(FISH_DIR)/$$name.fish || exit; done
	for page in $(notdir $(PAGES)); do \
		install -D -m 644 $(BUILD)/man/$$page "$(ROOT)/share/man/man$${page##*.}/$$page" || exit; done

uninstall:
	for name in kern $(APPLETS:%=kern-%); do \
		rm -f "$(ROOT)/bin/$$name" "$(ROOT)/$(BASH_DIR)/$$name" "$(ROOT)/$(FISH_DIR)/$$name.fish"; done
	rm -f "$(ROOT)/$(ZSH_FILE)"
	for page in $(notdir $(PAGES)); do rm -f "$(ROOT)/share/man/man$${page##*.}/$$page"; done

# These build in a second make, which sees the libraries that scripts/deps has just installed.
REMAKE = $(MAKE) -s -j$$(nproc)

demo:
	@scripts/deps build demo
	@$(REMAKE) all
	@scripts/demo $(BUILD)

test:
	@scripts/deps build test
	@$(REMAKE) all man $(BUILD)/unit $(BUILD)/probe $(if $(SANITIZE),sanitized)
	@tests/run $(BUILD)

test-guest:
	@scripts/deps build test guest
	@$(REMAKE) all $(BUILD)/probe
	@scripts/guest $(BUILD) $(SCENARIOS)

test-programs:
	@scripts/deps build test programs
	@$(REMAKE) all $(BUILD)/unit $(BUILD)/probe
	@tests/programs/run $(BUILD)
	@tests/run $(BUILD) programs/tools.bats

test-frameworks:
	@scripts/deps build test
	@$(REMAKE) all $(BUILD)/unit $(BUILD)/probe
	@tests/run $(BUILD) $(patsubst tests/%,%,$(wildcard tests/frameworks/*.bats))

bench:
	@scripts/deps build test bench
	@$(MAKE) -s static
	@scripts/bench $(BUILD)/static

bench-guest:
	@scripts/deps build test bench guest
	@$(MAKE) -s static
	@$(REMAKE) BUILD=$(BUILD)/static $(BUILD)/static/probe
	@scripts/guest $(BUILD)/static bench

sanitized:
	@$(MAKE) BUILD=$(BUILD)/sanitized CFLAGS='-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all' \
		all $(BUILD)/sanitized/unit

C_FILES = $(wildcard cmd/*.[ch] lib/*/*.[ch] lib/*/*/*.c tests/*/*.[ch])

lint:
	@scripts/deps build lint
	@scripts/lint

format:
	clang-format -i $(C_FILES)

tidy: $(BUILD)/seccomp_compact.h
	printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P$$(nproc) -I{} clang-tidy --quiet {} -- $(LANGUAGE) -fno-caret-diagnostics

clean:
	rm -rf $(BUILD)

include $(wildcard scripts/make/*.mk)

-include $(patsubst %.o,%.d,$(CMD_OBJECTS) $(LIB_OBJECTS) $(UNIT_OBJECTS))
