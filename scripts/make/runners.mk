# The forker is loaded by an image's own Python, whatever C library that has. So it is linked to none, and none of
# the flags for kern itself apply.
FORKER_CC ?= $(CC)
$(BUILD)/forker.so: lib/runner/in_box/forker.c $(wildcard lib/base/*.h)
	@mkdir -p $(@D)
	$(FORKER_CC) $(LANGUAGE) $(WARNINGS) -O2 -s -shared -fPIC -nostdlib -fno-stack-protector -U_FORTIFY_SOURCE \
		-fno-asynchronous-unwind-tables -Wl,-z,now,-z,noexecstack,-z,noseparate-code,--hash-style=both -o $@ $<

$(BUILD)/lib/runner/languages.o: $(BUILD)/forker.so $(wildcard lib/runner/in_box/*.js lib/runner/in_box/*/*.py)
