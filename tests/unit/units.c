#include "base/units.h"
#include "base/clock.h"
#include "check.h"

static int64_t value_of(int (*parse)(const char *, int64_t *), const char *text)
{
    int64_t value;
    return parse(text, &value) < 0 ? -1 : value;
}

TEST(sizes_take_dockers_spellings)
{
    CHECK(value_of(parse_size, "4096") == 4096);
    CHECK(value_of(parse_size, "128m") == 128 * MIB);
    CHECK(value_of(parse_size, "128MB") == 128 * MIB);
    CHECK(value_of(parse_size, "1.5GiB") == 1536 * MIB);
    CHECK(value_of(parse_size, ".25k") == 256);
    CHECK(value_of(parse_size, "0.5000000000000000000000001t") == 512 * GIB);
}

TEST(numbers_with_junk_or_overflow_are_refused)
{
    static const char *const bad[] = {"",
                                      ".",
                                      "lots",
                                      "-1",
                                      "+1",
                                      " 1",
                                      "1 ",
                                      "1e3",
                                      "0x10",
                                      "1..2",
                                      "1,5",
                                      "12q",
                                      "inf",
                                      "9223372036854775808",
                                      "99999999999999999999999"};
    for (size_t i = 0; i < COUNT(bad); i++)
        CHECK(value_of(parse_size, bad[i]) < 0 && value_of(parse_duration, bad[i]) < 0 &&
              value_of(parse_thousandths, bad[i]) < 0);
    int64_t value;
    CHECK_FAILS(parse_size("16777216T", &value), "too large");
    CHECK_FAILS(parse_duration("999999d", &value), "too large");
    CHECK_FAILS(parse_count("11", 10, &value), "too large");
    CHECK_FAILS(parse_count("1.0", 10, &value), "whole");
}

TEST(durations_are_seconds_unless_they_say)
{
    CHECK(value_of(parse_duration, "3") == 3 * SECOND);
    CHECK(value_of(parse_duration, "0.5") == 500 * MS);
    CHECK(value_of(parse_duration, "250ms") == 250 * MS);
    CHECK(value_of(parse_duration, "1.5m") == 90 * SECOND);
    CHECK(value_of(parse_duration, "2h") == 7200 * SECOND);
}

TEST(labels_read_as_people_write)
{
    CHECK_TEXT(size_label(128 * MIB).text, "128 MiB");
    CHECK_TEXT(size_label(1536).text, "1.5 KiB");
    CHECK_TEXT(size_label(0).text, "0 B");
    CHECK_TEXT(duration_label(SECOND).text, "1s");
    CHECK_TEXT(duration_label(500 * MS).text, "0.5s");
}

TEST(a_key_matches_a_whole_word_at_a_lines_start)
{
    const char *events = "low 0\noom_kill 7\noom 2\nRssAnon:\t 12 kB";
    CHECK(keyed_number(events, "oom") == 2);
    CHECK(keyed_number(events, "RssAnon:") == 12);
    CHECK(keyed_number(events, "kill") == -1);
}
