$(BUILD)/lib/runner/languages.o: $(wildcard lib/runner/in_box/*.py lib/runner/in_box/*.js)
