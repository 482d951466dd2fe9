# The long checks, which kern-testing(7) describes.
.PHONY: test-inject lint-adapters soak fuzz fuzz-seeds fuzzers

SOAK_BOXES ?= 10000

test-inject:
	@scripts/deps build test
	@$(REMAKE) all
	@tests/support/as_each_user $(BUILD) tests/inject/sweep.py $(INJECT_OPTIONS)

# make lint leaves these to the target that installs the frameworks.
test-frameworks: lint-adapters

lint-adapters:
	@scripts/deps build test
	@scripts/lint adapters

soak:
	@scripts/deps build test
	@$(REMAKE) all
	@tests/support/as_each_user $(BUILD) tests/soak/soak.py --boxes $(SOAK_BOXES) $(SOAK_OPTIONS)

FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/*.c)))

fuzz-seeds: override FUZZ_SECONDS := 0

fuzz fuzz-seeds:
	@scripts/deps build fuzz
	@$(REMAKE) CC=clang BUILD=$(BUILD)/fuzz fuzzers \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all'
	@tests/fuzz/run $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

FUZZ_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/fuzz/*.c))
FUZZ_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/fuzz/support/*.c))
.SECONDARY: $(FUZZ_OBJECTS)

fuzzers: $(FUZZ_TARGETS:%=$(BUILD)/fuzz-%)

# An archive, so that a target links only what it uses.
$(BUILD)/fuzz.a: $(FUZZ_SUPPORT) $(LIB_OBJECTS)
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/fuzz-%: $(BUILD)/tests/fuzz/%.o $(BUILD)/fuzz.a
	$(CC) $(CFLAGS) -fsanitize=fuzzer -o $@ $^ $(LIBS) -larchive

-include $(patsubst %.o,%.d,$(FUZZ_OBJECTS) $(FUZZ_SUPPORT))
