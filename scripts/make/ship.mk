MACHINE := $(shell uname -m)
MACHINES ?= x86_64 aarch64

.PHONY: static static-x86_64 static-aarch64 test-static dist test-dist

# This machine's goes to $(BUILD)/static, another's to $(BUILD)/static-MACHINE.
static_dir = $(BUILD)/static$(if $(filter-out $(MACHINE),$(1)),-$(1))

# For a profile, build with -O2 -g, in a BUILD of its own.
STATIC_CFLAGS ?= -O2 -s
STATIC_LIBS := -lcap -lyajl -lmd -lcurl -lssl -lcrypto -larchive -lisal -lzstd -llzma -lbz2 -lz
# musl takes a thread's stack size from the program's header; its own default is 128 KiB.
STATIC_LDFLAGS := -Wl,-z,stack-size=2097152,-z,noexecstack,-T,scripts/static/layout.ld

static: static-$(MACHINE)

static-x86_64 static-aarch64: static-%:
	@scripts/deps static $(if $(filter-out $(MACHINE),$*),cross-$*)
	@root=$$(scripts/static/sysroot $*) && $(REMAKE) BUILD=$(call static_dir,$*) SYSROOT="$$root" CC="$$root/bin/cc" \
		HOST_CC='$(HOST_CC)' FORKER_CC="$*-linux-gnu-gcc -nostdinc -isystem $$root/include" \
		CC_ARCH=$* CPPFLAGS=-DKERN_STATIC CFLAGS='$(STATIC_CFLAGS)' LDFLAGS='$(STATIC_LDFLAGS)' \
		LIBS='$(STATIC_LIBS)' all $(call static_dir,$*)/unit

ifdef SYSROOT
$(CMD_OBJECTS) $(LIB_OBJECTS) $(UNIT_OBJECTS): $(SYSROOT)/changed scripts/static/layout.ld
endif

test-static: static
	@scripts/deps build test
	@$(REMAKE) BUILD=$(BUILD)/static $(BUILD)/static/probe
	@PASSES=$${PASSES:-again} tests/run $(BUILD)/static $(SUITES:%=%.bats)

dist: $(MACHINES:%=static-%)
	@scripts/deps dist
	@scripts/dist/release $(BUILD) $(VERSION) $(foreach machine,$(MACHINES),$(machine)=$(abspath $(call static_dir,$(machine))/kern))

test-dist: dist
	@scripts/deps build test test-dist
	@tests/dist/run $(BUILD)
